package api

import (
	"fmt"
	"net/http"
	"time"

	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/units"
	"github.com/eventweir/weir/internal/version"
)

// scopes is what a token may do. A pattern is a name, or a prefix and "*".
type scopes struct {
	// Topics that it may publish to, and create by publishing.
	Publish []string `json:"publish" validate:"optional" example:"orders*"`
	// Topics that it may read.
	Consume []string `json:"consume" validate:"optional" example:"orders*"`
	// Groups that it may use, as long as they read only those topics.
	Groups []string `json:"groups" validate:"optional" example:"billing"`
	// It reaches this customer's thresholds and alerts, and nothing else.
	Customer access.CustomerID `json:"customer,omitempty" swaggertype:"string"`
	// It may read /metrics.
	Monitor bool `json:"monitor" validate:"optional" example:"false"`
	// It may do everything.
	Admin bool `json:"admin" validate:"optional" example:"false"`
}

type quota struct {
	RequestsPerSecond int64 `json:"requests_per_second,omitzero" validate:"optional" example:"100"`
	// The bodies of requests and replies together.
	BytesPerSecond units.Bytes `json:"bytes_per_second,omitzero" validate:"optional" swaggertype:"integer" example:"1048576"`
} // @name Quota

type tokenRequest struct {
	// Who or what holds it, for listings and the audit log.
	Name string `json:"name" example:"checkout"`
	scopes
	// A duration from now, or a time; by default never.
	Expires *expiry `json:"expires,omitempty" swaggertype:"string" example:"30d"`
	Quota   quota   `json:"quota,omitzero" validate:"optional"`
} // @name TokenRequest

// expiry is a duration from now, or an RFC 3339 time.
type expiry time.Time

func (e *expiry) UnmarshalJSON(raw []byte) error {
	return unmarshalScalar(raw, (*time.Time)(e), func(text string) (time.Time, error) {
		if t, err := time.Parse(time.RFC3339, text); err == nil && t.Unix() > 0 {
			return t, nil
		}
		d, err := units.ParseDuration(text)
		if err != nil {
			return time.Time{}, fmt.Errorf(`%w; or write a time such as "2030-01-31T00:00:00Z"`, err)
		}
		return time.Now().Add(d), nil
	})
}

// grant is what descriptions of a token and of a caller share.
type grant struct {
	Name string `json:"name" example:"checkout"`
	scopes
	Expires *instant `json:"expires,omitempty" swaggertype:"string" format:"date-time"`
	Quota   quota    `json:"quota,omitzero" validate:"optional"`
}

func describeGrant(t access.Token) grant {
	g := grant{
		Name:   t.Name,
		scopes: scopes{Publish: t.Publish, Consume: t.Consume, Groups: t.Groups, Customer: access.CustomerID(t.Customer), Monitor: t.Monitor, Admin: t.Admin},
		Quota:  quota{RequestsPerSecond: t.Quota.RequestsPerSecond, BytesPerSecond: units.Bytes(t.Quota.BytesPerSecond)},
	}
	if !t.Expires.IsZero() {
		g.Expires = new(instant(t.Expires))
	}
	return g
}

type tokenDescription struct {
	ID string `json:"id" example:"9f2c41d07be35a68"`
	grant
	Created instant `json:"created" swaggertype:"string" format:"date-time"`
} // @name Token

func describeToken(t access.Token) tokenDescription {
	return tokenDescription{ID: t.ID, grant: describeGrant(t), Created: instant(t.Created)}
}

type issuedToken struct {
	// The secret. It is shown only here.
	Token string `json:"token"`
	tokenDescription
} // @name IssuedToken

type tokenList struct {
	Tokens []tokenDescription `json:"tokens"`
	// The "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
} // @name TokenList

type identity struct {
	// Whether the server asks for tokens.
	Authentication bool   `json:"authentication"`
	Version        string `json:"version" example:"v0.1.0"`
	// Absent for --admin-token, and without authentication.
	ID string `json:"id,omitempty"`
	grant
} // @name Identity

// @Summary Describe the caller, and the server's version
// @ID identity
// @Tags access
// @Success 200 {object} identity
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/identity [get]
func (s *Server) identity(x *exchange) error {
	return sendJSON(x, http.StatusOK, typeJSON, identity{
		Authentication: s.opts.Access.Enabled(), Version: version.String(), ID: x.caller.ID, grant: describeGrant(x.caller.Token),
	})
}

// @Summary Issue a token
// @Description The reply holds its secret, which Weir does not keep.
// @ID createToken
// @Tags access
// @Param token body tokenRequest true "What it may do"
// @Success 201 {object} issuedToken
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/tokens [post]
func (s *Server) createToken(x *exchange) error {
	r, err := decodeBody[tokenRequest](x)
	if err != nil {
		return err
	}
	if !s.opts.Access.Enabled() {
		return invalidRequest("authentication is off, so a token would limit nobody; start Weir with --admin-token")
	}
	token := access.Token{
		Name:   r.Name,
		Scopes: access.Scopes{Publish: r.Publish, Consume: r.Consume, Groups: r.Groups, Customer: string(r.Customer), Monitor: r.Monitor, Admin: r.Admin},
		Quota:  access.Quota{RequestsPerSecond: r.Quota.RequestsPerSecond, BytesPerSecond: int64(r.Quota.BytesPerSecond)},
	}
	if r.Expires != nil {
		token.Expires = time.Time(*r.Expires).UTC().Truncate(time.Millisecond)
	}
	token, secret, err := s.opts.Access.Tokens.Issue(x.ctx, token)
	if err != nil {
		return err
	}
	x.issued = token.ID
	x.writer.Header().Set("Cache-Control", "no-store")
	return sendJSON(x, http.StatusCreated, typeJSON, issuedToken{Token: secret, tokenDescription: describeToken(token)})
}

// @Summary List the tokens, expired ones included
// @ID listTokens
// @Tags access
// @Param after query string false "The previous page's next"
// @Param max query int false "Tokens on a page" default(1000) minimum(1) maximum(10000)
// @Success 200 {object} tokenList
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/tokens [get]
func (s *Server) listTokens(x *exchange) error {
	if err := s.opts.Access.Tokens.Refresh(x.ctx); err != nil {
		return err
	}
	holders, next, err := page(&x.query, s.opts.Access.Tokens.List(), func(p *access.Principal) string { return p.ID })
	if err != nil {
		return err
	}
	tokens := convert(holders, func(p *access.Principal) tokenDescription { return describeToken(p.Token) })
	return sendJSON(x, http.StatusOK, typeJSON, tokenList{Tokens: tokens, Next: next})
}

// @Summary Describe a token
// @ID getToken
// @Tags access
// @Param id path string true "The token's id, not its secret"
// @Success 200 {object} tokenDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/tokens/{id} [get]
func (s *Server) getToken(x *exchange) error {
	if err := s.opts.Access.Tokens.Refresh(x.ctx); err != nil {
		return err
	}
	holder, err := s.opts.Access.Tokens.Find(x.path.ByName("id"))
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, describeToken(holder.Token))
}

// @Summary Revoke a token
// @Description Its waiting polls and open streams end at once.
// @ID deleteToken
// @Tags access
// @Param id path string true "The token's id, not its secret"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/tokens/{id} [delete]
func (s *Server) deleteToken(x *exchange) error {
	return x.sendNoContent(s.opts.Access.Tokens.Revoke(x.ctx, x.path.ByName("id")))
}
