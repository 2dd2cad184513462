package machine

import (
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
)

// Want is what a poll asks for. Its consumer must have arrived.
type Want struct {
	Consumer      string
	Max, MaxBytes int
	Isolation     broker.Isolation
	// Rivals is how many other consumers are waiting, or about to be.
	Rivals int
}

// Selection is the events that a poll would get now. It must be granted, if at
// all, before any other.
type Selection struct {
	Bytes int
	// Full reports that a limit, not a lack of events, ended the selection.
	Full bool

	slots   []*slot
	lanes   []*lane
	share   int // of lanes
	retries bool
}

// Item is an event in a selection or a lease.
type Item struct {
	Place
	Attempt int
}

func (s *slot) item() Item {
	item := Item{Place: Place{s.cursor, s.offset}, Attempt: 1}
	if s.history != nil {
		item.Attempt += s.history.Failures
	}
	return item
}

// Len is the number of events selected.
func (s *Selection) Len() int { return len(s.slots) }

// Item returns the i-th event, in the order of delivery.
func (s *Selection) Item(i int) Item { return s.slots[i].item() }

// Intact reports whether every selected event is still to be delivered.
func (s *Selection) Intact() bool {
	return !slices.ContainsFunc(s.slots, func(slot *slot) bool { return slot.lane == nil })
}

// Select picks a poll's fair share of the lanes that are ready, longest waiting
// first, and from each the events that fit.
func (g *Group) Select(w Want) *Selection {
	m := g.member(w.Consumer)
	if w.Isolation == broker.ReadCommitted {
		g.rewindTentative()
	}
	s := &Selection{share: g.share(w, m)}
	limit := w.Max
	for e := g.ready.Front(); e != nil && !s.Full && len(s.lanes) < s.share; e = e.Next() {
		l := e.Value.(*lane)
		if !g.mayRead(m, l.slots[0].cursor) {
			continue
		}
		had := len(s.slots)
		limit = s.takeFrom(l, w, limit, g.now)
		if len(s.slots) > had {
			s.lanes = append(s.lanes, l)
		}
	}
	return s
}

// takeFrom adds the front of a lane, and returns the batch's limit after it.
func (s *Selection) takeFrom(l *lane, w Want, limit int, now time.Time) int {
	s.slots = slices.Grow(s.slots, min(len(l.slots), limit-len(s.slots)))
	for _, slot := range l.slots {
		h := slot.history
		if slot.tentative && w.Isolation == broker.ReadCommitted || h != nil && h.due().After(now) {
			break
		}
		if h != nil && h.Limit > 0 {
			limit = min(limit, h.Limit)
		}
		if s.Full = len(s.slots) >= limit || len(s.slots) > 0 && s.Bytes+slot.size > w.MaxBytes; s.Full {
			break
		}
		s.slots, s.Bytes, s.retries = append(s.slots, slot), s.Bytes+slot.size, s.retries || h != nil
	}
	s.Full = s.Full || len(s.slots) >= limit || s.Bytes >= w.MaxBytes
	return limit
}

// rewindTentative has events that were read for a read_uncommitted poll read again.
func (g *Group) rewindTentative() {
	for _, c := range g.cursors {
		if c.tentative && c.leased == 0 {
			c.tentative = false
			g.rewind(c)
		}
	}
}

func (g *Group) mayRead(m *member, c *Cursor) bool {
	return g.Config.Order != ByPartition || c.owner == m || c.Redrive
}

func (g *Group) deferred(c *Cursor) bool { return c.Trouble != nil && c.Trouble.RetryAt.After(g.now) }

// share is how many lanes a poll may take: those with work in them, divided
// among the consumers that are working or waiting.
func (g *Group) share(w Want, m *member) int {
	lanes, workers := g.lanes, g.leases.Len()+1+w.Rivals
	switch g.Config.Order {
	case ByPartition:
		if m.name != "" {
			return len(g.cursors) // the assignment is its share
		}
		lanes, workers = 0, m.leases+1+w.Rivals
		for _, c := range g.cursors {
			if g.mayRead(m, c) && (c.lane != nil || c.unread(w.Isolation) > 0) {
				lanes++
			}
		}
	case Unordered:
		for _, c := range g.cursors {
			lanes += int(min(c.unread(w.Isolation), 1<<30))
		}
	case ByKey:
	}
	return max(1, (lanes+workers-1)/workers)
}

// Read asks for up to Max events of a partition, from an offset on.
type Read struct {
	Cursor *Cursor
	From   int64
	Max    int
	place  int // of the cursor, in turn
}

// Reads plans the reads that could improve on a selection, taking partitions in
// turn. It asks for at least the given number of events, for when a filter is
// discarding most of them. Call Admit or Defer with each result.
//
// With eager, it also reads when the selection is full of retries. Otherwise a
// consumer that keeps failing on one event would never be offered the others.
func (g *Group) Reads(w Want, s *Selection, atLeast int, eager bool) []Read {
	need, newLanes := w.Max-len(s.slots), s.share-len(s.lanes)
	switch {
	case eager && s.retries:
		need, newLanes = w.Max, s.share
	case s.Full:
		return nil
	}
	switch g.Config.Order {
	case ByKey: // keys can be shared out only once they have been seen
		if len(s.slots) > 0 && !s.retries && g.slots > g.Config.LookAhead/2 {
			return nil
		}
		atLeast = max(atLeast, g.Config.LookAhead/2)
	case Unordered:
		need = min(need, newLanes)
	case ByPartition:
	}
	if need <= 0 {
		return nil
	}

	var reads []Read
	m, need := g.member(w.Consumer), max(need, atLeast)
	for i := 0; i < len(g.cursors) && need > 0; i++ {
		at := (g.turn + i) % len(g.cursors)
		c := g.cursors[at]
		n := int(min(c.unread(w.Isolation), int64(need), int64(g.lookAhead()-len(c.slots))))
		if n <= 0 || !g.mayRead(m, c) || g.deferred(c) {
			continue
		}
		if g.Config.Order == ByPartition {
			if c.lane == nil && newLanes > 0 {
				newLanes--
			} else if s.Full || !s.drains(c.lane) {
				continue
			}
		}
		reads, need = append(reads, Read{c, c.scanned, n, at}), need-n
	}
	return reads
}

// drains reports whether the selection holds the whole of a lane.
func (s *Selection) drains(l *lane) bool {
	return l != nil && l.inReady != nil && slices.Contains(s.lanes, l) && slices.Contains(s.slots, l.slots[len(l.slots)-1])
}

// lookAhead is the most slots that one partition may have. Where a group has
// many partitions that can all fill up, they share a budget.
func (g *Group) lookAhead() int {
	const fullPartitions, least = 20, 256
	if g.Config.Order == ByPartition || len(g.cursors) <= fullPartitions {
		return g.Config.LookAhead
	}
	return min(g.Config.LookAhead, max(least, g.Config.LookAhead*fullPartitions/len(g.cursors)))
}

// HasWork reports whether any poll could get an event without time passing.
func (g *Group) HasWork() bool {
	return g.ready.Len() > 0 || slices.ContainsFunc(g.cursors, func(c *Cursor) bool {
		return c.lane == nil && c.unread(broker.ReadUncommitted) > 0 && len(c.slots) < g.lookAhead()
	})
}
