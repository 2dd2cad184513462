package kafkawire

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/api/kafkawire/internal/classic"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

const (
	// maxGroupBytes bounds what the members of one group say of themselves.
	maxGroupBytes = 8 << 20
	// pendingCheck is how often a group with no members looks whether its transactions have ended.
	pendingCheck = 50 * time.Millisecond
	// membersSuffix ends the key under which a group's last generation is stored.
	membersSuffix = "/members"
)

// coordinator holds the groups that Kafka clients are using: those with members,
// with offsets pending in a transaction, or with a request under way.
type coordinator struct {
	server *Server
	// bytes is the memory of all members, which Options.MaxControlBytes bounds.
	bytes atomic.Int64

	mu     sync.Mutex
	groups map[string]*group
	closed bool
	timers sync.WaitGroup
}

// group is the shell around a classic.Group. It borrows the group of the same
// name from package groups for as long as it is in the coordinator.
type group struct {
	*coordinator
	name  string
	users int // guarded by coordinator.mu

	lending sync.Mutex
	loan    *groups.Loan

	// changing is held to change the membership and store it. A commit holds it shared,
	// so that a partition's next owner reads every offset that its last one was let commit.
	changing sync.RWMutex
	waiting  map[classic.Ticket]chan<- classic.Answer
	ticket   classic.Ticket
	counted  int // towards coordinator.bytes
	timer    *time.Timer

	// state guards machine. It is never held across a wait, so heartbeats do not queue behind the disk.
	state   sync.Mutex
	machine *classic.Group
}

// open brings back the groups that were in use, so that a restart costs them no rebalance.
func (c *coordinator) open(ctx context.Context) error {
	opts := &c.server.opts
	states, err := opts.Engine.State(ctx, groups.KafkaPrefix)
	if err != nil {
		return err
	}
	saved := map[string]classic.Snapshot{}
	for _, s := range states {
		if name, ok := strings.CutSuffix(s.Key[len(groups.KafkaPrefix):], membersSuffix); ok {
			var snapshot classic.Snapshot
			if err := json.Unmarshal(s.Value, &snapshot); err != nil {
				return fmt.Errorf("read the members of group %q: %w", name, err)
			}
			saved[name] = snapshot
		}
	}
	names, err := opts.Groups.Names(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, known := saved[name]; !known && len(opts.Raw.PendingOffsets(name)) > 0 {
			saved[name] = classic.Snapshot{}
		}
	}
	for name, snapshot := range saved {
		g := c.acquire(name)
		if _, err := g.borrow(ctx); err != nil {
			opts.Logger.Warn("a group's Kafka clients will have to join again", "group", name, "error", err)
		} else {
			g.change(func(m *classic.Group, now time.Time) { *m = *classic.New(c.limits(), snapshot, now) })
		}
		g.release()
	}
	return nil
}

func (c *coordinator) limits() classic.Limits {
	return classic.Limits{Members: c.server.opts.MaxMembers, Bytes: maxGroupBytes}
}

// close stops time for the groups. Their loans are not returned, since their members will be back.
func (c *coordinator) close() {
	c.mu.Lock()
	c.closed = true
	for _, g := range c.groups {
		g.timer.Stop()
	}
	c.mu.Unlock()
	c.timers.Wait()
}

// acquire returns the group of a name, empty if none is in use. It must be released.
func (c *coordinator) acquire(name string) *group {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[name]
	if g == nil {
		g = &group{
			coordinator: c, name: name, waiting: map[classic.Ticket]chan<- classic.Answer{},
			machine: classic.New(c.limits(), classic.Snapshot{}, time.Time{}),
		}
		g.timer = time.AfterFunc(time.Hour, g.tick)
		c.groups[name] = g
	}
	g.users++
	return g
}

func (g *group) release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.users--; g.users > 0 {
		return
	}
	var vacant bool
	switch g.look(func(m *classic.Group) { vacant = m.Vacant() }); {
	case !vacant:
	case g.loan != nil && len(g.server.opts.Raw.PendingOffsets(g.name)) > 0:
		g.timer.Reset(pendingCheck)
	default:
		g.timer.Stop()
		delete(g.groups, g.name)
		if g.loan != nil {
			g.loan.Return()
		}
	}
}

func (g *group) tick() {
	g.mu.Lock()
	live := !g.closed && g.groups[g.name] == g
	if live {
		g.users++
		g.timers.Add(1)
	}
	g.mu.Unlock()
	if live {
		defer g.timers.Done()
		defer g.release()
		g.change((*classic.Group).Advance)
	}
}

// borrow closes the group to consumers over HTTP, unless they are using it.
func (g *group) borrow(ctx context.Context) (_ *groups.Loan, err error) {
	g.lending.Lock()
	defer g.lending.Unlock()
	if g.loan == nil {
		g.loan, err = g.server.opts.Groups.Lend(ctx, g.name, g.members)
	}
	return g.loan, err
}

// look runs a step of the machine that leaves nothing to Take.
func (g *group) look(step func(*classic.Group)) {
	g.state.Lock()
	defer g.state.Unlock()
	step(g.machine)
}

func (g *group) snapshot() (s classic.Snapshot) {
	g.look(func(m *classic.Group) { s = m.Snapshot() })
	return s
}

// change runs any step of the machine, stores what it says to, and gives its answers.
func (g *group) change(step func(*classic.Group, time.Time)) {
	g.changing.Lock()
	defer g.changing.Unlock()
	var save *classic.Snapshot
	var answers []classic.Answer
	g.look(func(m *classic.Group) {
		step(m, time.Now())
		save, answers = m.Take()
		bytes := m.Bytes()
		g.bytes.Add(int64(bytes - g.counted))
		g.counted = bytes
		if next := m.NextDeadline(); !next.IsZero() {
			g.timer.Reset(time.Until(next))
		}
	})
	if save != nil {
		if err := g.save(save); err != nil {
			g.server.opts.Logger.Warn("could not store a group's members; after a restart they will have to join again", "group", g.name, "error", err)
		}
	}
	for _, a := range answers {
		g.waiting[a.Ticket] <- a
		delete(g.waiting, a.Ticket)
	}
}

func (g *group) save(s *classic.Snapshot) (err error) {
	state := broker.State{Key: groups.KafkaPrefix + g.name + membersSuffix}
	if len(s.Members) > 0 {
		if state.Value, err = json.Marshal(s); err != nil {
			return err
		}
	}
	ctx, opts := g.server.ctx, &g.server.opts
	_, err = opts.Engine.Commit(ctx, broker.Commit{State: []broker.State{state}})
	if err != nil || len(s.Members) > 0 || len(opts.Raw.PendingOffsets(g.name)) > 0 {
		return err
	}
	loan, err := g.borrow(ctx)
	if err != nil {
		return err
	}
	return loan.Vacate(ctx)
}

// await puts a join or a sync to the machine, and waits for its answer or the end of ctx.
func (g *group) await(ctx context.Context, step func(*classic.Group, classic.Ticket, time.Time)) classic.Answer {
	answered := make(chan classic.Answer, 1)
	var ticket classic.Ticket
	g.change(func(m *classic.Group, now time.Time) {
		g.ticket++
		ticket, g.waiting[g.ticket] = g.ticket, answered
		step(m, ticket, now)
	})
	select {
	case a := <-answered:
		return a
	case <-ctx.Done():
	}
	g.change(func(m *classic.Group, now time.Time) {
		if _, waits := g.waiting[ticket]; waits {
			delete(g.waiting, ticket)
			m.Abandon(ticket, now)
			answered <- classic.Answer{Err: ctx.Err()}
		}
	})
	return <-answered
}

// snapshotOf describes a group, which is empty if it is not in use.
func (c *coordinator) snapshotOf(name string) classic.Snapshot {
	g := c.acquire(name)
	defer g.release()
	return g.snapshot()
}

// inUse returns the groups that have members.
func (c *coordinator) inUse() map[string]classic.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make(map[string]classic.Snapshot, len(c.groups))
	for name, g := range c.groups {
		if s := g.snapshot(); len(s.Members) > 0 {
			all[name] = s
		}
	}
	return all
}

// members describes them to package groups.
func (g *group) members() []groups.Member {
	s := g.snapshot()
	members := make([]groups.Member, len(s.Members))
	for i, m := range s.Members {
		members[i] = groups.Member{Name: m.MemberID, LastSeen: m.LastSeen, Partitions: assignedPartitions(s.ProtocolType, m.Assignment)}
	}
	return members
}
