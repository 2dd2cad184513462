package dedup

import (
	"container/heap"
	"context"
	"fmt"
	"time"

	"github.com/eventweir/weir/broker"
)

const (
	// replayBufferItems is shared out among the partitions of a replay.
	replayBufferItems = 1 << 18
	minFetchRecords   = 16
	maxFetchRecords   = 1 << 13
	maxFetchBytes     = 4 << 20
	maxLoadItems      = 1 << 12
)

// replay loads the ids that lie between the marks and the present end of the
// log, as far as they arrived since a time or are in an open transaction. It merges
// the partitions by arrival, so that a cache without room for them all is left with
// the latest.
func replay(ctx context.Context, log broker.Engine, topic broker.Topic, from marks, since time.Time, load func(context.Context, []item) error) error {
	cursors, err := openCursors(ctx, log, topic, from, since)
	if err != nil {
		return err
	}
	var items []item
	for len(cursors) > 0 {
		earliest := cursors[0]
		items, earliest.items = append(items, earliest.items[0]), earliest.items[1:]
		if err := earliest.fill(ctx, log); err != nil {
			return err
		}
		if len(earliest.items) == 0 {
			heap.Pop(&cursors)
		} else {
			heap.Fix(&cursors, 0)
		}
		if len(items) == maxLoadItems || len(cursors) == 0 {
			if err := load(ctx, items); err != nil {
				return err
			}
			items = items[:0]
		}
	}
	return nil
}

// scan visits the ids of some partitions of a topic, from given offsets to the present end.
func scan(ctx context.Context, log broker.Engine, topic broker.TopicID, from marks, visit func(item)) error {
	bounds, err := log.Bounds(ctx, topic)
	if err != nil {
		return err
	}
	for i, b := range bounds {
		offset, ok := from[int32(i)]
		if !ok {
			continue
		}
		for c := newCursor(broker.Partition{Topic: topic, Index: int32(i)}, offset, b.End, maxFetchRecords); c.next.Offset < c.end; c.items = nil {
			if err := c.fill(ctx, log); err != nil {
				return err
			}
			for _, it := range c.items {
				visit(it)
			}
		}
	}
	return nil
}

// recordFrom returns the first record at or after an offset.
func recordFrom(ctx context.Context, log broker.Engine, p broker.Partition, offset int64) (r broker.Record, ok bool, err error) {
	fetched, err := log.Fetch(ctx, broker.Fetch{
		Partition: p, Offset: offset, MaxRecords: 1, MaxBytes: 1, Isolation: broker.ReadUncommitted,
	})
	if err != nil || len(fetched.Records) == 0 {
		return r, false, err
	}
	return fetched.Records[0], true, nil
}

func openCursors(ctx context.Context, log broker.Engine, topic broker.Topic, from marks, since time.Time) (byArrival, error) {
	bounds, err := log.Bounds(ctx, topic.ID)
	if err != nil {
		return nil, err
	}
	var cursors byArrival
	for i, b := range bounds {
		p := broker.Partition{Topic: topic.ID, Index: int32(i)}
		first, err := log.OffsetAt(ctx, p, since)
		if err != nil {
			return nil, err
		}
		c := newCursor(p, max(min(first, b.Stable), from[p.Index]), b.End, replayBufferItems/len(bounds))
		if err := c.fill(ctx, log); err != nil {
			return nil, err
		}
		if len(c.items) > 0 {
			cursors = append(cursors, c)
		}
	}
	heap.Init(&cursors)
	return cursors, nil
}

// cursor reads the ids of one partition.
type cursor struct {
	next  broker.Fetch
	end   int64
	items []item // fetched and not yet taken
}

func newCursor(p broker.Partition, from, end int64, bufferItems int) *cursor {
	return &cursor{end: end, next: broker.Fetch{
		Partition:   p,
		Offset:      from,
		MaxRecords:  min(max(bufferItems, minFetchRecords), maxFetchRecords),
		MaxBytes:    maxFetchBytes,
		Isolation:   broker.ReadUncommitted,
		OnlyIndexed: true,
	}}
}

// fill fetches until the cursor has an item or is at its end.
func (c *cursor) fill(ctx context.Context, log broker.Engine) error {
	for len(c.items) == 0 && c.next.Offset < c.end {
		if err := ctx.Err(); err != nil {
			return err
		}
		fetched, err := log.Fetch(ctx, c.next)
		if err != nil {
			return err
		}
		if fetched.Next <= c.next.Offset {
			return fmt.Errorf("partition %d ends at offset %d, but reading stopped at %d", c.next.Partition.Index, c.end, fetched.Next)
		}
		c.next.Offset = fetched.Next
		c.items = make([]item, 0, len(fetched.Records))
		for i := range fetched.Records {
			it := itemOf(c.next.Partition, &fetched.Records[i])
			state, err := it.fate(ctx, log, c.next.Partition.Topic)
			if err != nil {
				return err
			}
			// Arrivals cannot order an aborted record against the one that took its id.
			if state != broker.TxnAborted {
				c.items = append(c.items, it)
			}
		}
	}
	return nil
}

// byArrival is a heap of cursors that each have an item.
type byArrival []*cursor

func (h byArrival) Len() int      { return len(h) }
func (h byArrival) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h byArrival) Less(i, j int) bool {
	return h[i].items[0].arrivalMillis < h[j].items[0].arrivalMillis
}

func (h *byArrival) Push(c any) { *h = append(*h, c.(*cursor)) }

func (h *byArrival) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
