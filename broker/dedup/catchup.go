package dedup

import (
	"context"
	"errors"
	"time"

	"github.com/eventweir/weir/broker"
)

// retryPause is how long a failure is repeated to callers before the next
// catch-up is tried, and how long they then wait for it to get under way.
const retryPause = 200 * time.Millisecond

var errCatchingUp = errors.New("its recent ids are still being read from the log")

// awaitCatchUp waits for a catch-up to end. If it returns nil, the cache is
// worth another look.
func (x *index) awaitCatchUp(ctx context.Context, window time.Duration) error {
	done, err := x.startCatchUp(window)
	if done == nil {
		return err
	}
	// During an outage each attempt may take a network timeout to fail.
	var impatient <-chan time.Time
	if x.lastFailure() != nil {
		impatient = time.After(retryPause)
	}
	for {
		select {
		case <-done:
			return x.lastFailure()
		case <-impatient:
			if err := x.lastFailure(); err != nil {
				return err
			}
		case <-ctx.Done():
			return errCatchingUp
		}
	}
}

// startCatchUp returns the channel of the running catch-up, and starts one if
// need be. It returns none if there is nothing to wait for.
func (x *index) startCatchUp(window time.Duration) (done <-chan struct{}, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case x.complete && x.window == window:
		return nil, nil
	case x.catchingUp != nil:
		return x.catchingUp, nil
	case x.failure != nil && time.Since(x.failedAt) < retryPause:
		return nil, x.failure
	case !x.tasks.start(x.catchUp):
		return nil, errStopping
	}
	x.closeCache()
	x.catchingUp = make(chan struct{})
	return x.catchingUp, nil
}

func (x *index) lastFailure() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.failure
}

func (x *index) catchUp(ctx context.Context) {
	err := x.openAndLoad(ctx)

	x.mu.Lock()
	defer x.mu.Unlock()
	if err != nil {
		x.closeCache()
	}
	if errors.Is(err, errStale) {
		err = nil // no reason to pause: the next catch-up cures it
	}
	x.failure, x.failedAt = err, time.Now()
	x.complete = x.cache != nil // it may have been invalidated meanwhile
	close(x.catchingUp)
	x.catchingUp = nil
}

func (x *index) openAndLoad(ctx context.Context) error {
	topic, err := x.log.TopicByID(ctx, x.topic)
	if err != nil {
		return err
	}
	c, from, err := x.store.open(ctx, topic)
	if err != nil {
		return err
	}
	x.install(c, topic)
	since := time.UnixMilli(cutoffMillis(x.clock, topic.Config.DedupWindow))
	return replay(ctx, x.log, topic, from, since, c)
}

// install sends the inserts of commits to c from now on.
func (x *index) install(c cache, topic broker.Topic) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.cache, x.window, x.failure = c, topic.Config.DedupWindow, nil
	if x.retired {
		x.closeCache()
	}
}
