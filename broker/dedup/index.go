package dedup

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
)

// index keeps one topic's cache complete, and replaces it when it is not.
//
// A new cache takes inserts before the catch-up notes where the log ends. So a
// commit either finishes into the new cache, or was durable in time to be read.
type index struct {
	topic broker.TopicID
	log   broker.Engine
	store store
	clock clock.Clock

	catchingUp errand

	mu       sync.Mutex
	cache    cache         // nil if there is none
	window   time.Duration // what cache was opened for
	complete bool          // cache has caught up
	retired  bool          // the topic is deleted

	// Commits finish out of order, so they are counted in rounds. A round ends,
	// with a checkpoint, when all that began before it have finished.
	round        uint64
	older, newer int // unfinished commits that began before and in this round
}

// lookup finds keys among the ids in the topic's window, catching up first if
// it must. A catch-up carries on when ctx ends.
func (x *index) lookup(ctx context.Context, keys []key) (found, error) {
	retried := false
	for {
		topic, err := x.log.TopicByID(ctx, x.topic)
		if err != nil {
			return found{}, err
		}
		window := topic.Config.DedupWindow
		c := x.completeCache(window)
		if c == nil {
			if err := x.catchingUp.await(ctx, x.catchUp); err != nil {
				return found{}, unavailable(topic, err)
			}
			continue
		}
		entries, err := c.lookup(ctx, keys)
		if err == nil {
			stored, err := findHolders(ctx, x.log, x.clock, topic, keys, entries)
			if err != nil {
				return found{}, unavailable(topic, err)
			}
			return stored, nil
		}
		if ctx.Err() != nil {
			return found{}, unavailable(topic, err)
		}
		x.discard(c)
		// The failure may be long past, so a new cache gets one chance.
		if !errors.Is(err, errStale) {
			if retried {
				return found{}, unavailable(topic, err)
			}
			retried = true
		}
	}
}

func unavailable(topic broker.Topic, cause error) error {
	if broker.CodeOf(cause) == broker.CodeTopicNotFound {
		return cause
	}
	return broker.Errorf(broker.CodeUnavailable,
		"topic %q cannot check event ids now: %w; nothing was stored, so retry with the same ids", topic.Name, cause)
}

func (x *index) completeCache(window time.Duration) cache {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.complete || x.window != window {
		return nil
	}
	return x.cache
}

// begin announces a commit that is about to go to the log.
func (x *index) begin() (round uint64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.newer++
	return x.round
}

// finish ends a commit that stored items.
func (x *index) finish(round uint64, items []item) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.cache != nil && len(items) > 0 {
		x.cache.insert(items)
	}
	if round == x.round {
		x.newer--
	} else {
		x.older--
	}
	if x.older == 0 {
		x.round, x.older, x.newer = x.round+1, x.newer, 0
		if x.complete {
			x.cache.checkpoint()
		}
	}
}

// invalidate gives up the cache, because the log may hold ids that it lacks.
func (x *index) invalidate() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.closeCache()
}

// retire gives up the cache for good.
func (x *index) retire() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.retired = true
	x.closeCache()
}

// discard gives up a cache that has failed, unless it was replaced already.
func (x *index) discard(c cache) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.cache == c {
		x.closeCache()
	}
}

func (x *index) closeCache() {
	if x.cache != nil {
		x.cache.close()
	}
	x.cache, x.complete = nil, false
}

func (x *index) expire() (evictedThrough time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.cache == nil {
		return time.Time{}
	}
	return x.cache.expire()
}

// catchUp replaces the cache, unless it is complete for the topic's window.
func (x *index) catchUp(ctx context.Context) error {
	topic, err := x.log.TopicByID(ctx, x.topic)
	if err != nil || x.completeCache(topic.Config.DedupWindow) != nil {
		return err
	}
	x.invalidate()
	err = x.openAndLoad(ctx, topic)

	x.mu.Lock()
	defer x.mu.Unlock()
	if err != nil {
		x.closeCache()
	}
	x.complete = x.cache != nil // it may have been invalidated meanwhile
	return err
}

func (x *index) openAndLoad(ctx context.Context, topic broker.Topic) error {
	c, from, err := x.store.open(ctx, topic)
	if err != nil {
		return err
	}
	x.install(c, topic)
	x.catchingUp.recovering()
	since := time.UnixMilli(cutoffMillis(x.clock, topic.Config.DedupWindow))
	return replay(ctx, x.log, topic, from, since, c.load)
}

// install sends the inserts of commits to c from now on.
func (x *index) install(c cache, topic broker.Topic) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.cache, x.window = c, topic.Config.DedupWindow
	if x.retired {
		x.closeCache()
	}
}
