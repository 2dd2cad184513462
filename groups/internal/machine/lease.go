package machine

import (
	"container/list"
	"iter"
	"time"

	"github.com/eventweir/weir/broker"
)

// Lease is a batch of events that one consumer holds.
type Lease struct {
	Consumer string
	Granted  time.Time
	Length   time.Duration
	Expires  time.Time

	member  *member
	slots   []*slot // each lane's together, in order
	lanes   []*lane
	told    map[*Cursor]broker.Range // the gaps that were open
	element *list.Element
	pinned  bool
	counted bool // scratch for Cursor.Progress
}

// Grant leases a selection that is not empty.
func (g *Group) Grant(consumer string, s *Selection, length time.Duration, now time.Time) *Lease {
	l := &Lease{
		Consumer: consumer, Granted: now, Length: length, Expires: now.Add(length),
		member: g.member(consumer), slots: s.slots, lanes: s.lanes,
	}
	for _, slot := range l.slots {
		slot.lease = l
		slot.cursor.leased++
	}
	for _, lane := range l.lanes {
		lane.lease = l
		g.dequeue(lane)
	}
	for _, c := range g.cursors {
		if c.gapOpen {
			if l.told == nil {
				l.told = map[*Cursor]broker.Range{}
			}
			l.told[c] = c.gap
		}
	}
	l.member.leases++
	l.element = g.leases.PushBack(l)
	return l
}

// Extend moves a lease's expiry.
func (l *Lease) Extend(expires, now time.Time) {
	l.Expires, l.member.lastSeen = expires, now
}

// Pinned reports whether the lease is being settled.
func (l *Lease) Pinned() bool { return l.pinned }

// Delivered iterates over the lease's events.
func (l *Lease) Delivered() iter.Seq[Item] {
	return func(yield func(Item) bool) {
		for _, s := range l.slots {
			if !yield(s.item()) {
				return
			}
		}
	}
}

// Leases iterates over the leases that have not ended, oldest first.
func (g *Group) Leases() iter.Seq[*Lease] {
	return func(yield func(*Lease) bool) {
		for e := g.leases.Front(); e != nil; e = e.Next() {
			if !yield(e.Value.(*Lease)) {
				return
			}
		}
	}
}

// HasRunningLease reports whether any lease has time left.
func (g *Group) HasRunningLease(now time.Time) bool {
	for l := range g.Leases() {
		if l.Expires.After(now) {
			return true
		}
	}
	return false
}

// Expired returns the leases whose time is up. Each stays valid until it is
// settled, so a slow consumer loses its batch only when another poll wants it.
func (g *Group) Expired(now time.Time) []*Lease {
	return g.unpinned(func(l *Lease) bool { return !l.Expires.After(now) })
}

// HeldBy returns the leases of a named consumer that it could take over.
func (g *Group) HeldBy(consumer string) []*Lease {
	return g.unpinned(func(l *Lease) bool { return l.Consumer == consumer })
}

func (g *Group) unpinned(match func(*Lease) bool) []*Lease {
	var found []*Lease
	for l := range g.Leases() {
		if !l.pinned && match(l) {
			found = append(found, l)
		}
	}
	return found
}
