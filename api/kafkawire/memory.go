package kafkawire

import (
	"context"
	"math/bits"
	"sync"

	"golang.org/x/sync/semaphore"
)

// budget bounds the memory of requests. At the bound, connections wait their turn
// to be read, which slows their clients down through TCP.
type budget struct {
	free     *semaphore.Weighted
	maxBytes int64
}

func newBudget(maxBytes int64) budget { return budget{semaphore.NewWeighted(maxBytes), maxBytes} }

// claim is a request's share of a budget. The zero value holds nothing.
type claim struct {
	budget budget
	bytes  int64
}

// take waits for memory. A request larger than the whole budget gets the whole.
func (b budget) take(ctx context.Context, bytes int64) (claim, error) {
	bytes = min(bytes, b.maxBytes)
	if err := b.free.Acquire(ctx, bytes); err != nil {
		return claim{}, err
	}
	return claim{b, bytes}, nil
}

// grow adds to a claim if there is room. It cannot wait, since others may be waiting for the claim.
func (c *claim) grow(bytes int64) bool {
	room := c.budget.free.TryAcquire(bytes)
	if room {
		c.bytes += bytes
	}
	return room
}

// uncountedBytes is what a request may take beyond its claim.
const uncountedBytes = 32 << 10

// cover is grow for memory that cannot be done without. Its error is a reason to hang up.
func (c *claim) cover(bytes int64) error {
	if bytes = min(bytes, c.budget.maxBytes-c.bytes); bytes > uncountedBytes && !c.grow(bytes) {
		return violationf("a reply lists very many topics or partitions, and others hold the memory for that (--max-memory)")
	}
	return nil
}

func (c *claim) release() {
	if c.bytes > 0 {
		c.budget.free.Release(c.bytes)
		c.bytes = 0
	}
}

// frames[n] holds buffers of 1<<n bytes. Larger ones are left to the collector.
var frames [22]sync.Pool

func newFrame(size int) *[]byte {
	class := bits.Len(uint(max(size, 1) - 1))
	if class >= len(frames) {
		return new(make([]byte, size))
	}
	frame, ok := frames[class].Get().(*[]byte)
	if !ok {
		frame = new(make([]byte, 1<<class))
	}
	*frame = (*frame)[:size]
	return frame
}

func freeFrame(frame *[]byte) {
	if class := bits.Len(uint(cap(*frame) - 1)); class < len(frames) {
		frames[class].Put(frame)
	}
}
