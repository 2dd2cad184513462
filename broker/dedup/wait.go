package dedup

import (
	"context"
	"time"

	"github.com/eventweir/weir/internal/watch"
)

// The pauses between looks at what another gateway is doing.
const (
	minPoll = time.Millisecond
	maxPoll = 100 * time.Millisecond
)

// poll looks, less and less often, until it is done, it fails, or ctx ends.
func poll(ctx context.Context, look func() (done bool, err error)) error {
	for pause := minPoll; ; pause = min(2*pause, maxPoll) {
		if done, err := look(); done || err != nil {
			return err
		}
		if !watch.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// tend does a chore when woken, at every sweepInterval, and soon again if it fails.
func tend(ctx context.Context, woken <-chan struct{}, chore func(context.Context) error) {
	for next := sweepInterval; ; {
		select {
		case <-woken:
		case <-time.After(next):
		case <-ctx.Done():
			return
		}
		if next = sweepInterval; chore(ctx) != nil {
			next = retryPause
		}
	}
}
