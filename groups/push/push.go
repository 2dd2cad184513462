// Package push delivers the events of groups that have a push URL, one request
// for each event.
//
// It is an ordinary consumer whose every lease holds one event. Order, backoff,
// attempts and dead letters are therefore the group's own, a slow or failing
// event holds up only what the group's order puts behind it, and an event's
// outcome is durable before its successor is sent. A crash repeats only the
// requests that were in flight.
//
// A URL may hold credentials, so no error, reason or log line has more of it
// than the host, nor any of a reply's body.
package push

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/netguard"
)

// DefaultTimeout is that of Options.Timeout.
const DefaultTimeout = 30 * time.Second

const (
	defaultConcurrency = 16
	maxConcurrency     = 1_000
	defaultGrace       = 5 * time.Second
	// maxReplyBytes of a reply are read and dropped, so that its connection can be reused.
	maxReplyBytes = 64 << 10
)

// Options configures a Service. A zero field selects its default.
type Options struct {
	// Allow lists the addresses that may be pushed to although they are not public.
	Allow []netip.Prefix
	// Timeout bounds one request.
	Timeout time.Duration
	// Grace is how long the requests in flight may take to finish, at Close or
	// when their group stops pushing. It defaults to 5s.
	Grace  time.Duration
	Logger *slog.Logger
}

// Service runs a pusher for each group that has a push URL.
type Service struct {
	groups *groups.Coordinator
	opts   Options
	rule   netguard.Rule
	client *netguard.Client

	lookups chan lookup
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start pushes until Close, following the groups' settings as they change. It
// must be the only receiver from the coordinator's SettingsChanged.
func Start(coordinator *groups.Coordinator, opts Options) *Service {
	opts.Timeout = min(cmp.Or(opts.Timeout, DefaultTimeout), groups.MaxLease-leaseMargin)
	opts.Grace = cmp.Or(opts.Grace, defaultGrace)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	rule := netguard.Rule{Allow: opts.Allow}
	ctx, stop := context.WithCancel(context.Background())
	s := &Service{
		groups: coordinator, opts: opts, rule: rule, client: netguard.NewClient(rule, maxReplyBytes),
		lookups: make(chan lookup), stop: stop,
	}
	s.running.Go(func() { s.supervise(ctx) })
	return s
}

// Close sends no more requests, and waits up to the grace for those in flight.
// The events of any that it then cuts off are released at no cost in attempts.
// It must precede the coordinator's Close.
func (s *Service) Close() {
	s.stop()
	s.running.Wait()
	s.client.Close()
}
