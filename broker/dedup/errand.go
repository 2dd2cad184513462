package dedup

import (
	"context"
	"errors"
	"sync"
	"time"
)

// retryPause is how long a failure is repeated to callers before the errand is
// tried again, and how long they then wait for it to get under way.
const retryPause = 200 * time.Millisecond

var errCatchingUp = errors.New("its recent ids are still being read from the log")

// errand is work in the background that many callers may wait for, such as
// catching up. It runs once at a time, and carries on when they give up.
type errand struct {
	tasks *tasks

	mu       sync.Mutex
	done     chan struct{} // closed when the run ends; nil if there is none
	failure  error         // of the last run, until the next is recovering
	failedAt time.Time
}

// await waits for the run that is under way, or else for a run of work. If it
// returns nil, what the caller needs is worth another look.
func (e *errand) await(ctx context.Context, work func(context.Context) error) error {
	done, err := e.start(work)
	if err != nil {
		return err
	}
	// During an outage each attempt may take a network timeout to fail.
	var impatient <-chan time.Time
	if e.lastFailure() != nil {
		impatient = time.After(retryPause)
	}
	for {
		select {
		case <-done:
			return e.lastFailure()
		case <-impatient:
			if err := e.lastFailure(); err != nil {
				return err
			}
		case <-ctx.Done():
			return errCatchingUp
		}
	}
}

func (e *errand) start(work func(context.Context) error) (done <-chan struct{}, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.done != nil:
		return e.done, nil
	case e.failure != nil && time.Since(e.failedAt) < retryPause:
		return nil, e.failure
	case !e.tasks.start(func(ctx context.Context) { e.finish(work(ctx)) }):
		return nil, errStopping
	}
	e.done = make(chan struct{})
	return e.done, nil
}

func (e *errand) finish(err error) {
	if errors.Is(err, errStale) {
		err = nil // no reason to pause: the next run cures it
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failure, e.failedAt = err, time.Now()
	close(e.done)
	e.done = nil
}

// recovering is how a run says that the last failure is over, and it is worth waiting for.
func (e *errand) recovering() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failure = nil
}

func (e *errand) lastFailure() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.failure
}
