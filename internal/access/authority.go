package access

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/eventweir/weir/broker"
)

// Store is the part of a broker.Engine that holds tokens and the audit log.
type Store interface {
	State(ctx context.Context, prefix string) ([]broker.State, error)
	Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error)
}

// Options configures an Authority. Authentication is on if AdminToken or
// OIDC.Issuer is set.
type Options struct {
	AdminToken string
	OIDC       OIDC
	// Shared is the store, if other gateways write to it too.
	Shared Watcher
	Logger *slog.Logger
}

// Authority recognises callers. It is safe for concurrent use.
type Authority struct {
	Tokens *Tokens
	Audit  *Audit

	admin  *digest // nil if there is no such token
	issuer *issuer // nil without OIDC

	adminToken string // only to be redacted

	stopFollowing func()
}

// digest is the hash of a secret. Weir's secrets are random, so a fast hash is
// enough, and the time that a lookup by digest takes tells nothing about them.
type digest [sha256.Size]byte

func digestOf(secret string) digest {
	var onStack [128]byte
	return sha256.Sum256(append(onStack[:0], secret...))
}

// Open reads the stored tokens. It does not wait for an OIDC issuer.
func Open(ctx context.Context, store Store, opts Options) (*Authority, error) {
	logger := cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	a := &Authority{Tokens: newTokens(store), Audit: &Audit{store: store, logger: logger, keep: auditEntries}}
	if err := a.Tokens.Refresh(ctx); err != nil {
		return nil, err
	}
	if opts.AdminToken != "" {
		a.admin, a.adminToken = new(digestOf(opts.AdminToken)), opts.AdminToken
	}
	if opts.OIDC.Issuer != "" {
		a.issuer = newIssuer(opts.OIDC, logger)
	}
	following, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var follower sync.WaitGroup
	if opts.Shared != nil {
		a.Tokens.stale = make(chan struct{}, 1)
		follower.Go(func() { a.Tokens.follow(following, opts.Shared) })
	}
	a.stopFollowing = func() { cancel(); follower.Wait() }
	return a, nil
}

// Close stops following the store and the OIDC issuer.
func (a *Authority) Close() {
	a.stopFollowing()
	if a.issuer != nil {
		a.issuer.keys.close()
	}
}

// Enabled reports whether authentication is on.
func (a *Authority) Enabled() bool { return a.admin != nil || a.issuer != nil }

// RedactAdmin hides the administrator's token, which has no form for Redact to know it by.
func (a *Authority) RedactAdmin(text string) string {
	if a.adminToken == "" {
		return text
	}
	return strings.ReplaceAll(text, a.adminToken, "[token]")
}

var (
	errNoToken   = unauthorized(`this route needs a token; send it in the header "Authorization: Bearer TOKEN"`)
	errNotBearer = unauthorized(`the Authorization header must read "Bearer TOKEN"`)
)

// Bearer returns the token in the value of an Authorization header, or "".
func Bearer(header string) string {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Authenticate returns the caller that the value of an Authorization header
// proves, or Nobody and an error, which never quotes the header.
func (a *Authority) Authenticate(ctx context.Context, header string) (*Principal, error) {
	if !a.Enabled() {
		return Anybody, nil
	}
	p, err := a.find(ctx, header)
	if err == nil {
		err = p.Check()
	}
	if err != nil {
		return Nobody, err
	}
	return p, nil
}

func (a *Authority) find(ctx context.Context, header string) (*Principal, error) {
	secret := Bearer(header)
	if header == "" {
		return nil, errNoToken
	} else if secret == "" {
		return nil, errNotBearer
	}
	sum := digestOf(secret)
	if a.admin != nil && subtle.ConstantTimeCompare(sum[:], a.admin[:]) == 1 {
		return administrator, nil
	}
	if p, err := a.Tokens.holder(ctx, sum, strings.HasPrefix(secret, secretPrefix)); p != nil || err != nil {
		return p, err
	}
	if a.issuer != nil && strings.Count(secret, ".") == 2 {
		return a.issuer.authenticate(ctx, secret, sum)
	}
	return nil, errUnknownToken
}

// CheckAdminToken refuses a token that is plainly guessable or that no header
// could carry. Its error does not quote the token.
func CheckAdminToken(token string) error {
	const minLength, minDistinct, hint = 16, 8, "make one with: openssl rand -hex 24"
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the token may hold only printable ASCII, without spaces; " + hint)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values([]byte(token)))); len(token) < minLength || len(distinct) < minDistinct {
		return fmt.Errorf("the token is too easy to guess: it needs %d or more characters, %d of them different; %s", minLength, minDistinct, hint)
	}
	return nil
}
