package machine

import (
	"iter"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
)

// Obstacle is why a poll got nothing.
type Obstacle uint8

// The obstacles.
const (
	CaughtUp Obstacle = iota
	Leased
	BackingOff
)

// Obstacle explains an empty selection.
func (g *Group) Obstacle(w Want) Obstacle {
	m := g.member(w.Consumer)
	othersWork := func(c *Cursor) bool { return !g.mayRead(m, c) && (c.lane != nil || c.unread(w.Isolation) > 0) }
	switch {
	case g.leases.Len() > 0 || slices.ContainsFunc(g.cursors, othersWork):
		return Leased
	case len(g.delayed) > 0:
		return BackingOff
	default:
		return CaughtUp
	}
}

// Status describes a group's place in a partition.
type Status struct {
	Progress
	// Lag counts the offsets that are not finished.
	Lag   int64
	Owner string
	// OwnerSilentSince is set while the owner has neither a lease nor a poll.
	OwnerSilentSince time.Time
	// Failing is the first event that has failed and is not finished, if any.
	Failing *Run
	// Saturated says that the look-ahead is keeping later events from being read.
	Saturated bool
}

// Status describes a cursor.
func (g *Group) Status(c *Cursor) Status {
	s := Status{Progress: c.Progress()}
	s.Lag = max(0, c.bounds.End-s.Committed)
	for i, run := range s.Runs {
		if run.History == nil {
			s.Lag -= run.To - run.From
		} else if s.Failing == nil {
			s.Failing = &s.Runs[i]
		}
	}
	if c.owner != nil {
		if s.Owner = c.owner.name; c.owner.idle() {
			s.OwnerSilentSince = c.owner.lastSeen
		}
	}
	s.Saturated = g.Config.Order != ByPartition && len(c.slots) >= g.lookAhead() && c.unread(broker.ReadUncommitted) > 0
	return s
}

// Members iterates over the named members, and when each was last heard from.
func (g *Group) Members() iter.Seq2[string, time.Time] {
	return func(yield func(string, time.Time) bool) {
		for _, m := range g.members {
			if m.name != "" && !yield(m.name, m.lastSeen) {
				return
			}
		}
	}
}
