// Package groups delivers events to consumer groups: a poll leases a batch, and
// an acknowledgement commits it.
//
// What to deliver is decided by a pure state machine (internal/machine). This
// package is the shell around it: one goroutine for each group in use, which
// reads the engine, stores progress and answers polls. It sleeps until a request,
// a commit to one of its topics or a deadline wakes it.
//
// Leases live in memory. Offsets, acknowledged ranges and failure counts are
// durable, so after a restart the same poll continues where the group was.
//
// Where gateways share an engine, a group runs on its owner alone. Elsewhere every
// call fails with broker.CodeNotOwner, and to a group a takeover is a restart.
package groups

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
)

// Options configures a Coordinator.
type Options struct {
	// MaxGroups defaults to 10,000, MaxMembers (of one group) to 1,000, and
	// MaxWaitingPolls (of all groups) to 15,000.
	MaxGroups       int
	MaxMembers      int
	MaxWaitingPolls int
	// Seen tells which of the events' ids a topic already holds within its
	// deduplication window. Without it, Settings.SkipDuplicates is refused.
	Seen func(context.Context, broker.TopicID, []broker.Event) ([]bool, error)
	// Decode, if it is set, is Coordinator.Decoded.
	Decode func(context.Context, string, *broker.Record) (*broker.Record, error)
	Logger *slog.Logger
	// Clock replaces the system's clock in tests.
	Clock clock.Clock
}

// Coordinator runs the groups of one engine. It is safe for concurrent use.
type Coordinator struct {
	engine broker.Engine
	opts   Options

	census   census
	waiting  atomic.Int64 // polls
	settled  settledReceipts
	draining chan struct{}
	drain    func()
	changed  chan struct{}
	unwatch  func()
	loans    sync.Map     // of *Loan, by name
	sweptMs  atomic.Int64 // when a search for abandoned groups last left none

	// ctx bounds the groups' own calls to the engine, and ends at Close.
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	groups map[string]*group
	// tallies holds those of the groups that exist and have been loaded.
	tallies map[string]*tally
}

var errClosed = broker.Errorf(broker.CodeUnavailable, "Weir is shutting down; retry once it is back")

// Open returns a Coordinator. A group is loaded when it is first used.
func Open(ctx context.Context, engine broker.Engine, opts Options) (*Coordinator, error) {
	opts.MaxGroups = cmp.Or(opts.MaxGroups, 10_000)
	opts.MaxMembers = cmp.Or(opts.MaxMembers, 1_000)
	opts.MaxWaitingPolls = cmp.Or(opts.MaxWaitingPolls, 15_000)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	c := &Coordinator{
		engine: engine, opts: opts, groups: map[string]*group{}, tallies: map[string]*tally{},
		draining: make(chan struct{}), changed: make(chan struct{}, 1),
		census: census{attempts: map[string]bool{}},
	}
	c.unwatch = engine.WatchLocations(c.changed)
	c.drain = sync.OnceFunc(func() { close(c.draining) })
	c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return c, nil
}

// Names lists the groups, sorted.
func (c *Coordinator) Names(ctx context.Context) ([]string, error) {
	states, err := c.engine.State(ctx, settingsPrefix)
	names := make([]string, len(states))
	for i, s := range states {
		names[i] = nameIn(s.Key)
	}
	slices.Sort(names)
	return names, err
}

// Stored returns the settings of every group as they were given, without loading any.
func (c *Coordinator) Stored(ctx context.Context) (map[string]Settings, error) {
	states, err := c.engine.State(ctx, settingsPrefix)
	stored := make(map[string]Settings, len(states))
	for _, s := range states {
		r, err := decodeRecord(s)
		if err != nil {
			return nil, err
		}
		stored[nameIn(s.Key)] = r.settings
	}
	return stored, err
}

// isHere reports whether a group is this gateway's to run.
func (c *Coordinator) isHere(ctx context.Context, name string) bool {
	gateway, err := c.engine.Locate(ctx, broker.GroupName(name))
	return err == nil && gateway.IsSelf()
}

// Pushing returns the settings of this gateway's groups that push, without loading any.
func (c *Coordinator) Pushing(ctx context.Context) (map[string]Settings, error) {
	stored, err := c.Stored(ctx)
	pushing := map[string]Settings{}
	for name, settings := range stored {
		if settings.Push.URL != "" && c.isHere(ctx, name) {
			pushing[name] = settings.resolved(name)
		}
	}
	return pushing, err
}

// SettingsChanged signals to one receiver that what Pushing returns has changed.
func (c *Coordinator) SettingsChanged() <-chan struct{} { return c.changed }

// Drain answers the polls that are waiting, and keeps later ones from waiting.
func (c *Coordinator) Drain() { c.drain() }

// Close stops every group, once its commits under way have ended.
func (c *Coordinator) Close() {
	c.Drain()
	c.unwatch()
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
}

// with runs do on the goroutine of the named group, which need not exist.
func (c *Coordinator) with(ctx context.Context, name string, do func(*group) error) error {
	if err := broker.CheckName("group", name); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	result := make(chan error, 1)
	call := func(g *group) {
		err := g.load()
		if err == nil {
			err = do(g)
		}
		result <- err
	}
	for {
		g, started, err := c.group(name)
		if err != nil {
			return err
		}
		givenUp := ctx.Done()
		if started { // its goroutine would wait for ever for a first call
			givenUp = nil
		}
		select {
		case g.inbox <- call:
			return <-result
		case <-g.stopped: // its successor takes the call
		case <-givenUp:
			return ctx.Err()
		}
	}
}

// withExisting is with for a group that must exist.
func (c *Coordinator) withExisting(ctx context.Context, name string, do func(*group) error) error {
	return c.with(ctx, name, func(g *group) error {
		if !g.exists {
			return broker.Errorf(CodeGroupNotFound, "group %q does not exist; its first poll creates it", name)
		}
		return do(g)
	})
}

func (c *Coordinator) group(name string) (g *group, started bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return nil, false, errClosed
	}
	g = c.groups[name]
	if started = g == nil; started {
		g = newGroup(c, name)
		c.groups[name] = g
		c.running.Go(func() {
			g.run()
			c.mu.Lock()
			delete(c.groups, name)
			c.mu.Unlock()
			close(g.stopped)
		})
	}
	return g, started, nil
}
