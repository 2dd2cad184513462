package machine

import (
	"slices"

	"github.com/eventweir/weir/broker"
)

// Want is what a poll asks for. Its consumer must have arrived.
type Want struct {
	Consumer           string
	Max                int
	MinBytes, MaxBytes int
	Isolation          broker.Isolation
	// MaxEach, if set, bounds the events from one lane.
	MaxEach int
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
		if !g.mayRead(m, l.key.cursor) {
			continue
		}
		had := len(s.slots)
		limit = g.take(s, l, w, limit)
		if len(s.slots) > had {
			s.lanes = append(s.lanes, l)
		}
	}
	return s
}

// take adds the front of a lane to a selection, and returns the batch's limit after it.
func (g *Group) take(s *Selection, l *lane, w Want, limit int) int {
	front := l.slots
	if w.MaxEach > 0 {
		front = evenShare(front, w)
	}
	s.slots = slices.Grow(s.slots, min(len(front), limit-len(s.slots)))
	for _, slot := range front {
		h := slot.history
		if slot.tentative && w.Isolation == broker.ReadCommitted || h != nil && h.due.After(g.now) || slot.id != "" && g.ids[slot.id][0] != slot {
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

// evenShare cuts a lane to MaxEach events, and to the same share of MaxBytes.
func evenShare(slots []*slot, w Want) []*slot {
	room := w.MaxBytes / max(1, w.Max/w.MaxEach)
	for i, slot := range slots {
		if room -= slot.size; i == w.MaxEach || i > 0 && room < 0 {
			return slots[:i]
		}
	}
	return slots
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
	return g.Config.Order != ByPartition || c.owner == m || c.Redrive || c.removed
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
