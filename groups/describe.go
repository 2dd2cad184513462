package groups

import (
	"context"
	"fmt"
	"slices"
	"time"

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

func (g *group) describe() (Description, error) {
	if err := g.refresh(); err != nil {
		return Description{}, err
	}
	now := time.Now()
	g.machine.Advance(now)
	d := Description{Name: g.name, Settings: g.settings.clone()}
	assigned := map[string][]TopicPartition{}
	for _, sub := range g.subscriptions {
		for _, c := range sub.cursors {
			status := g.machine.Status(c)
			assigned[status.Owner] = append(assigned[status.Owner], nameOf(c))
			d.addPartition(c, status)
		}
	}
	for name, lastSeen := range g.machine.Members() {
		d.Members = append(d.Members, Member{Name: name, LastSeen: lastSeen, Partitions: assigned[name]})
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

func gapOf(c *machine.Cursor, r machine.Range) Gap {
	return Gap{Topic: c.Topic, Partition: c.ID.Index, From: r.From, To: r.To}
}

func (d *Description) addPartition(c *machine.Cursor, s machine.Status) {
	d.Lag += s.Lag
	d.Offsets = append(d.Offsets, Offset{Topic: c.Topic, Partition: c.ID.Index, Committed: s.Committed, End: c.Bounds().End, Lag: s.Lag})
	if s.Gap != (machine.Range{}) {
		d.Gaps = append(d.Gaps, gapOf(c, s.Gap))
	}
	if s.Failing != nil {
		h := s.Failing.History
		block := Block{
			Position: Position{Topic: c.Topic, Partition: c.ID.Index, Offset: s.Failing.From},
			Cause:    "event", Since: time.UnixMilli(h.SinceMs), Detail: fmt.Sprintf("attempt %d failed", h.Failures),
		}
		if h.Reason != "" {
			block.Detail += ": " + h.Reason
		}
		d.Blocked = append(d.Blocked, block)
	}
}

func describeLease(l *machine.Lease) Lease {
	lease := Lease{Consumer: l.Consumer, Expires: l.Expires}
	for item := range l.Items() {
		lease.Events++
		if p := nameOf(item.Cursor); !slices.Contains(lease.Partitions, p) {
			lease.Partitions = append(lease.Partitions, p)
		}
	}
	return lease
}
