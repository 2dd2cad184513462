package window

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/eventweir/weir/alerts/internal/decimal"
)

type tally struct {
	count int64
	sum   decimal.Decimal
}

func (t tally) plus(other tally) tally  { return tally{t.count + other.count, t.sum.Add(other.sum)} }
func (t tally) minus(other tally) tally { return tally{t.count - other.count, t.sum.Sub(other.sum)} }

// entry is a tumbling window, a session, an instant of a sliding window, or an
// id. It matters to the events in [start, end), in Unix milliseconds.
type entry struct {
	start, end, since int64
	tally
	// before, in a sliding window, exceeds that of the entry before by that one's
	// tally. So the total of any run of entries is one subtraction.
	before tally
}

// series is the entries of one name, in order of start and so of end. It is never empty.
type series struct {
	name    name
	entries []entry
	place   int // in the queue
}

type address struct {
	name  name
	start int64
}

// store holds the entries, and notes which have changed.
type store struct {
	series  map[name]*series
	queue   queue
	entries int
	changed map[address]struct{}
}

func (s *store) of(n name) []entry {
	if held := s.series[n]; held != nil {
		return held.entries
	}
	return nil
}

func find(held []entry, start int64) (int, bool) {
	return slices.BinarySearchFunc(held, start, func(e entry, start int64) int { return cmp.Compare(e.start, start) })
}

// replace puts entries in place of a name's [from, to), and returns all that it has then.
func (s *store) replace(n name, from, to int, with ...entry) []entry {
	held := s.series[n]
	if held == nil {
		held = &series{name: n, place: -1}
		s.series[n] = held
	}
	for _, e := range slices.Concat(held.entries[from:to], with) {
		s.changed[address{n, e.start}] = struct{}{}
	}
	s.entries += len(with) - (to - from)
	if from == 0 && len(with) == 0 {
		clear(held.entries[:to])
		held.entries = held.entries[to:] // spares a busy key a copy for each expiry
	} else {
		held.entries = slices.Replace(held.entries, from, to, with...)
	}
	switch {
	case len(held.entries) == 0:
		heap.Remove(&s.queue, held.place)
		delete(s.series, n)
	case held.place < 0:
		heap.Push(&s.queue, held)
	case from == 0:
		heap.Fix(&s.queue, held.place)
	}
	return held.entries
}

func (s *store) expire(closed int64, limit int) {
	for ; limit > 0 && len(s.queue) > 0 && s.queue[0].entries[0].end <= closed; limit-- {
		s.replace(s.queue[0].name, 0, 1)
	}
}

// queue is a heap whose first series is the next to lose an entry.
type queue []*series

func (q *queue) Len() int           { return len(*q) }
func (q *queue) Less(i, j int) bool { return (*q)[i].entries[0].end < (*q)[j].entries[0].end }

func (q *queue) Swap(i, j int) {
	all := *q
	all[i], all[j] = all[j], all[i]
	all[i].place, all[j].place = i, j
}

func (q *queue) Push(x any) {
	added := x.(*series)
	added.place, *q = len(*q), append(*q, added)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	removed := (*q)[last]
	*q = slices.Delete(*q, last, last+1)
	return removed
}
