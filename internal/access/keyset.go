package access

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
)

const (
	// Keys are fetched every keysMaxAge, and for an unknown key id or after a
	// failure once they are keysMinAge old.
	keysMinAge       = 5 * time.Second
	keysMaxAge       = 5 * time.Minute
	issuerTimeout    = 5 * time.Second
	maxDocumentBytes = 1 << 20
)

// algorithms has none with a shared secret, for which a public key could be passed off.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// issuerTransport is replaced by tests that run on a fake clock.
var issuerTransport = http.DefaultTransport

// keySet follows an issuer's signing keys. It stands in for oidc.RemoteKeySet,
// which fetches for every bad signature and never drops a withdrawn key unasked.
type keySet struct {
	issuer string
	client *http.Client
	logger *slog.Logger
	// current is nil until the first success, and outlasts later failures.
	current atomic.Pointer[publishedKeys]

	// wanted carries requests for a fetch. Each is closed once it is served or declined.
	wanted  chan chan struct{}
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

type publishedKeys struct {
	document []byte
	keys     []jose.JSONWebKey
}

func followKeys(issuer string, logger *slog.Logger) *keySet {
	client := &http.Client{Timeout: issuerTimeout, Transport: protectedTransport{issuerTransport}}
	k := &keySet{issuer: issuer, client: client, logger: logger, wanted: make(chan chan struct{})}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	k.running.Go(k.follow)
	return k
}

func (k *keySet) close() {
	k.cancel()
	k.running.Wait()
}

// follow is the only fetcher, so no number of requests can cause more than one
// fetch in keysMinAge.
func (k *keySet) follow() {
	var fetched time.Time
	var failing bool
	due := time.NewTimer(0)
	defer due.Stop()
	fetch := func() {
		err := k.fetch()
		if err != nil && !failing && k.ctx.Err() == nil {
			k.logger.Warn("cannot fetch the OIDC issuer's keys, and will keep trying", "issuer", k.issuer, "error", fmt.Sprintf("%.300s", err))
		}
		if fetched, failing = time.Now(), err != nil; failing {
			due.Reset(keysMinAge)
		} else {
			due.Reset(keysMaxAge)
		}
	}
	for {
		select {
		case <-k.ctx.Done():
			return
		case <-due.C:
			fetch()
		case done := <-k.wanted:
			if time.Since(fetched) >= keysMinAge {
				fetch()
			}
			close(done)
		}
	}
}

func (k *keySet) fetch() error {
	provider, err := oidc.NewProvider(oidc.ClientContext(k.ctx, k.client), k.issuer)
	if err != nil {
		return err
	}
	var discovery struct {
		Keys string `json:"jwks_uri"`
	}
	if err := provider.Claims(&discovery); err != nil {
		return err
	}
	document, err := k.get(discovery.Keys)
	if err != nil {
		return err
	}
	if old := k.current.Load(); old != nil && bytes.Equal(old.document, document) {
		return nil
	}
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := json.Unmarshal(document, &set); err != nil || set.Keys == nil {
		return fmt.Errorf("%s is not a JSON Web Key Set", discovery.Keys)
	}
	next := &publishedKeys{document: document}
	for _, raw := range set.Keys {
		// RFC 7517 has a reader pass over the keys that it does not understand.
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			next.keys = append(next.keys, *key)
		}
	}
	k.current.Store(next)
	k.logger.Info("fetched the OIDC issuer's keys", "issuer", k.issuer, "keys", len(next.keys))
	return nil
}

func (k *keySet) get(address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(k.ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := k.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", address, response.Status)
	}
	return io.ReadAll(response.Body)
}

// signers returns the keys that could have made a signature with that header.
func (k *keySet) signers(header jose.Header) []jose.JSONWebKey {
	published := k.current.Load()
	if published == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(published.keys), func(key jose.JSONWebKey) bool {
		return header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm
	})
}

// prepareFor looks for newer keys if a JWT names one that is not known.
func (k *keySet) prepareFor(ctx context.Context, jwt string) error {
	signed, err := jose.ParseSignedCompact(jwt, algorithms)
	if err != nil {
		return unauthorized("the JWT is refused: it is malformed, or is not signed with RSA, ECDSA or Ed25519")
	}
	if len(k.signers(signed.Signatures[0].Header)) > 0 {
		return nil
	}
	done := make(chan struct{})
	select {
	case k.wanted <- done:
		<-done
	case <-k.ctx.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	if k.current.Load() == nil {
		return broker.Errorf(broker.CodeUnavailable, "Weir has not yet reached the OIDC issuer, so it cannot check a JWT; retry shortly")
	}
	return nil
}

// VerifySignature implements oidc.KeySet.
func (k *keySet) VerifySignature(_ context.Context, jwt string) ([]byte, error) {
	signed, err := jose.ParseSignedCompact(jwt, algorithms)
	if err != nil {
		return nil, err
	}
	for _, key := range k.signers(signed.Signatures[0].Header) {
		if payload, err := signed.Verify(key); err == nil {
			return payload, nil
		}
	}
	return nil, errors.New("none of the issuer's keys made it")
}

// protectedTransport holds every request, redirects included, to isProtected,
// and bounds the replies.
type protectedTransport struct{ http.RoundTripper }

func (t protectedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !isProtected(r.URL) {
		return nil, errors.New("keys are fetched only over https, or from loopback")
	}
	response, err := t.RoundTripper.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxDocumentBytes)
	}
	return response, err
}
