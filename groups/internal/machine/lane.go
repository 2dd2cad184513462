package machine

import (
	"container/heap"
	"container/list"
	"time"
)

// lane is a queue of events that must be delivered in order, to one consumer at
// a time. It is leased, ready, or delayed until its first event is due.
type lane struct {
	key    laneKey
	slots  []*slot
	lease  *Lease
	shrunk bool // scratch for drop

	inReady   *list.Element
	inDelayed int // 1 + its index in the heap, or 0
	due       time.Time
	ticket    uint64
}

// laneKey says where a lane is found: on its cursor, in Group.keyed, or nowhere.
type laneKey struct {
	cursor *Cursor
	hash   uint64
}

func (g *Group) enqueue(s *slot, home *Cursor, hash uint64) {
	var key laneKey
	switch g.Config.Order {
	case ByPartition:
		key.cursor, s.lane = home, home.lane
	case ByKey:
		key.hash = hash
		s.lane = g.keyed[key]
	case Unordered:
	}
	if s.lane != nil {
		if s.lane.slots = append(s.lane.slots, s); len(s.lane.slots) == 1 {
			g.requeue(s.lane)
		}
		return
	}
	s.lane = &lane{key: key, slots: []*slot{s}}
	if g.lanes++; key.cursor != nil {
		key.cursor.lane = s.lane
	} else if key.hash != 0 {
		g.keyed[key] = s.lane
	}
	g.requeue(s.lane)
}

// requeue puts a lane where its state says it belongs, at the back. One whose
// first event has failed is delayed, and Advance finds out if it is due.
func (g *Group) requeue(l *lane) {
	g.dequeue(l)
	switch {
	case l.lease != nil:
	case len(l.slots) == 0:
		if g.lanes--; l.key.cursor != nil {
			l.key.cursor.lane = nil
		} else {
			delete(g.keyed, l.key)
		}
	case l.slots[0].history != nil:
		g.ticket++
		l.due, l.ticket = l.slots[0].history.due, g.ticket
		heap.Push(&g.delayed, l)
	default:
		l.inReady = g.ready.PushBack(l)
	}
}

func (g *Group) dequeue(l *lane) {
	if l.inReady != nil {
		g.ready.Remove(l.inReady)
		l.inReady = nil
	}
	if l.inDelayed != 0 {
		heap.Remove(&g.delayed, l.inDelayed-1)
	}
}

func (g *Group) releaseDue(now time.Time) {
	for len(g.delayed) > 0 && !g.delayed[0].due.After(now) {
		l := heap.Pop(&g.delayed).(*lane)
		l.inReady = g.ready.PushBack(l)
	}
}

// laneHeap orders lanes by when they are due.
type laneHeap []*lane

func (h laneHeap) Len() int { return len(h) }

func (h laneHeap) Less(i, j int) bool {
	if h[i].due.Equal(h[j].due) {
		return h[i].ticket < h[j].ticket
	}
	return h[i].due.Before(h[j].due)
}

func (h laneHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].inDelayed, h[j].inDelayed = i+1, j+1
}

func (h *laneHeap) Push(x any) {
	l := x.(*lane)
	*h = append(*h, l)
	l.inDelayed = len(*h)
}

func (h *laneHeap) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	(*h)[last], *h, l.inDelayed = nil, (*h)[:last], 0
	return l
}
