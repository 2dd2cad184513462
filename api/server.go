// Package api serves Weir over HTTP.
//
// A handler decodes a request, calls one method of the engine, the group
// coordinator or a service, and encodes the reply. Every failure is an RFC 9457
// problem with a stable code, and a request that gets a 4xx, 503 or 507 has
// stored nothing.
package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/rs/cors"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/alerts/enrich"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc"
	"github.com/eventweir/weir/connect"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/peer"
	"github.com/eventweir/weir/schemas"
)

// The defaults of Options.
const (
	DefaultMaxRequestBytes  = 32 << 20
	DefaultMaxRequestEvents = 100_000
	DefaultMaxInFlightBytes = 256 << 20
	DefaultMaxReplyBytes    = 256 << 20
	DefaultMaxControlBytes  = 64 << 20
	DefaultMaxConnections   = 16_384
	DefaultMaxWaitingReads  = 10_000
	DefaultReadTimeout      = 30 * time.Second
	DefaultWriteTimeout     = time.Minute
	DefaultIdleTimeout      = 2 * time.Minute
	DefaultKeepAlive        = 15 * time.Second
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
)

// Options configures a Server. The fields before DedupWindow are required; any
// other field selects its default when it is zero.
type Options struct {
	Engine     broker.Engine
	Router     *broker.Router
	Groups     *groups.Coordinator
	Sources    *cdc.Service
	Enrichers  *enrich.Service
	Alerts     *alerts.Service
	Connectors *connect.Service
	Schemas    *schemas.Registry
	Access     *access.Authority

	// DedupWindow reports how far back a topic's duplicates are really
	// recognised and, if that is less than configured, why.
	DedupWindow func(context.Context, broker.Topic) (effective time.Duration, reason string)
	// CheckPush vets a group's push setting before it is stored. Without it,
	// nothing would deliver, so every such setting is refused.
	CheckPush func(context.Context, groups.Push) error

	// Backup writes an archive of the engine's data.
	Backup func(context.Context, io.Writer) error
	// Metrics observes requests, and Console serves the web console's files.
	Metrics Metrics
	Console http.Handler

	// Peers is the way to the other gateways, if the engine is shared. See ServePeers.
	Peers *peer.Network

	// TLS, if it is set, encrypts every connection.
	TLS *tls.Config
	// Insecure admits any Host name and cross-origin browser requests although
	// authentication is off.
	Insecure bool
	// CORSOrigins lists the origins whose pages may call the server and read its replies.
	CORSOrigins []string

	// MaxRequestBytes bounds the body of a publish, after decompression.
	MaxRequestBytes int64
	// MaxRequestEvents bounds the events of a publish.
	MaxRequestEvents int
	// MaxInFlightBytes bounds the memory that all publishes hold at one time.
	MaxInFlightBytes int64
	// MaxReplyBytes bounds the memory that the events of all polls, reads and
	// streams hold while they are sent.
	MaxReplyBytes int64
	// MaxControlBytes bounds the memory of large header blocks, and of large
	// bodies that hold no events.
	MaxControlBytes int64
	// MaxConnections bounds the open connections, and so the requests in flight.
	MaxConnections int
	// MaxWaitingReads bounds the streams, and partition reads that wait, at one time.
	MaxWaitingReads int

	// ReadTimeout bounds the arrival of a request, and WriteTimeout the sending
	// of its reply. The time that a long poll waits counts towards neither.
	ReadTimeout, WriteTimeout time.Duration
	// IdleTimeout is how long a connection is kept between requests.
	IdleTimeout time.Duration
	// KeepAlive is how often a stream shows that it is alive.
	KeepAlive time.Duration

	Logger *slog.Logger
}

func (o Options) withDefaults() Options {
	o.MaxRequestBytes = cmp.Or(o.MaxRequestBytes, DefaultMaxRequestBytes)
	o.MaxRequestEvents = cmp.Or(o.MaxRequestEvents, DefaultMaxRequestEvents)
	o.MaxInFlightBytes = cmp.Or(o.MaxInFlightBytes, DefaultMaxInFlightBytes)
	o.MaxReplyBytes = cmp.Or(o.MaxReplyBytes, DefaultMaxReplyBytes)
	o.MaxControlBytes = cmp.Or(o.MaxControlBytes, DefaultMaxControlBytes)
	o.MaxConnections = cmp.Or(o.MaxConnections, DefaultMaxConnections)
	o.MaxWaitingReads = cmp.Or(o.MaxWaitingReads, DefaultMaxWaitingReads)
	o.ReadTimeout = cmp.Or(o.ReadTimeout, DefaultReadTimeout)
	o.WriteTimeout = cmp.Or(o.WriteTimeout, DefaultWriteTimeout)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, DefaultIdleTimeout)
	o.KeepAlive = cmp.Or(o.KeepAlive, DefaultKeepAlive)
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.DedupWindow == nil {
		o.DedupWindow = func(_ context.Context, t broker.Topic) (time.Duration, string) { return t.Config.DedupWindow, "" }
	}
	if o.CheckPush == nil {
		o.CheckPush = func(context.Context, groups.Push) error {
			return broker.Errorf(broker.CodeInvalidConfig, "this server does not push; poll the group instead")
		}
	}
	return o
}

// Server is Weir's HTTP server.
type Server struct {
	opts  Options
	http  *http.Server
	peers *http.Server
	cors  *cors.Cors // nil if no origin is listed
	began time.Time

	// stopping ends when Shutdown begins, and serving, the parent of every
	// request's context, when it has closed the connections.
	stopping, serving context.Context
	stop, abandon     context.CancelFunc
	handlers          handlers

	publishMemory, replyMemory, controlMemory budget
	connections                               *connections
	runQueue                                  runQueue
	// waiting counts the requests in flight that may last long.
	waiting        atomic.Int64
	waitingByToken tokenCounts
	// These semaphores have a slot for each stream or read that waits, each body
	// that is being decompressed, and each large one that is being parsed.
	waitingReads, decompressing, parsing chan struct{}
}

// New returns a Server that is ready to Serve.
func New(opts Options) *Server {
	opts = opts.withDefaults()
	s := &Server{
		opts:          opts,
		cors:          newCORS(opts.CORSOrigins),
		began:         time.Now(),
		publishMemory: budget{maxBytes: opts.MaxInFlightBytes, holders: "the publishes in flight"},
		replyMemory:   budget{maxBytes: opts.MaxReplyBytes},
		controlMemory: budget{maxBytes: opts.MaxControlBytes, holders: "large headers and bodies without events"},
		parsing:       make(chan struct{}, runtime.GOMAXPROCS(0)),
		waitingReads:  make(chan struct{}, opts.MaxWaitingReads),
		decompressing: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
	s.replyMemory.runQueue = &s.runQueue
	s.connections = newConnections(opts.MaxConnections, &s.controlMemory, opts.TLS != nil)
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.serving, s.abandon = context.WithCancel(context.Background())
	// Long polls outlive both timeouts: net/http lifts the read deadline once a
	// body has been read, and the write deadline is set when a reply is ready.
	s.http = &http.Server{
		Handler:           s.handlers.track(s.handler()),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: min(headerTimeout, opts.ReadTimeout),
		ReadTimeout:       opts.ReadTimeout,
		IdleTimeout:       opts.IdleTimeout,
		ErrorLog:          slog.NewLogLogger(opts.Logger.Handler(), slog.LevelWarn),
		ConnState:         s.connections.track,
		BaseContext:       func(net.Listener) context.Context { return s.serving },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, connectionOf(conn))
		},
	}
	s.peers = s.newPeerServer()
	return s
}

// Serve answers the connections of l, which it closes. It returns nil as soon
// as Shutdown begins.
func (s *Server) Serve(l net.Listener) error {
	l = limitedListener{l, s.connections, s.stopping}
	if s.opts.TLS != nil {
		l = tls.NewListener(l, s.opts.TLS)
	}
	if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
