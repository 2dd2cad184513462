package groups

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// subscription ties the name of a topic that the group reads to the topic that
// now has that name, if any does.
type subscription struct {
	name    string
	redrive bool
	id      broker.TopicID
	cursors []*machine.Cursor
	unwatch func()
}

// subscribe watches the topics that the group does not watch yet.
func (g *group) subscribe() {
	add := func(name string, redrive bool) {
		if !slices.ContainsFunc(g.subscriptions, func(s *subscription) bool { return s.name == name }) {
			g.subscriptions = append(g.subscriptions, &subscription{name: name, redrive: redrive, unwatch: g.engine.Watch(name, g.wake)})
		}
	}
	for _, name := range g.settings.Topics {
		add(name, false)
	}
	for _, r := range g.redrives {
		add(r.Topic, true)
	}
	g.stale = true
}

func (g *group) unsubscribe() {
	for _, s := range g.subscriptions {
		s.unwatch()
	}
	g.subscriptions = nil
}

// refresh tells the machine which partitions there are and what they hold.
func (g *group) refresh() error {
	select {
	case <-g.wake: // whatever it announced is about to be seen
	default:
	}
	var stored *storedProgress
	for _, s := range g.subscriptions {
		topic, bounds, err := g.lookUp(s.name)
		if err != nil {
			return err
		}
		if topic.ID != s.id {
			g.machine.Remove(func(c *machine.Cursor) bool { return c.ID.Topic == s.id })
			s.id, s.cursors = topic.ID, nil
		}
		for i, b := range bounds {
			if i == len(s.cursors) {
				if stored == nil {
					if stored, err = g.readProgress(); err != nil {
						return err
					}
				}
				id := broker.Partition{Topic: s.id, Index: int32(i)}
				progress, err := stored.of(id, g.opts.Clock.Now())
				if err != nil {
					return fmt.Errorf("group %q, topic %q, partition %d: %w", g.name, s.name, i, err)
				}
				lost, err := g.engine.Lost(g.ctx, id, broker.Range{From: progress.Committed, To: b.End})
				if err != nil && broker.CodeOf(err) != broker.CodeTopicNotFound { // the next refresh sees a deletion
					return err
				}
				s.cursors = append(s.cursors, g.machine.Add(machine.Source{ID: id, Topic: s.name, Redrive: s.redrive}, progress))
				s.cursors[i].SetLost(lost)
			}
			g.setBounds(s.cursors[i], b)
		}
	}
	if g.stale = false; stored != nil {
		g.forgetDeletedTopics(stored)
	}
	return nil
}

// forgetDeletedTopics removes the progress that an engine, which removes only
// offsets with a topic, has left behind. If that fails, the next load tries again.
func (g *group) forgetDeletedTopics(stored *storedProgress) {
	var commit broker.Commit
	for suffix := range stored.details {
		if !slices.ContainsFunc(g.subscriptions, func(s *subscription) bool { return strings.HasPrefix(suffix, s.id.String()) }) {
			commit.State = append(commit.State, broker.State{Key: g.progressKeys() + suffix})
		}
	}
	if len(commit.State) > 0 {
		_ = g.commit(commit)
	}
}

func (g *group) setBounds(c *machine.Cursor, b broker.Bounds) {
	if c.Redrive {
		b = g.redriveBounds(c, b)
	}
	g.machine.SetBounds(c, b)
}

// partitions iterates over the cursors of the group's own topics, in order.
func (g *group) partitions(yield func(*machine.Cursor) bool) {
	for _, s := range g.subscriptions[:len(g.settings.Topics)] {
		for _, c := range s.cursors {
			if !yield(c) {
				return
			}
		}
	}
}

func (g *group) lookUp(name string) (broker.Topic, []broker.Bounds, error) {
	return g.boundsOf(g.ctx, name)
}

// boundsOf returns a topic and its bounds, or zero values if there is none.
func (c *Coordinator) boundsOf(ctx context.Context, name string) (broker.Topic, []broker.Bounds, error) {
	topic, err := c.engine.Topic(ctx, name)
	var bounds []broker.Bounds
	if err == nil {
		bounds, err = c.engine.Bounds(ctx, topic.ID)
	}
	if broker.CodeOf(err) == broker.CodeTopicNotFound {
		return broker.Topic{}, nil, nil
	}
	return topic, bounds, err
}

// cursorAt returns the cursor of a partition, or nil.
func (g *group) cursorAt(topic string, partition int32) *machine.Cursor {
	i := slices.Index(g.settings.Topics, topic)
	if i < 0 || partition < 0 || int(partition) >= len(g.subscriptions[i].cursors) {
		return nil
	}
	return g.subscriptions[i].cursors[partition]
}

// offsetAt resolves a point in one partition.
func (g *group) offsetAt(p broker.Partition, bounds broker.Bounds, at Point) (int64, error) {
	switch {
	case at.Latest: // not past an open transaction, whose events are yet to appear
		return bounds.Stable, nil
	case at.Time.IsZero():
		return bounds.Start, nil
	default:
		return g.engine.OffsetAt(g.ctx, p, at.Time)
	}
}
