package access

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
)

// DefaultClaim is the claim of a JWT that carries its scopes.
const DefaultClaim = "weir"

// maxCachedJWTs bounds the verified JWTs that are remembered.
const maxCachedJWTs = 10_000

// OIDC names the issuer whose JWTs are accepted.
type OIDC struct {
	Issuer   string
	Audience string
	Claim    string // by default DefaultClaim
}

// CheckIssuer refuses an address from which keys could not be fetched safely.
// Its error does not quote the address, which may hold a password.
func CheckIssuer(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" || !isProtected(u) {
		return errors.New(`write the issuer as its tokens' "iss" does, such as https://login.example.com/realms/shop, with no user or query; http is for loopback only`)
	}
	return nil
}

// isProtected reports whether nobody on the network could answer for u.
func isProtected(u *url.URL) bool {
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost")
}

// issuer turns JWTs into principals.
type issuer struct {
	claim    string
	keys     *keySet
	verifier *oidc.IDTokenVerifier
	cache    atomic.Pointer[jwtCache]
}

// jwtCache spares a JWT the check of its signature on every request. It is
// replaced, not pruned, when it is full.
type jwtCache struct {
	verified sync.Map // digest to verifiedJWT
	meters   sync.Map // meterKey to *Meter
	size     atomic.Int64
}

type verifiedJWT struct {
	principal *Principal
	// keys is the set that vouched for it, which lasts until the issuer changes its keys.
	keys *publishedKeys
}

// meterKey makes a subject's JWTs share a quota, so that a new one does not reset it.
type meterKey struct {
	id    string
	quota Quota
}

func newIssuer(opts OIDC, logger *slog.Logger) *issuer {
	i := &issuer{claim: cmp.Or(opts.Claim, DefaultClaim), keys: followKeys(opts.Issuer, logger)}
	config := &oidc.Config{ClientID: opts.Audience}
	for _, algorithm := range algorithms {
		config.SupportedSigningAlgs = append(config.SupportedSigningAlgs, string(algorithm))
	}
	i.verifier = oidc.NewVerifier(opts.Issuer, i.keys, config)
	i.cache.Store(new(jwtCache))
	return i
}

func (i *issuer) authenticate(ctx context.Context, jwt string, sum digest) (*Principal, error) {
	cache, keys := i.cache.Load(), i.keys.current.Load()
	if hit, ok := cache.verified.Load(sum); ok && hit.(verifiedJWT).keys == keys {
		return hit.(verifiedJWT).principal, nil
	}
	token, err := i.verify(ctx, jwt)
	if err != nil {
		return nil, err
	}
	p := &Principal{Token: token}
	if meter := newMeter(token.Quota); meter != nil {
		shared, _ := cache.meters.LoadOrStore(meterKey{token.ID, token.Quota}, meter)
		p.Meter = shared.(*Meter)
	}
	cache.verified.Store(sum, verifiedJWT{principal: p, keys: keys})
	if cache.size.Add(1) >= maxCachedJWTs {
		i.cache.CompareAndSwap(cache, new(jwtCache))
	}
	return p, nil
}

func (i *issuer) verify(ctx context.Context, jwt string) (Token, error) {
	if err := i.keys.prepareFor(ctx, jwt); err != nil {
		return Token{}, err
	}
	verified, err := i.verifier.Verify(ctx, jwt)
	if expired, ok := errors.AsType[*oidc.TokenExpiredError](err); ok {
		if expired.Expiry.IsZero() {
			return Token{}, unauthorized(`the JWT is refused: it has no "exp"`)
		}
		return Token{}, errExpired(expired.Expiry)
	} else if err != nil {
		return Token{}, unauthorized("the JWT is refused: %.300s", strings.TrimPrefix(err.Error(), "oidc: "))
	}
	if verified.Subject == "" || broker.CheckLabel("sub", verified.Subject) != nil {
		return Token{}, unauthorized(`the JWT is refused: its "sub" must be printable text of 1 to 256 bytes`)
	}
	subject := digestOf(verified.Subject)
	token := Token{ID: "jwt-" + hex.EncodeToString(subject[:12]), Name: verified.Subject, Created: verified.IssuedAt, Expires: verified.Expiry}
	var claims map[string]jsontext.Value
	if err = verified.Claims(&claims); err == nil {
		token.Scopes, token.Quota, err = readClaim(claims[i.claim])
	}
	if err != nil {
		return Token{}, unauthorized("the JWT is refused: its claim %q is wrong: %.300s", i.claim, err)
	}
	return token, nil
}

// readClaim reads an object of scopes, or a string that holds one, which is all
// that some issuers can give. No claim is no scopes.
func readClaim(value jsontext.Value) (_ Scopes, _ Quota, err error) {
	if value == nil {
		return Scopes{}, Quota{}, nil
	}
	if value.Kind() == '"' {
		if value, err = jsontext.AppendUnquote(nil, value); err != nil {
			return Scopes{}, Quota{}, err
		}
	}
	var claim struct {
		Scopes
		Customer CustomerID `json:"customer"`
		Quota    Quota      `json:"quota"`
	}
	if json.Unmarshal(value, &claim, json.RejectUnknownMembers(true)) != nil {
		return Scopes{}, Quota{}, errors.New(`it must be an object with no members but the lists "publish", "consume" and "groups", "customer", "monitor", "admin" and "quota"`)
	}
	claim.Scopes.Customer = string(claim.Customer)
	return claim.Scopes, claim.Quota, cmp.Or(claim.validate(), claim.Quota.validate())
}

// CustomerID reads a JSON string, or the digits of a number.
type CustomerID string

// UnmarshalJSON implements json.Unmarshaler.
func (c *CustomerID) UnmarshalJSON(raw []byte) error {
	if jsontext.Value(raw).Kind() == '0' {
		*c = CustomerID(raw)
	} else if json.Unmarshal(raw, (*string)(c)) != nil {
		return errors.New("give the customer's id as a string or a number")
	}
	return nil
}
