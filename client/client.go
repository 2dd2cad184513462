// Package client talks to a Weir server. It depends on the standard library alone.
//
// To publish, use [Client.Publish] for events that must be stored together and
// a [Producer] for a flow of independent ones. To consume, give
// [Client.Consume] a handler. [Client.Commit] and [Client.Begin] publish and
// acknowledge atomically; [Client.Read] and [Client.Stream] need no group.
//
// Publishing, acknowledging and ending a transaction are retried, with the same
// ids, for [Options.RetryFor]. Consume and Stream reconnect for as long as they
// run. Every other method makes one attempt.
//
// An error means that nothing changed, unless it matches [ErrOutcomeUnknown].
// Keys and values are bytes and are never parsed, so numbers keep their digits.
//
// Structs may gain fields, so name the fields in their literals.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Options configure a [Client]. The zero value is ready for use.
type Options struct {
	// Token is sent as a bearer token.
	Token string
	// HTTPClient supplies TLS settings, proxies or tracing. Leave its Timeout
	// zero, or it cuts streams and waiting polls short. Redirects are never followed.
	HTTPClient *http.Client
	// Timeout bounds one attempt, not counting a poll's wait. The default is 30 seconds.
	Timeout time.Duration
	// RetryFor is how long after its first attempt a request may be tried
	// again. Keep it well below the topics' dedup_window, which is what makes a
	// retry safe. The default is 2 minutes; a negative value turns retries off.
	RetryFor time.Duration
}

// Client is a connection to one server. It is safe for concurrent use.
type Client struct {
	url      string
	token    string
	http     http.Client
	timeout  time.Duration
	retryFor time.Duration
}

// New returns a client of the server at a URL such as "http://127.0.0.1:8080".
// It makes no request.
func New(serverURL string, opts Options) (*Client, error) {
	// The errors do not quote the URL, which may hold a secret.
	u, err := url.Parse(serverURL)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the server's URL must look like http://127.0.0.1:8080 or https://weir.example.com")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the server's URL must have no user, password, query or fragment; a token is given separately")
	case strings.ContainsFunc(opts.Token, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return nil, errors.New("the token holds a line break or another control character")
	case opts.Timeout < 0:
		return nil, fmt.Errorf("the timeout is negative: %v", opts.Timeout)
	}
	c := &Client{
		url:      strings.TrimRight(u.String(), "/?#"),
		token:    opts.Token,
		timeout:  cmp.Or(opts.Timeout, 30*time.Second),
		retryFor: cmp.Or(opts.RetryFor, 2*time.Minute),
	}
	if opts.HTTPClient != nil {
		c.http = *opts.HTTPClient
	} else {
		c.http.Transport = sharedTransport
	}
	// Following a redirect would turn a publish into a GET, and its 200 into a false success.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// sharedTransport keeps more idle connections than net/http's two a host, which
// concurrent publishers would otherwise open and close without end.
var sharedTransport = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	MaxIdleConnsPerHost: 64,
	IdleConnTimeout:     time.Minute,
}

// URL returns the server's URL.
func (c *Client) URL() string { return c.url }

// Backup returns a consistent tar archive of the running server's data, which
// the caller must close. An archive that is cut short ends in a read error.
// Only ctx bounds how long it takes.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	response, err := c.open(ctx, request{method: http.MethodGet, path: "/v1/backup"})
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
