// Package kafkawire serves Weir's topics, offsets and transactions to Kafka
// clients. It is a second door to one engine, and looks like a cluster of one broker.
//
// A connection has two goroutines. One reads frames; the other answers them, in
// the order in which they came. A request begins only once those before it have
// been answered, except that produces are queued as they arrive and wait for the
// disk together. Each kind of request has a file, and a row in the table of handlers.
package kafkawire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/access"
)

// Options configures a Server. Engine, Raw, Groups and Access are required.
type Options struct {
	Engine broker.Engine
	// Raw is the local engine beneath Engine.
	Raw    broker.Raw
	Groups *groups.Coordinator
	Access *access.Authority
	// IsJobGroup tells the groups that Weir's own jobs consume, which Kafka clients may only look at.
	IsJobGroup func(group string) bool

	// CheckTopic, if set, may refuse a topic's new settings, and DeleteTopic replaces the Engine's.
	CheckTopic  func(name string, config broker.TopicConfig) error
	DeleteTopic func(context.Context, broker.Topic) error

	// TopicDefaults is what a new topic starts from, and AutoCreate lets a producer create one.
	TopicDefaults broker.TopicConfig
	AutoCreate    bool

	// AdvertisedHost and AdvertisedPort are where clients are told to connect. Each
	// defaults to that of the address that the client has reached.
	AdvertisedHost string
	AdvertisedPort int
	TLS            *tls.Config

	// MaxConnections defaults to 1,000, and MaxMembers, of one group, too.
	MaxConnections int
	MaxMembers     int
	// MaxRequestBytes bounds a produce request. It defaults to 32 MiB.
	MaxRequestBytes int64
	// MaxInFlightBytes is the memory for produce requests, MaxControlBytes that for
	// all others, and MaxReplyBytes that for fetched records. Each defaults to 64 MiB.
	MaxInFlightBytes, MaxControlBytes, MaxReplyBytes int64

	// ReadTimeout is for a frame to arrive, and WriteTimeout for one to be taken. They
	// default to 30 seconds, HandshakeTimeout (for TLS and SASL) to 10, and IdleTimeout to 600.
	ReadTimeout, WriteTimeout, HandshakeTimeout, IdleTimeout time.Duration

	// Observe, if set, is given each request's name and how long it took.
	Observe func(request string, elapsed time.Duration)
	Logger  *slog.Logger
}

func (o *Options) fillDefaults() {
	const defaultMemoryBytes = 64 << 20
	o.TopicDefaults = cmp.Or(o.TopicDefaults, broker.DefaultTopicConfig())
	o.MaxConnections = cmp.Or(o.MaxConnections, 1_000)
	o.MaxMembers = cmp.Or(o.MaxMembers, 1_000)
	o.MaxRequestBytes = cmp.Or(o.MaxRequestBytes, 32<<20)
	o.MaxInFlightBytes = cmp.Or(o.MaxInFlightBytes, defaultMemoryBytes)
	o.MaxControlBytes = cmp.Or(o.MaxControlBytes, defaultMemoryBytes)
	o.MaxReplyBytes = cmp.Or(o.MaxReplyBytes, defaultMemoryBytes)
	o.ReadTimeout = cmp.Or(o.ReadTimeout, 30*time.Second)
	o.WriteTimeout = cmp.Or(o.WriteTimeout, 30*time.Second)
	o.HandshakeTimeout = cmp.Or(o.HandshakeTimeout, 10*time.Second)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, 10*time.Minute)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.IsJobGroup == nil {
		o.IsJobGroup = func(string) bool { return false }
	}
	if o.CheckTopic == nil {
		o.CheckTopic = func(string, broker.TopicConfig) error { return nil }
	}
	if engine := o.Engine; o.DeleteTopic == nil {
		o.DeleteTopic = func(ctx context.Context, t broker.Topic) error { return engine.DeleteTopic(ctx, t.ID) }
	}
	if o.Observe == nil {
		o.Observe = func(string, time.Duration) {}
	}
	if o.TLS != nil {
		o.TLS = o.TLS.Clone()
		o.TLS.NextProtos = nil
	}
}

// This broker is the whole cluster, and has always led every partition.
const (
	nodeID      int32 = 0
	leaderEpoch int32 = 0
)

// Server answers Kafka clients.
type Server struct {
	opts     Options
	handlers map[int16]*handler

	produceMemory, controlMemory budget
	// partMemory is for what the produces of many partitions decode to. It is apart from
	// produceMemory so that a request can wait for it while it holds its frame.
	partMemory budget
	// listMemory is for the large replies to small requests, such as for all topics, until they are sent.
	listMemory budget
	// replyMemory has Options.MaxReplyBytes for the records of fetches.
	replyMemory budget

	coordinator coordinator
	connections connections
	// explainedAt is the second in which a refusal was last logged.
	explainedAt atomic.Int64
	// stopping ends when Shutdown begins, and ctx when it has run out of patience.
	stopping, ctx context.Context
	stop, abandon context.CancelFunc
	running       sync.WaitGroup
}

// Open returns a Server, which Shutdown must end whether or not it has served.
func Open(ctx context.Context, opts Options) (*Server, error) {
	opts.fillDefaults()
	partBytes := opts.MaxInFlightBytes / 8
	s := &Server{
		opts: opts, handlers: handlerTable(),
		produceMemory: newBudget(opts.MaxInFlightBytes - partBytes), partMemory: newBudget(partBytes),
		controlMemory: newBudget(opts.MaxControlBytes), listMemory: newBudget(opts.MaxControlBytes),
		replyMemory: newBudget(opts.MaxReplyBytes),
		connections: connections{limit: opts.MaxConnections, open: map[*conn]struct{}{}},
	}
	s.ctx, s.abandon = context.WithCancel(context.WithoutCancel(ctx))
	s.stopping, s.stop = context.WithCancel(s.ctx)
	s.coordinator.server, s.coordinator.groups = s, map[string]*group{}
	if err := s.coordinator.open(ctx); err != nil {
		return nil, errors.Join(err, s.Shutdown(s.ctx))
	}
	return s, nil
}

// Serve accepts clients until Shutdown, and then returns nil. It closes the listener.
func (s *Server) Serve(listener net.Listener) error {
	defer listener.Close()
	defer context.AfterFunc(s.stopping, func() { _ = listener.Close() })()
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			s.accept(socket)
		case s.stopping.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as a want of descriptors, which passes
			s.opts.Logger.Warn("could not accept a Kafka client", "error", err)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// Shutdown stops reading requests, cuts waits short, and answers the requests
// under way. If ctx ends first, it closes their connections and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.connections.refuseMore()
	s.stop()
	patient := context.AfterFunc(ctx, func() {
		s.abandon()
		s.connections.closeAll()
	})
	s.running.Wait()
	s.coordinator.close()
	inTime := patient()
	if s.abandon(); !inTime {
		return ctx.Err()
	}
	return nil
}
