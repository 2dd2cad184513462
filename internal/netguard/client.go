package netguard

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"
)

const (
	maxReplyHeaderBytes = 64 << 10
	maxIdleConnections  = 1024
	idleTimeout         = 50 * time.Second // under the minute at which many load balancers hang up
	connectTimeout      = 10 * time.Second
)

// Client is an HTTP client under a Rule. It follows no redirect and ignores
// HTTP_PROXY and its kin, since a proxy would dial on its behalf, unchecked.
type Client struct {
	transport     *http.Transport
	maxReplyBytes int64
}

// Dialer returns a dialer that makes only the connections which the rule admits.
func (r Rule) Dialer() *net.Dialer {
	return &net.Dialer{Timeout: connectTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return r.Check(target.Addr())
	}}
}

// NewClient returns a Client that reads up to maxReplyBytes of a reply's body.
func NewClient(rule Rule, maxReplyBytes int64) *Client { return NewTLSClient(rule, nil, maxReplyBytes) }

// NewTLSClient is NewClient with its own TLS settings, which may be nil.
func NewTLSClient(rule Rule, config *tls.Config, maxReplyBytes int64) *Client {
	return &Client{maxReplyBytes: maxReplyBytes, transport: &http.Transport{
		DialContext:            rule.Dialer().DialContext,
		TLSClientConfig:        config,
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    connectTimeout,
		MaxIdleConns:           maxIdleConnections,
		MaxIdleConnsPerHost:    maxIdleConnections,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxReplyHeaderBytes,
	}}
}

// Do sends a request, whose context bounds the whole exchange, with any user and
// password in its URL as basic authentication. Unlike those of http.Client, its
// errors hold no more of the URL than the host. Reading a body past the bound
// fails with an *http.MaxBytesError.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request = request.Clone(request.Context())
		request.SetBasicAuth(user.Username(), password)
	}
	reply, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusSwitchingProtocols { // its body would outlive the context
		reply.Body.Close()
		return nil, errors.New("the server switched protocols unasked")
	}
	reply.Body = http.MaxBytesReader(nil, reply.Body, c.maxReplyBytes)
	return reply, nil
}

// Close closes the connections that are idle.
func (c *Client) Close() { c.transport.CloseIdleConnections() }
