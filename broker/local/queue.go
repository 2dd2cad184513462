package local

import (
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

// queue is the committer's inbox. Requests that append are bounded by bytes and
// refused at the bound. The rest are small, have a caller waiting on each, and
// are never refused, so overload sheds publishes before acknowledgements.
type queue struct {
	mu       sync.Mutex
	nonEmpty sync.Cond
	requests []*request
	bytes    int
	closed   bool
	// gathered is signalled when the queue grows to wanted requests.
	wanted   int
	gathered chan struct{}
}

var errClosed = broker.Errorf(broker.CodeUnavailable, "Weir is shutting down; retry once it is back")

func (q *queue) init() { q.nonEmpty.L, q.gathered = &q.mu, make(chan struct{}, 1) }

func (q *queue) push(r *request, maxBytes int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return errClosed
	case len(r.frames) > 0 && q.bytes > 0 && q.bytes+len(r.frames) > maxBytes:
		return broker.Errorf(broker.CodeOverloaded, "%d bytes are already waiting for the disk; retry shortly", q.bytes)
	}
	q.requests = append(q.requests, r)
	q.bytes += len(r.frames)
	if q.nonEmpty.Signal(); len(q.requests) == q.wanted {
		watch.Notify(q.gathered)
	}
	return nil
}

func (q *queue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.requests)
}

// gather waits until n requests are queued, and reports whether that was in time.
func (q *queue) gather(n int, within time.Duration) bool {
	q.mu.Lock()
	q.wanted = n
	q.mu.Unlock()
	timeout := time.NewTimer(within)
	defer timeout.Stop()
	for q.len() < n { // a signal may be left over from an earlier round
		select {
		case <-q.gathered:
		case <-timeout.C:
			return false
		}
	}
	return true
}

// take waits for the next round and appends it to round: one task, or else
// commits until they reach maxBytes. It adds none once closed and drained.
func (q *queue) take(round []*request, maxBytes int) []*request {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.requests) == 0 && !q.closed {
		q.nonEmpty.Wait()
	}
	n, bytes := 0, 0
	for n < len(q.requests) && q.requests[n].task == nil && bytes < maxBytes {
		bytes += len(q.requests[n].frames)
		n++
	}
	if n == 0 {
		n = min(1, len(q.requests))
	}
	round = append(round, q.requests[:n]...)
	left := copy(q.requests, q.requests[n:])
	clear(q.requests[left:])
	q.requests, q.bytes = q.requests[:left], q.bytes-bytes
	return round
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.nonEmpty.Signal()
}
