package access

import (
	"context"
	"time"
)

// Token describes a credential, without its secret.
type Token struct {
	// ID is the same for every JWT of one subject.
	ID   string `json:"id"`
	Name string `json:"name"`
	Scopes
	Created time.Time `json:"created"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`
	Quota   Quota     `json:"quota,omitzero"`
}

// Principal is a caller. Requests share it, and must not modify it.
type Principal struct {
	Token
	// Meter is nil without a quota.
	Meter *Meter

	// valid ends at revocation. It is nil for what cannot be revoked.
	valid  context.Context
	revoke context.CancelFunc
}

// The callers that hold no issued token, and so have no ID.
var (
	// Nobody has not authenticated, and may do nothing.
	Nobody = &Principal{}
	// Anybody is every caller while authentication is off.
	Anybody = &Principal{Token: Token{Name: "anonymous", Scopes: Scopes{Admin: true}}}

	administrator = &Principal{Token: Token{Name: "admin", Scopes: Scopes{Admin: true}}}
)

var errUnknownToken = unauthorized("the token is not valid: it is mistyped, was revoked, or belongs to another server")

// Check fails once the token has been revoked or has expired.
func (p *Principal) Check() error {
	if p.valid != nil && p.valid.Err() != nil {
		return errUnknownToken
	}
	if !p.Expires.IsZero() && !time.Now().Before(p.Expires) {
		return errExpired(p.Expires)
	}
	return nil
}

func errExpired(at time.Time) error {
	return unauthorized("the token expired at %s; get a new one", at.UTC().Format(time.RFC3339))
}

// Bind returns a context that also ends when Check begins to fail.
func (p *Principal) Bind(parent context.Context) (ctx context.Context, release func()) {
	var cancel context.CancelFunc
	switch {
	case !p.Expires.IsZero():
		ctx, cancel = context.WithDeadline(parent, p.Expires)
	case p.valid != nil:
		ctx, cancel = context.WithCancel(parent)
	default:
		return parent, func() {}
	}
	if p.valid == nil {
		return ctx, cancel
	}
	stop := context.AfterFunc(p.valid, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
