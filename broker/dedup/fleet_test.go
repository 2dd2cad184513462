package dedup

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/testredis"
)

// fleet is gateways that share a local log as they would a cluster.
type fleet struct {
	members []*member
	turns   atomic.Uint32

	// fence is held for reading by each commit, so that a term ends between commits.
	fence sync.RWMutex
	live  sync.Map // of the terms that have not ended
	terms atomic.Int64
	// bug, if it is set, makes the log mislead the gateways.
	bug plantedBug
}

func startFleet(t *testing.T, args ...string) *gateway {
	server := testredis.Start(t, args...)
	return (&gateway{t: t, opts: Options{RedisURL: server.URL()}, dir: t.TempDir(), redis: server, fleet: new(fleet)}).start()
}

func (g *gateway) openFleet() {
	g.fleet.live.Clear()
	g.fleet.members = []*member{g.newMember(), g.newMember(), g.newMember()}
	g.Engine = g.fleet.members[0].ids
}

func (g *gateway) next() *Engine {
	if g.fleet == nil {
		return g.Engine
	}
	return g.fleet.members[int(g.fleet.turns.Add(1))%len(g.fleet.members)].ids
}

func (g *gateway) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	return g.next().Commit(ctx, c)
}

func (g *gateway) Contains(ctx context.Context, topic broker.TopicID, events []broker.Event) ([]bool, error) {
	return g.next().Contains(ctx, topic, events)
}

func (g *gateway) Close() error {
	if g.fleet == nil {
		return g.Engine.Close()
	}
	for _, m := range g.fleet.members {
		_ = m.ids.Close() // it may be closed already
	}
	return g.log.Close()
}

// member is one gateway of a fleet, and its view of the log. Each of its calls to
// the log and to Redis is two steps, the request and the reply, which a test can disturb.
type member struct {
	broker.Engine
	fleet *fleet
	ids   *Engine
	term  atomic.Value
	// disturb may hold a step up, or return an error to lose it.
	disturb atomic.Pointer[func(step string) error]
}

func (g *gateway) newMember() *member {
	g.t.Helper()
	m := &member{Engine: g.log, fleet: g.fleet}
	m.beginTerm()
	var err error
	if m.ids, err = New(g.t.Context(), m, g.opts); err != nil {
		g.t.Fatal(err)
	}
	m.ids.strategy.(*shared).redis.AddHook(m)
	return m
}

func (m *member) beginTerm() {
	term := broker.Term(fmt.Sprint("term.", m.fleet.terms.Add(1)))
	m.fleet.live.Store(term, true)
	m.term.Store(term)
}

// fenceOff ends the member's term. It gets a new one, as a gateway that wakes up does.
func (m *member) fenceOff() {
	m.fleet.fence.Lock()
	defer m.fleet.fence.Unlock()
	m.fleet.live.Delete(m.term.Load())
	m.beginTerm()
}

// pin is an owner that is also bound to a term.
type pin struct {
	broker.Owner
	term broker.Term
}

func (m *member) Term(_ context.Context, owner broker.Owner, _ broker.TxnID) (broker.Term, broker.Owner, error) {
	term := m.term.Load().(broker.Term)
	return term, pin{owner, term}, nil
}

func (m *member) Ended(_ context.Context, term broker.Term) (bool, error) {
	_, live := m.fleet.live.Load(term)
	return !live || m.fleet.bug == liveTermsSeemEnded, nil
}

func (m *member) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	p, pinned := c.Owner.(pin)
	if c.Owner = p.Owner; !pinned {
		p.term = m.term.Load().(broker.Term)
	}
	name := "commit"
	if len(c.State) > 0 {
		name += fmt.Sprintf(" of %.*s", len(eraKey), c.State[0].Key)
	}
	placements, err := call(m, name, func() ([]broker.Placement, error) {
		m.fleet.fence.RLock()
		defer m.fleet.fence.RUnlock()
		if _, live := m.fleet.live.Load(p.term); !live {
			return nil, broker.Errorf(broker.CodeFenced, "%s has ended", p.term)
		}
		return m.Engine.Commit(ctx, c)
	})
	if err == errLost || broker.CodeOf(err) == broker.CodeOutcomeUnknown { //nolint:errorlint // call does not wrap it
		m.fenceOff()
		return nil, broker.Errorf(broker.CodeOutcomeUnknown, "%w", err)
	}
	return placements, err
}

func (m *member) State(ctx context.Context, prefix string) ([]broker.State, error) {
	if m.fleet.bug == enrolmentsUnseen && prefix == enrolmentPrefix {
		return nil, nil
	}
	return call(m, "state "+prefix, func() ([]broker.State, error) { return m.Engine.State(ctx, prefix) })
}

func (m *member) Bounds(ctx context.Context, id broker.TopicID) ([]broker.Bounds, error) {
	return call(m, "bounds", func() ([]broker.Bounds, error) { return m.Engine.Bounds(ctx, id) })
}

func (m *member) Close() error { return nil }

var errLost = broker.Errorf(broker.CodeUnavailable, "a message was lost")

func call[T any](m *member, name string, do func() (T, error)) (none T, err error) {
	disturb := m.disturb.Load()
	if disturb == nil {
		return do()
	}
	if err := (*disturb)("before " + name); err != nil {
		return none, err
	}
	result, err := do()
	if err := (*disturb)("after " + name); err != nil {
		return none, err
	}
	return result, err
}

func (m *member) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		name := cmd.Name()
		if args := cmd.Args(); name == "evalsha" || name == "eval" {
			name = args[3+args[2].(int)].(string) // the operation
		}
		m.fleet.bug.alter(name, cmd)
		defer m.fleet.bug.alter(name, cmd)
		_, err := call(m, "Redis "+name, func() (any, error) { return nil, next(ctx, cmd) })
		return err
	}
}

func (*member) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*member) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
