package dedup

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
)

// TopicStats describes a topic's deduplication since the Engine was made.
type TopicStats struct {
	// Duplicates counts the appends that were answered with an earlier placement.
	Duplicates int64
	// Shortfall is how much Window falls short of the topic's dedup_window.
	Shortfall time.Duration
}

// Stats describes the topics that have been given an id.
func (e *Engine) Stats(ctx context.Context) map[broker.TopicID]TopicStats {
	stats := make(map[broker.TopicID]TopicStats)
	for id, t := range e.tallies.all() {
		if topic, err := e.TopicByID(ctx, id); err == nil { // or else it has just been deleted
			window, _ := e.Window(ctx, topic)
			stats[id] = TopicStats{Duplicates: t.duplicates.Load(), Shortfall: topic.Config.DedupWindow - window}
		}
	}
	return stats
}

// CacheStats describes where the ids are kept.
type CacheStats struct {
	// Redis says that they are in Redis, and Reachable that it has just answered.
	Redis, Reachable bool
	// Otherwise they take Bytes of the process's memory, and may take MaxBytes.
	Bytes, MaxBytes int64
}

// CacheStats asks Redis, if that is the cache, and so may take until ctx ends.
func (e *Engine) CacheStats(ctx context.Context) CacheStats { return e.strategy.stats(ctx) }

func (s *memoryStore) stats(context.Context) CacheStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return CacheStats{Bytes: s.bytes, MaxBytes: s.maxBytes}
}

func (c *redisClient) stats(ctx context.Context) CacheStats {
	return CacheStats{Redis: true, Reachable: c.Ping(ctx).Err() == nil}
}

// tally is what an Engine notes of a topic that has been given an id.
type tally struct {
	duplicates atomic.Int64
	// warnedAtNanos is when a shortened window was last logged.
	warnedAtNanos atomic.Int64
}

func (t *tally) dueWarning() bool {
	last, now := t.warnedAtNanos.Load(), time.Now().UnixNano()
	return time.Duration(now-last) >= warnInterval && t.warnedAtNanos.CompareAndSwap(last, now)
}

// count notes a commit that has succeeded.
func (e *Engine) count(p *plan) {
	for _, part := range p.parts {
		t := e.tallies.ensure(part.topic, nil)
		if p.duplicates() == 0 {
			continue
		}
		for _, i := range part.appends {
			if p.isDuplicate(i) {
				t.duplicates.Add(1)
			}
		}
	}
}
