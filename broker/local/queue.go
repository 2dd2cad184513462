package local

import (
	"sync"

	"github.com/eventweir/weir/broker"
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
}

var errClosed = broker.Errorf(broker.CodeUnavailable, "Weir is shutting down; retry once it is back")

func (q *queue) init() { q.nonEmpty.L = &q.mu }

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
	q.nonEmpty.Signal()
	return nil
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
