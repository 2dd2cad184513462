package api

import (
	"math"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// runQueue notices that requests are waiting for a processor. No budget can: a
// request that has not begun to run holds nothing, yet every acknowledgement
// queues behind it. So a probe joins the back of the scheduler's queue, and for
// as long as it is overdue the costly work is refused, which is cheap: publishes,
// and replies beyond an allowance of bytes. A nil runQueue refuses nothing.
type runQueue struct {
	// work counts publishes, and each bytesPerWork of events read for a reply.
	work atomic.Int64
	// probe is nil while none is queued.
	probe atomic.Pointer[probe]
	// overdue is when a probe last was.
	overdue atomic.Pointer[time.Time]
}

type probe struct {
	queued time.Time
	// work is how much had been done by then.
	work int64
	// replyBytes have been read since.
	replyBytes atomic.Int64
	// strained reports that this probe, or another just before, was overdue.
	strained atomic.Bool
}

const (
	// A probe is overdue after maxQueueDelay, if maxQueued of work has been done
	// meanwhile and as many goroutines still wait to run. Time alone would mistake
	// a paused process, or a probe that was passed over, for a long queue.
	maxQueueDelay, maxQueued = 100 * time.Millisecond, 100
	// For strainLasts after that, publishes get only strainedDelay of each pass
	// through the queue, and replies strainedReplyBytes for each processor, so
	// that the backlog in the kernel drains too.
	strainLasts, strainedDelay = time.Second, 10 * time.Millisecond
	strainedReplyBytes         = 1 << 20

	probeEveryWork = 8
	bytesPerWork   = 64 << 10
)

// admit is called by each publish before its costly part.
func (q *runQueue) admit() error {
	if q == nil {
		return nil
	}
	if p := q.count(1); p != nil && p.strained.Load() && time.Since(p.queued) > strainedDelay {
		return errNoProcessor
	}
	return nil
}

// replyRoom returns how many more bytes of events may be read in this pass.
func (q *runQueue) replyRoom() int64 {
	if q != nil {
		if p := q.probe.Load(); p != nil && p.strained.Load() {
			return max(int64(runtime.GOMAXPROCS(0))*strainedReplyBytes-p.replyBytes.Load(), 0)
		}
	}
	return math.MaxInt64
}

// replied is told of the events that were read for each reply. Small ones cost
// about as much as a refusal, and are not counted.
func (q *runQueue) replied(bytes int64) {
	if q != nil && bytes >= bytesPerWork {
		if p := q.count(bytes / bytesPerWork); p != nil {
			p.replyBytes.Add(bytes)
		}
	}
}

// count adds to the work done, and returns the probe that was queued, if any.
func (q *runQueue) count(work int64) *probe {
	n, p := q.work.Add(work), q.probe.Load()
	if p == nil {
		if n%probeEveryWork < work {
			q.send(n)
		}
	} else if since := n - p.work; since >= maxQueued && since%maxQueued < work &&
		time.Since(p.queued) > maxQueueDelay && runnable() > maxQueued {
		q.overdue.Store(new(time.Now()))
		p.strained.Store(true)
	}
	return p
}

func (q *runQueue) send(work int64) {
	p, last := &probe{queued: time.Now(), work: work}, q.overdue.Load()
	if p.strained.Store(last != nil && p.queued.Sub(*last) < strainLasts); q.probe.CompareAndSwap(nil, p) {
		go func() {
			runtime.Gosched() // a new goroutine runs next, but one that yields runs last
			q.probe.Store(nil)
		}()
	}
}

func runnable() uint64 {
	sample := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
