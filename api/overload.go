package api

import (
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
)

const (
	// ConnectionBytes is what a connection with a small request holds outside every budget.
	ConnectionBytes = 32 << 10
	// freeBytes of a header block, and of a body without events, are part of
	// that. An ordinary acknowledgement therefore needs no budget.
	freeBytes = 4 << 10
	// parsedGrowth is about how much more than its text a header block or a body
	// without events can occupy once it is parsed.
	parsedGrowth = 16
)

var (
	errTooManyConnections = broker.Errorf(broker.CodeOverloaded,
		"Weir has all the connections that --max-connections allows; retry shortly, and reuse connections")
	errTooManyWaiting = broker.Errorf(broker.CodeOverloaded,
		"polls, reads and streams hold seven eighths of --max-connections, and the rest are kept for other requests; retry shortly")
	errNoProcessor = broker.Errorf(broker.CodeOverloaded,
		"requests are arriving faster than the processors can serve them; nothing was stored, so retry shortly")
)

// findRoom refuses a request that the server is too full for. A poll that is
// refused still has its acknowledgement stored.
func (x *exchange) findRoom(r *route) error {
	s := x.server
	c, ok := x.ctx.Value(connectionKey{}).(*connection)
	if !ok { // the handler was called directly
		return nil
	}
	acknowledges := r.path == pollPath && x.query.has("ack")
	var refusal error
	if c.spare {
		s.connections.promote(c)
	}
	if c.spare {
		x.writer.Header().Set("Connection", "close")
		if acknowledges || r.traits&settles != 0 {
			c.yieldsAt.Store(s.connections.after(settlingGrace))
		}
		if r.traits&(settles|probes) == 0 {
			refusal = errTooManyConnections
		}
	} else if r.traits&waits != 0 {
		if x.waiting = true; s.waiting.Add(1) > s.maxWaiting() {
			refusal = errTooManyWaiting
		}
	}
	if refusal != nil && acknowledges {
		x.afterAck, refusal = refusal, nil
	}
	if refusal == nil && c.headerBytes > s.connections.freeHeaderBytes {
		return x.control.grow(x.headerFootprint())
	}
	return refusal
}

func (s *Server) maxWaiting() int64 { return int64(s.opts.MaxConnections - s.opts.MaxConnections/8) }

// offerPlace lets a newer connection replace this one, whose last reply has been sent.
func (x *exchange) offerPlace() {
	if c, ok := x.ctx.Value(connectionKey{}).(*connection); ok {
		c.yieldsAt.Store(c.all.after(spareGrace))
	}
}

// leaveRoom gives back all that the exchange holds.
func (x *exchange) leaveRoom() {
	x.memory.release()
	x.control.release()
	if x.waiting {
		x.server.waiting.Add(-1)
	}
}

// headerFootprint is what the request's line and header occupy beyond freeBytes.
func (x *exchange) headerFootprint() int64 {
	const lineOverheadBytes = 128
	bytes := 3 * len(x.request.RequestURI) // as sent, unescaped, and as parameters
	for name, values := range x.request.Header {
		for _, value := range values {
			bytes += len(name) + len(value) + lineOverheadBytes
		}
	}
	return int64(max(bytes-freeBytes, 0))
}

// readControl returns a body that holds no events, as UTF-8 text. It stays paid
// for, along with what it will be parsed into, until the exchange ends.
func (x *exchange) readControl() ([]byte, error) {
	reader := bodyReader{maxBytes: maxControlBytes, freeBytes: freeBytes, claim: claim{budget: x.control.budget}}
	text, err := reader.readJSON(x)
	reader.claim.release()
	if err == nil && len(text) > freeBytes {
		err = x.control.grow(int64(len(text)) * parsedGrowth)
	}
	return text, err
}

// runQueue notices that requests are waiting for a processor. No budget can: a
// request that has not begun to run holds nothing, yet every acknowledgement
// queues behind it. So a probe joins the back of the scheduler's queue, and
// publishes are refused, which is cheap, for as long as it is overdue.
type runQueue struct {
	publishes atomic.Int64
	// probe is nil while none is queued.
	probe atomic.Pointer[probe]
	// overdue is when a probe last was.
	overdue atomic.Pointer[time.Time]
}

type probe struct {
	queued time.Time
	// publishes is how many had run by then.
	publishes int64
	// strained reports that this probe, or another just before, was overdue.
	strained atomic.Bool
}

const (
	// A probe is overdue after maxQueueDelay, if maxQueued publishes have run
	// meanwhile and as many goroutines still wait to. Time alone would mistake
	// a paused process, or a probe that was passed over, for a long queue.
	maxQueueDelay, maxQueued = 100 * time.Millisecond, 100
	// For strainLasts after that, publishes get only strainedDelay of each pass
	// through the queue, so that the backlog in the kernel drains too.
	strainLasts, strainedDelay = time.Second, 10 * time.Millisecond
	probeEveryPublishes        = 8
)

// admit is called by each publish before its costly part. A nil runQueue admits all.
func (q *runQueue) admit() error {
	if q == nil {
		return nil
	}
	n, p := q.publishes.Add(1), q.probe.Load()
	if p == nil {
		if n%probeEveryPublishes == 0 {
			q.send(n)
		}
		return nil
	}
	if (n-p.publishes)%maxQueued == 0 && time.Since(p.queued) > maxQueueDelay && runnable() > maxQueued {
		q.overdue.Store(new(time.Now()))
		p.strained.Store(true)
	}
	if p.strained.Load() && time.Since(p.queued) > strainedDelay {
		return errNoProcessor
	}
	return nil
}

func (q *runQueue) strained() bool {
	last := q.overdue.Load()
	return last != nil && time.Since(*last) < strainLasts
}

func (q *runQueue) send(publishes int64) {
	p := &probe{queued: time.Now(), publishes: publishes}
	if p.strained.Store(q.strained()); q.probe.CompareAndSwap(nil, p) {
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
