package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/eventweir/weir/internal/watch"
)

// retry repeats try while its error may pass, and returns the last that says
// more than that time ran out. It begins quickly, since the commonest wait is
// the millisecond or two in which Kafka writes a transaction's markers.
func retry(ctx context.Context, try func() error) error {
	var last error
	for pause := time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := try()
		if err == nil || !mayPass(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !watch.Sleep(ctx, pause) {
			return last
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// signal wakes all who wait for a change. A mutex of its owner's guards it.
type signal struct{ c chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

func (s *signal) raise() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}

// await waits until done, which it calls with mu held, and reports whether that came before ctx ended.
func (s *signal) await(ctx context.Context, mu sync.Locker, done func() bool) bool {
	for {
		mu.Lock()
		if done() {
			mu.Unlock()
			return true
		}
		changed := s.next()
		mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// coalescer runs a query once for all who ask while the last is under way.
// Each gets the result of a run that began after it asked.
type coalescer[T any] struct {
	// query must bound its own time.
	query func() (T, error)

	mu      sync.Mutex
	running bool
	next    *flight[T]
}

type flight[T any] struct {
	done   chan struct{}
	result T
	err    error
}

func (c *coalescer[T]) do(ctx context.Context) (result T, err error) {
	c.mu.Lock()
	if c.next == nil {
		c.next = &flight[T]{done: make(chan struct{})}
	}
	f := c.next
	if !c.running {
		c.running = true
		go c.run()
	}
	c.mu.Unlock()
	select {
	case <-f.done:
		return f.result, f.err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

func (c *coalescer[T]) run() {
	for {
		c.mu.Lock()
		f := c.next
		c.next, c.running = nil, f != nil
		c.mu.Unlock()
		if f == nil {
			return
		}
		f.result, f.err = c.query()
		close(f.done)
	}
}
