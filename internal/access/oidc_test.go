package access

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey(id string) jose.JSONWebKey {
	return jose.JSONWebKey{Key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), KeyID: id, Algorithm: string(jose.ES256)}
}

// testIssuer is an OIDC issuer. It serves on a socket, or is its own transport
// for the tests that run on a fake clock.
type testIssuer struct {
	url string

	mu      sync.Mutex
	keys    []jose.JSONWebKey // none: it is down
	fetches int
}

func (i *testIssuer) publish(keys ...jose.JSONWebKey) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = nil
	for _, key := range keys {
		i.keys = append(i.keys, key.Public())
	}
}

func (i *testIssuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.keys == nil:
		w.WriteHeader(http.StatusBadGateway)
	case r.URL.Path == "/keys":
		i.fetches++
		fmt.Fprintf(w, `{"keys": [{"kty": "future"}, %s}`, must(json.Marshal(i.keys))[1:])
	default:
		fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": "%[1]s/keys"}`, i.url)
	}
}

func (i *testIssuer) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	i.ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

type emptyStore struct{ Store }

func (emptyStore) State(context.Context, string) ([]broker.State, error) { return nil, nil }

func (i *testIssuer) trusted(t *testing.T) *Authority {
	a := must(Open(t.Context(), emptyStore{}, Options{OIDC: OIDC{Issuer: i.url, Audience: "weir"}}))
	t.Cleanup(a.Close)
	return a
}

// claims returns those of a JWT that is good for an hour, with any replacements.
func (i *testIssuer) claims(fromTo ...string) string {
	good := fmt.Sprintf(`{"iss": %q, "aud": "weir", "sub": "ann", "exp": %d, "weir": {"customer": 7}}`, i.url, time.Now().Add(time.Hour).Unix())
	return strings.NewReplacer(fromTo...).Replace(good)
}

func sign(key jose.JSONWebKey, claims string) string {
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil))
	return "Bearer " + must(must(signer.Sign([]byte(claims))).CompactSerialize())
}

// expect checks that a header is accepted, for "", or refused with those words.
func expect(t *testing.T, a *Authority, header, refusal string) *Principal {
	t.Helper()
	p, err := a.Authenticate(t.Context(), header)
	if (err == nil) != (refusal == "") || err != nil && (p != Nobody || !strings.Contains(string(broker.CodeOf(err))+": "+err.Error(), refusal)) {
		t.Errorf("got %v; want %q", err, refusal)
	}
	return p
}

func TestOnlyTheIssuersJWTsForThisAudienceAreAccepted(t *testing.T) {
	issuer, key := &testIssuer{}, newKey("one")
	server := httptest.NewServer(issuer)
	defer server.Close()
	issuer.url = server.URL
	issuer.publish(key)
	a := issuer.trusted(t)

	if p := expect(t, a, sign(key, issuer.claims()), ""); p.Name != "ann" || p.Customer != "7" || p.Admin {
		t.Errorf("got %+v", p)
	}
	if p := expect(t, a, sign(key, issuer.claims(`{"customer": 7}`, `"{\"publish\": [\"a*\"]}"`)), ""); !p.MayPublish("ab") || p.MayConsume("ab") {
		t.Errorf("a claim in a string gave %+v", p)
	}
	if p := expect(t, a, sign(key, issuer.claims(`"weir": {"customer": 7}`, `"admin": true`)), ""); p.HasNames() || p.Customer != "" {
		t.Errorf("no claim gave %+v", p)
	}

	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	shared := jose.JSONWebKey{Key: must(json.Marshal(key.Public())), KeyID: "one", Algorithm: string(jose.HS256)}
	for header, refusal := range map[string]string{
		sign(key, issuer.claims(`"aud": "weir"`, `"aud": "shop"`)):                 "audience",
		sign(key, issuer.claims(issuer.url, issuer.url+"/other")):                  "different provider",
		sign(key, issuer.claims(`"exp"`, `"exp": 1000, "x"`)):                      "expired at 1970",
		sign(key, issuer.claims(`"exp"`, `"x"`)):                                   `no "exp"`,
		sign(key, issuer.claims(`"exp"`, `"nbf": 9000000000, "exp"`)):              "not before",
		sign(key, issuer.claims(`"ann"`, `""`)):                                    `"sub"`,
		sign(key, issuer.claims(`"customer"`, `"custmer"`)):                        `claim "weir"`,
		sign(key, issuer.claims(`"customer"`, `"admin": true, "customer"`)):        "alone",
		sign(newKey("one"), issuer.claims()):                                       "none of the issuer's keys",
		sign(shared, issuer.claims()):                                              "not signed with",
		"Bearer " + encode(`{"alg":"none"}`) + "." + encode(issuer.claims()) + ".": "not signed with",
		"Bearer a.b.c": "malformed",
	} {
		expect(t, a, header, refusal)
	}
}

func onFakeClock(t *testing.T, test func(*testing.T, *testIssuer)) {
	issuer := &testIssuer{url: "https://login.example.com"}
	issuerTransport = issuer
	defer func() { issuerTransport = http.DefaultTransport }()
	synctest.Test(t, func(t *testing.T) { test(t, issuer) })
}

func TestKeysAreFollowedThroughOutagesAndRotation(t *testing.T) {
	onFakeClock(t, func(t *testing.T, issuer *testIssuer) {
		a, old, next := issuer.trusted(t), newKey("old"), newKey("next")
		byOld, byNext := sign(old, issuer.claims()), sign(next, issuer.claims())
		expect(t, a, byOld, "unavailable")

		issuer.publish(old)
		time.Sleep(keysMinAge)
		expect(t, a, byOld, "")

		issuer.publish()
		time.Sleep(2 * keysMaxAge)
		expect(t, a, sign(old, issuer.claims()), "")

		issuer.publish(old)
		time.Sleep(2 * keysMinAge)
		issuer.publish(old, next)
		time.Sleep(keysMinAge)
		expect(t, a, byNext, "")
		if first, again := expect(t, a, byOld, ""), expect(t, a, byOld, ""); first != again {
			t.Error("a JWT was verified twice")
		}

		issuer.publish(next)
		time.Sleep(keysMaxAge + time.Second)
		expect(t, a, byOld, "none of the issuer's keys")
		expect(t, a, byNext, "")
		time.Sleep(time.Hour)
		expect(t, a, byNext, "expired")
	})
}

func TestUnknownKeyIDsCauseOneFetchInFiveSeconds(t *testing.T) {
	onFakeClock(t, func(t *testing.T, issuer *testIssuer) {
		issuer.publish(newKey("real"))
		a := issuer.trusted(t)
		var callers sync.WaitGroup
		for i := range 120 {
			callers.Go(func() { expect(t, a, sign(newKey(fmt.Sprint(i)), issuer.claims()), "unauthorized") })
			time.Sleep(100 * time.Millisecond)
		}
		callers.Wait()
		if issuer.fetches != 3 {
			t.Errorf("the keys were fetched %d times in 12 seconds", issuer.fetches)
		}
	})
}

func TestANewJWTKeepsItsSubjectsQuotaAndTheCacheItsBound(t *testing.T) {
	onFakeClock(t, func(t *testing.T, issuer *testIssuer) {
		key := newKey("one")
		issuer.publish(key)
		a := issuer.trusted(t)
		admit := func(subject string) error {
			return expect(t, a, sign(key, issuer.claims("ann", subject, `"customer"`, `"quota": {"requests_per_second": 1}, "customer"`)), "").Meter.Admit()
		}
		if first, again, other := admit("ann"), admit("ann"), admit("bob"); first != nil || again == nil || other != nil {
			t.Errorf("got %v, %v and %v", first, again, other)
		}
		full := a.issuer.cache.Load()
		full.size.Store(maxCachedJWTs - 1)
		if expect(t, a, sign(key, issuer.claims()), ""); a.issuer.cache.Load() == full {
			t.Error("a full cache was kept")
		}
	})
}
