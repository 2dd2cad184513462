package cdc

import (
	"context"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

const (
	// loadBytes is about the most that one commit holds. A larger transaction is
	// stored in parts.
	loadBytes = 2 << 20
	// outboxBytes is how far reading runs ahead of storing before it waits.
	outboxBytes = 4 * loadBytes
)

// extent says how a load relates to the transactions of the database.
type extent uint8

const (
	whole    extent = iota // any number of whole transactions, or rows of a snapshot
	part                   // a part of one transaction, with more to come
	lastPart               // the end of that transaction
)

// load is what one commit stores.
type load struct {
	extent  extent
	appends []broker.Append
	bytes   int
	// position is where to resume once the load is visible.
	position position
	// committed is when the last of its transactions committed, if it has any.
	committed    time.Time
	transactions int
}

// outbox carries loads from the goroutine that reads the database to the one
// that commits. Whole transactions that arrive during a commit share the next.
type outbox struct {
	mu     sync.Mutex
	loads  []load
	bytes  int
	spare  []broker.Append
	closed bool

	ready, room chan struct{}
}

func newOutbox() *outbox {
	return &outbox{ready: make(chan struct{}, 1), room: make(chan struct{}, 1)}
}

// put copies l's appends, and waits while the outbox is full. A load with no
// events is in no hurry: it waits for one that has some, or for flush.
func (o *outbox) put(ctx context.Context, l load) error {
	for !o.tryPut(l) {
		select {
		case <-o.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if len(l.appends) > 0 || l.extent != whole {
		o.flush()
	}
	return nil
}

func (o *outbox) tryPut(l load) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bytes >= outboxBytes {
		return false
	}
	if n := len(o.loads); n == 0 || l.extent != whole || o.loads[n-1].extent != whole || o.loads[n-1].bytes >= loadBytes {
		o.loads, o.spare = append(o.loads, load{extent: l.extent, appends: o.spare}), nil
	}
	last := &o.loads[len(o.loads)-1]
	last.appends, last.position = append(last.appends, l.appends...), l.position
	last.bytes, o.bytes = last.bytes+l.bytes, o.bytes+l.bytes
	if last.transactions += l.transactions; !l.committed.IsZero() {
		last.committed = l.committed
	}
	return true
}

func (o *outbox) flush() { watch.Notify(o.ready) }

// close makes take report the end once the outbox is empty.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.flush()
}

func (o *outbox) isEmpty() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.loads) == 0
}

// take waits for the oldest load. It takes back the memory of the previous one.
func (o *outbox) take(ctx context.Context, previous load) (l load, ok bool) {
	clear(previous.appends)
	for {
		select {
		case <-o.ready:
		case <-ctx.Done():
			return load{}, false
		}
		o.mu.Lock()
		closed := o.closed
		if ok = len(o.loads) > 0; ok {
			l, o.loads[0] = o.loads[0], load{}
			o.loads, o.bytes, o.spare = o.loads[1:], o.bytes-l.bytes, previous.appends[:0]
		}
		if len(o.loads) > 0 || closed {
			o.flush()
		}
		o.mu.Unlock()
		if ok || closed {
			watch.Notify(o.room)
			return l, ok
		}
	}
}
