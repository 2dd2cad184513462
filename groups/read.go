package groups

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
	"github.com/eventweir/weir/internal/watch"
)

const (
	// maxScanTime bounds one attempt to serve a poll whose events are being
	// skipped, so that the group's other callers get their turn.
	maxScanTime = 250 * time.Millisecond
	// minReadBytes keeps a small max_bytes from making every read a tiny one.
	minReadBytes = 256 << 10
	// maxStride is the distance within which two events are fetched together.
	maxStride = 256
)

// reader fetches what one poll needs. The machine keeps no payloads, so events
// that were admitted for an earlier poll are fetched again.
type reader struct {
	*group
	want machine.Want
	// fetched holds records by partition, in order of offset, within a budget.
	fetched map[*machine.Cursor][]broker.Record
	bytes   int

	memory   Memory // may be nil
	reserved int
}

// reserve sets how much of the memory budget the reader keeps from others.
func (r *reader) reserve(bytes int) {
	if r.memory != nil {
		r.memory.Reserve(bytes - r.reserved)
		r.reserved = bytes
	}
}

// fill reads until the poll's selection cannot get better.
func (r *reader) fill() *machine.Selection {
	var scanned int64
	for began, first := time.Now(), true; ; first = false {
		selection := r.machine.Select(r.want)
		if !first && time.Since(began) >= maxScanTime {
			watch.Notify(r.wake)
			return selection
		}
		reads := r.machine.Reads(r.want, selection, int(min(scanned, MaxEvents)), first)
		if len(reads) == 0 {
			return selection
		}
		moved, budget := false, max(r.want.MaxBytes-selection.Bytes, minReadBytes)
		for _, read := range reads {
			passed, bytes, err := r.admit(read, budget)
			if err != nil {
				read.Defer(err, r.opts.Clock.Now())
			}
			moved = moved || passed > 0 || err != nil
			if scanned, budget = scanned+passed, budget-bytes; budget <= 0 {
				break
			}
		}
		if r.machine.Advance(r.opts.Clock.Now()); !moved {
			return r.machine.Select(r.want)
		}
	}
}

// readAhead fetches a poll's next batch while its acknowledgement is being stored.
func (g *group) readAhead(w *waiter, ending *machine.Lease) {
	room := max(w.MaxBytes, minReadBytes)
	if w.Memory != nil {
		room = w.Memory.Room(room)
	}
	if !ending.Pinned() || room < minReadBytes {
		return
	}
	r := &reader{group: g, want: g.want(w), memory: w.Memory}
	if read, ok := g.machine.ReadAhead(r.want, ending); ok && !g.settings.Paused {
		w.ahead = r
		r.reserve(room)
		_, _, _ = r.admit(read, room) // fill will meet any error again
		r.reserve(r.bytes)
	}
}

// admit carries out a read, and returns how many offsets and bytes it passed.
func (r *reader) admit(read machine.Read, maxBytes int) (offsets int64, bytes int, err error) {
	c := read.Cursor
	fetched, ok, err := r.fetch(c, broker.Fetch{Offset: read.From, MaxRecords: read.Max, MaxBytes: maxBytes, Isolation: r.want.Isolation})
	if !ok {
		return 0, 0, err
	}
	for i := range fetched.Records {
		bytes += fetched.Records[i].Size()
	}
	// Screening may wait for Redis, so it keeps only what is in use.
	reserved := r.reserved
	r.reserve(r.bytes + bytes)
	arrivals, err := r.screen(c, &fetched, r.want.Isolation)
	if r.reserve(reserved); err != nil {
		return 0, 0, err
	}
	r.machine.Admit(read, arrivals, fetched.Next)
	if r.bytes < 2*r.want.MaxBytes {
		if r.fetched == nil {
			r.fetched = map[*machine.Cursor][]broker.Record{}
		}
		if earlier := r.fetched[c]; earlier != nil {
			fetched.Records = append(earlier, fetched.Records...)
		}
		r.fetched[c], r.bytes = fetched.Records, r.bytes+bytes
	}
	return fetched.Next - read.From, bytes, nil
}

// fetch reads from a cursor's partition, and passes its bounds on to the
// machine. If the topic has been deleted, it drops the cursor and ok is false.
func (r *reader) fetch(c *machine.Cursor, f broker.Fetch) (fetched broker.Fetched, ok bool, err error) {
	f.Partition = c.ID
	fetched, err = r.engine.Fetch(r.ctx, f)
	if broker.CodeOf(err) == broker.CodeTopicNotFound {
		err = r.refresh()
		r.machine.Advance(r.opts.Clock.Now())
		return fetched, false, err
	}
	if err != nil || c.Removed() {
		return fetched, false, err
	}
	r.setBounds(c, fetched.Bounds)
	return fetched, true, nil
}

// events returns the selected events. If some are no longer in the log, it tells
// the machine and returns nil.
func (r *reader) events(selection *machine.Selection) ([]Event, error) {
	events := make([]Event, selection.Len())
	var missing []int
	var records []broker.Record // those after the last one found
	var of *machine.Cursor
	for i := range events {
		item := selection.Item(i)
		events[i] = Event{Topic: item.Cursor.Topic, TopicID: item.Cursor.ID.Topic, Partition: item.Cursor.ID.Index, Attempt: item.Attempt}
		if of != item.Cursor || len(records) == 0 || records[0].Offset != item.Offset {
			of, records = item.Cursor, from(r.fetched[item.Cursor], item.Offset)
		}
		if len(records) > 0 && records[0].Offset == item.Offset {
			events[i].Record, records = records[0], records[1:]
		} else {
			missing = append(missing, i)
		}
	}

	slices.SortFunc(missing, func(i, j int) int {
		a, b := selection.Item(i), selection.Item(j)
		return cmp.Or(cmp.Compare(a.Cursor.Topic, b.Cursor.Topic), cmp.Compare(a.Cursor.ID.Index, b.Cursor.ID.Index), cmp.Compare(a.Offset, b.Offset))
	})
	for len(missing) > 0 {
		n, err := r.refetch(selection, missing, events)
		if n == 0 {
			return nil, err
		}
		missing = missing[n:]
	}
	if !selection.Intact() {
		return nil, nil
	}
	return events, nil
}

// refetch fills in the first of the missing events and those close behind it.
// It returns how many it has dealt with, or 0 if the selection is void.
func (r *reader) refetch(selection *machine.Selection, missing []int, events []Event) (int, error) {
	first := selection.Item(missing[0])
	last, near := first.Offset, 1
	for ; near < len(missing); near++ {
		item := selection.Item(missing[near])
		if item.Cursor != first.Cursor || item.Offset-last > maxStride || item.Offset-first.Offset >= MaxEvents {
			break
		}
		last = item.Offset
	}
	fetched, ok, err := r.fetch(first.Cursor, broker.Fetch{
		Offset: first.Offset, MaxRecords: int(last-first.Offset) + 1,
		MaxBytes: max(r.want.MaxBytes, minReadBytes), Isolation: broker.ReadUncommitted,
	})
	if !ok {
		return 0, err
	}
	for n, i := range missing[:near] {
		offset := selection.Item(i).Offset
		if offset >= fetched.Next && n > 0 {
			return n, nil
		}
		if records := from(fetched.Records, offset); len(records) > 0 && records[0].Offset == offset {
			events[i].Record = records[0]
		} else {
			r.machine.Forget(first.Cursor, offset)
		}
	}
	return near, nil
}

// from returns the records at or after an offset.
func from(records []broker.Record, offset int64) []broker.Record {
	return records[sort.Search(len(records), func(i int) bool { return records[i].Offset >= offset }):]
}
