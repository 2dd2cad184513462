package client

import (
	"context"
	"net/http"
	"time"
)

// Scope says what a token may do. A name that ends in * stands for all that begin so.
type Scope struct {
	// Publish and Consume name topics.
	Publish []string `json:"publish,omitempty"`
	Consume []string `json:"consume,omitempty"`
	Groups  []string `json:"groups,omitempty"`
	// Customer reaches that customer's thresholds and alerts.
	Customer string `json:"customer,omitempty"`
	Admin    bool   `json:"admin,omitempty"`
	// Monitor reads the metrics.
	Monitor bool `json:"monitor,omitempty"`
}

// Quota limits a token's rates. Zero sets no limit.
type Quota struct {
	RequestsPerSecond int64 `json:"requests_per_second,omitempty"`
	BytesPerSecond    int64 `json:"bytes_per_second,omitempty"`
}

// TokenSettings ask for a token. One with a zero Expires never does.
type TokenSettings struct {
	Name string `json:"name"`
	Scope
	Expires time.Time `json:"expires,omitzero"`
	Quota   Quota     `json:"quota,omitzero"`
}

// Token describes a token, without its secret.
type Token struct {
	ID string `json:"id"`
	TokenSettings
	Created time.Time `json:"created"`
}

// Identity is who the server takes the client for.
type Identity struct {
	// Authentication is false if the server asks for no token.
	Authentication bool `json:"authentication"`
	// Version is the server's.
	Version string `json:"version"`
	ID      string `json:"id,omitempty"`
	Name    string `json:"name,omitempty"`
	Scope
}

// Identity checks the connection and the token.
func (c *Client) Identity(ctx context.Context) (Identity, error) {
	return call[Identity](ctx, c, http.MethodGet, "/v1/identity", nil, nil)
}

// CreateToken makes a token. Its secret cannot be had again.
func (c *Client) CreateToken(ctx context.Context, settings TokenSettings) (token Token, secret string, err error) {
	created, err := call[struct {
		Token
		Secret string `json:"token"`
	}](ctx, c, http.MethodPost, "/v1/tokens", nil, settings)
	return created.Token, created.Secret, err
}

// Tokens lists the tokens.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) { return list[Token](ctx, c, "tokens") }

// Token describes one token.
func (c *Client) Token(ctx context.Context, id string) (Token, error) {
	return call[Token](ctx, c, http.MethodGet, route("/v1/tokens/%s", id), nil, nil)
}

// DeleteToken revokes a token at once.
func (c *Client) DeleteToken(ctx context.Context, id string) error {
	return c.remove(ctx, route("/v1/tokens/%s", id), nil)
}
