package groups

import (
	"context"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// Describe returns a group's settings and present state.
func (c *Coordinator) Describe(ctx context.Context, name string) (d Description, err error) {
	err = c.withExisting(ctx, name, func(g *group) error {
		d, err = g.describe()
		return err
	})
	return d, err
}

// Settings returns a group's settings, whose Topics the caller must not modify.
// It does not wait for a group that is in use, so it may precede every request.
func (c *Coordinator) Settings(ctx context.Context, name string) (s Settings, err error) {
	c.mu.Lock()
	g := c.groups[name]
	c.mu.Unlock()
	if g != nil {
		if shown := g.shown.Load(); shown != nil {
			return *shown, nil
		}
	}
	err = c.withExisting(ctx, name, func(g *group) error {
		s = g.settings.resolved(g.name)
		return nil
	})
	return s, err
}

// Polled reports, without loading a group, whether it has leases or waiting polls.
func (c *Coordinator) Polled(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tallies[name]
	return t != nil && t.leases.Load()+t.waiting.Load() > 0
}

func (g *group) describe() (Description, error) {
	g.catchUp()
	if err := g.refresh(); err != nil {
		return Description{}, err
	}
	now := g.opts.Clock.Now()
	g.machine.Advance(now)
	d := Description{Name: g.name, Settings: g.settings.resolved(g.name), Incarnation: g.salt, Kafka: g.kafka}
	assigned := map[string][]TopicPartition{}
	for c := range g.partitions {
		s := g.machine.Status(c)
		assigned[s.Owner] = append(assigned[s.Owner], nameOf(c))
		s.Lag = g.refineLag(g.ctx, s.Lag, c.ID, s.Progress, c.Bounds())
		d.Lag += s.Lag
		d.Offsets = append(d.Offsets, Offset{Topic: c.Topic, TopicID: c.ID.Topic, Partition: c.ID.Index, Committed: s.Committed, End: c.Bounds().End, Lag: s.Lag})
		if s.Gap != (broker.Range{}) && !g.kafka {
			d.Gaps = append(d.Gaps, gapOf(c, s.Gap))
		}
		d.Blocked = append(d.Blocked, g.blocks(c, s, now)...)
	}
	for _, c := range g.machine.Cursors() {
		if c.Redrive {
			s := g.machine.Status(c)
			d.Redriving += g.refineLag(g.ctx, s.Lag, c.ID, s.Progress, c.Bounds())
			d.Blocked = append(d.Blocked, g.blocks(c, s, now)...)
		}
	}
	for name, lastSeen := range g.machine.Members() {
		d.Members = append(d.Members, Member{Name: name, LastSeen: lastSeen, Partitions: assigned[name]})
	}
	if l := g.loan(); l != nil {
		d.Members = l.members()
	}
	for l := range g.machine.Leases() {
		if l.Expires.After(now) {
			d.Leases = append(d.Leases, describeLease(l))
		}
	}
	return d, nil
}

func nameOf(c *machine.Cursor) TopicPartition {
	return TopicPartition{Topic: c.Topic, Partition: c.ID.Index}
}

func gapOf(c *machine.Cursor, r broker.Range) Gap {
	return Gap{Topic: c.Topic, Partition: c.ID.Index, From: r.From, To: r.To}
}

func describeLease(l *machine.Lease) Lease {
	lease := Lease{Consumer: l.Consumer, Expires: l.Expires}
	for item := range l.Delivered() {
		lease.Events++
		if p := nameOf(item.Cursor); !slices.Contains(lease.Partitions, p) {
			lease.Partitions = append(lease.Partitions, p)
		}
	}
	return lease
}
