package dedup

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// redisCache gathers a topic's inserts and lookups while Redis works on the
// previous batch. One worker sends the batches in order, and runs only while
// there are any.
//
// A batch needs no bound of its own: each insert follows a lookup that waited
// for all earlier batches, so it holds no more than the requests under way.
type redisCache struct {
	session *redisSession // the worker's
	tasks   *tasks

	mu      sync.Mutex
	next    *batch
	working bool
	failure error

	tops map[int32]item // by partition, the item with the highest offset
	// recent is how far inserts have reached since the last checkpoint, and
	// proposed how far in the interval before. A checkpoint makes marks of that.
	recent, proposed, marks marks
}

// batch is what goes to Redis next. Its results are set when done is closed.
type batch struct {
	tops           map[int32]item
	loads, inserts []item
	marks          marks
	reads          []key

	done    chan struct{}
	entries map[key]entry
	err     error
}

func newBatch() *batch {
	return &batch{tops: make(map[int32]item), marks: make(marks), done: make(chan struct{})}
}

// exchange orders the batch so that, wherever it is cut short, no entry is above
// its partition's top and none is missing below its mark.
func (b *batch) exchange() exchange {
	x := exchange{loads: b.loads, inserts: b.inserts, reads: b.reads}
	for _, top := range b.tops {
		x.leading = append(x.leading, topField(top))
	}
	for partition, mark := range b.marks {
		x.trailing = append(x.trailing, intField(markName(partition), mark))
	}
	return x
}

func newRedisCache(session *redisSession, tasks *tasks, h head) *redisCache {
	return &redisCache{
		session: session, tasks: tasks, next: newBatch(),
		tops: h.tops, marks: h.marks, recent: make(marks), proposed: make(marks),
	}
}

func (c *redisCache) lookup(ctx context.Context, keys []key) (map[key]entry, error) {
	b := c.submit(func(b *batch) { b.reads = append(b.reads, keys...) })
	if err := b.wait(ctx); err != nil {
		return nil, err
	}
	return b.entries, nil
}

func (c *redisCache) insert(items []item) {
	c.submit(func(b *batch) {
		b.inserts = append(b.inserts, items...)
		c.raiseTops(b, items)
		for _, it := range items {
			c.recent[it.partition] = max(c.recent[it.partition], it.offset+1)
		}
	})
}

func (c *redisCache) load(ctx context.Context, items []item) error {
	return c.submit(func(b *batch) {
		b.loads = append(b.loads, items...)
		c.raiseTops(b, items)
		for _, it := range items {
			c.advance(b, it.partition, it.offset+1)
		}
	}).wait(ctx)
}

// checkpoint is not worth a call: its marks go with the next batch.
func (c *redisCache) checkpoint() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for partition, mark := range c.proposed {
		c.advance(c.next, partition, mark)
	}
	clear(c.proposed)
	c.proposed, c.recent = c.recent, c.proposed
}

// expire has nothing to do: Redis expires keys, and must not evict them.
func (c *redisCache) expire() time.Time { return time.Time{} }

func (c *redisCache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure == nil {
		c.failure = errStale
	}
}

func (c *redisCache) raiseTops(b *batch, items []item) {
	for _, it := range items {
		if top, ok := c.tops[it.partition]; !ok || it.offset > top.offset {
			c.tops[it.partition], b.tops[it.partition] = it, it
		}
	}
}

func (c *redisCache) advance(b *batch, partition int32, mark int64) {
	if mark > c.marks[partition] {
		c.marks[partition], b.marks[partition] = mark, mark
	}
}

// submit lets add put work into the next batch, and sees that the batch ends.
func (c *redisCache) submit(add func(*batch)) *batch {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.next
	add(b)
	if !c.working {
		c.working = c.tasks.start(c.work)
	}
	if !c.working {
		c.next, c.failure = newBatch(), errStopping
		b.end(nil, errStopping)
	}
	return b
}

func (c *redisCache) work(ctx context.Context) {
	for {
		b, err := c.takeBatch()
		if b == nil {
			return
		}
		var entries map[key]entry
		if err == nil {
			entries, err = c.session.exchange(ctx, b.exchange())
		}
		if err != nil {
			c.mu.Lock()
			c.failure = err
			c.mu.Unlock()
		}
		b.end(entries, err)
	}
}

// takeBatch returns the next batch, and the failure that dooms it if there is
// one. If there is no work it returns nil, and the worker must end.
func (c *redisCache) takeBatch() (*batch, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.next
	if len(b.loads)+len(b.inserts)+len(b.reads) == 0 {
		c.working = false
		return nil, nil
	}
	c.next = newBatch()
	return b, c.failure
}

func (b *batch) end(entries map[key]entry, err error) {
	b.entries, b.err = entries, err
	close(b.done)
}

func (b *batch) wait(ctx context.Context) error {
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return fmt.Errorf("no answer from Redis yet: %w", ctx.Err())
	}
}
