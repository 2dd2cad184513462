package machine

import (
	"iter"
	"slices"

	"github.com/eventweir/weir/broker"
)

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
	case s.Full || s.nearlyFull(w):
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
	need = max(need, atLeast)
	for read := range g.possibleReads(w) {
		if l := read.Cursor.lane; g.Config.Order == ByPartition {
			if l == nil && newLanes > 0 {
				newLanes--
			} else if s.Full || !s.drains(l) {
				continue
			}
		}
		read.Max = min(read.Max, need)
		if reads, need = append(reads, read), need-read.Max; need == 0 {
			break
		}
	}
	return reads
}

// ReadAhead plans the read that a poll is likely to need once the lease that it
// acknowledges has ended, so that it can be made while the disk syncs.
func (g *Group) ReadAhead(w Want, ending *Lease) (Read, bool) {
	if g.Config.Order != ByPartition || g.ready.Len() > 0 {
		return Read{}, false
	}
	if _, arrived := g.findMember(w.Consumer); !arrived {
		return Read{}, false
	}
	for read := range g.possibleReads(w) {
		if c := read.Cursor; c.lane == nil || c.lane.lease == ending && c.leased == len(c.slots) {
			read.Max = min(read.Max, w.Max)
			return read, true
		}
	}
	return Read{}, false
}

// possibleReads iterates, in turn, over the most that each partition could give a poll.
func (g *Group) possibleReads(w Want) iter.Seq[Read] {
	return func(yield func(Read) bool) {
		m := g.member(w.Consumer)
		for i := range g.cursors {
			at := (g.turn + i) % len(g.cursors)
			c := g.cursors[at]
			n := int(min(c.unread(w.Isolation), int64(g.lookAhead()-len(c.slots))))
			if w.MaxEach > 0 {
				n = min(n, w.MaxEach-len(c.slots))
			}
			if n > 0 && g.mayRead(m, c) && !g.deferred(c) && !yield(Read{c, c.scanned, n, at}) {
				return
			}
		}
	}
}

// nearlyFull reports that there is no room for one more event of the average size.
// To read on would be to fetch events that the next poll must fetch again.
func (s *Selection) nearlyFull(w Want) bool {
	return len(s.slots) > 0 && s.Bytes >= w.MinBytes && s.Bytes+s.Bytes/len(s.slots) > w.MaxBytes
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
