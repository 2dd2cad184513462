// Package peer connects the gateways that share an engine to one another.
//
// They speak HTTP/2 over mutual TLS, on a listener of their own, and need no
// set-up for it: both ends prove that they hold one key, which the first gateway
// leaves in the engine's state. Whoever can read that can read every event
// anyway. The key never crosses a connection, and opens nothing on the public port.
package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/eventweir/weir/broker"
)

const (
	// StreamBytes is the most of one body that a gateway takes ahead of its reader.
	StreamBytes = 256 << 10

	dialTimeout = 3 * time.Second
	// A connection that is silent for pingAfter is given pingTimeout to answer.
	pingAfter, pingTimeout = 5 * time.Second, 10 * time.Second
	// A request that waits takes one of maxStreams, and no connection of its own.
	maxConnections, maxStreams = 4, 1 << 16
)

// Network is one gateway's way to and from the others.
type Network struct {
	tls       *tls.Config
	transport *http.Transport
}

// Join waits until the engine holds the gateways' key, and stores it if it is this
// gateway's turn.
func Join(ctx context.Context, engine broker.Engine) (*Network, error) {
	seed, err := awaitSeed(ctx, engine)
	if err != nil {
		return nil, fmt.Errorf("get the key that gateways share: %w", err)
	}
	config, err := configOf(seed)
	if err != nil {
		return nil, err
	}
	n := &Network{tls: config}
	n.transport = &http.Transport{
		Protocols: onlyHTTP2(), HTTP2: limits(), DialTLSContext: n.dial,
		MaxConnsPerHost: maxConnections, IdleConnTimeout: 90 * time.Second, DisableCompression: true,
	}
	return n, nil
}

func onlyHTTP2() *http.Protocols {
	var p http.Protocols
	p.SetHTTP2(true)
	return &p
}

func limits() *http.HTTP2Config {
	return &http.HTTP2Config{
		MaxConcurrentStreams: maxStreams, SendPingTimeout: pingAfter, PingTimeout: pingTimeout, WriteByteTimeout: pingTimeout,
		MaxReceiveBufferPerStream: StreamBytes,
	}
}

// ErrUnreachable marks the failure of a request that the other gateway has
// certainly not acted on.
var ErrUnreachable = errors.New("cannot connect")

func (n *Network) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: n.tls}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return conn, nil
}

// RoundTrip implements http.RoundTripper. It repeats a request only if the other
// gateway has said that it did not begin it.
func (n *Network) RoundTrip(r *http.Request) (*http.Response, error) { return n.transport.RoundTrip(r) }

// Serve has server answer the gateways that connect to l, and nobody else.
func (n *Network) Serve(server *http.Server, l net.Listener) error {
	server.Protocols, server.HTTP2 = onlyHTTP2(), limits()
	return server.Serve(tls.NewListener(l, n.tls))
}

// Close ends the connections that are not in use.
func (n *Network) Close() { n.transport.CloseIdleConnections() }
