package push

import (
	"context"
	"time"
)

// backoff paces the retries of Weir's own operations. Those of a request are
// paced by its group.
type backoff struct{ last time.Duration }

func (b *backoff) next() time.Duration {
	const shortest, longest = 50 * time.Millisecond, 5 * time.Second
	b.last = min(max(2*b.last, shortest), longest)
	return b.last
}

// wait sleeps for the next delay, and reports whether ctx outlasted it.
func (b *backoff) wait(ctx context.Context) bool {
	select {
	case <-time.After(b.next()):
		return true
	case <-ctx.Done():
		return false
	}
}
