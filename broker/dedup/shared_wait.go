package dedup

import (
	"context"
	"time"
)

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// poll looks, less and less often, until it is done, it fails, or ctx ends.
func poll(ctx context.Context, look func() (done bool, err error)) error {
	for pause := minPoll; ; pause = min(2*pause, maxPoll) {
		if done, err := look(); done || err != nil {
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return err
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
