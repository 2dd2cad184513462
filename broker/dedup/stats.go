package dedup

import (
	"context"
	"maps"
	"slices"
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
	e.mu.Lock()
	indexes := slices.Collect(maps.Values(e.indexes))
	e.mu.Unlock()
	stats := make(map[broker.TopicID]TopicStats, len(indexes))
	for _, x := range indexes {
		if topic, err := e.TopicByID(ctx, x.topic); err == nil { // or else it has just been deleted
			window, _ := e.Window(ctx, topic)
			stats[x.topic] = TopicStats{Duplicates: x.duplicates.Load(), Shortfall: topic.Config.DedupWindow - window}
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
func (e *Engine) CacheStats(ctx context.Context) CacheStats { return e.store.stats(ctx) }

func (s *memoryStore) stats(context.Context) CacheStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return CacheStats{Bytes: s.bytes, MaxBytes: s.maxBytes}
}

func (s *redisStore) stats(ctx context.Context) CacheStats {
	return CacheStats{Redis: true, Reachable: s.client.Ping(ctx).Err() == nil}
}

// countDuplicates counts the duplicates of a commit that has succeeded.
func (p *plan) countDuplicates() {
	if p.duplicates() == 0 {
		return
	}
	indexOf := make(map[broker.TopicID]*index, len(p.parts))
	for _, part := range p.parts {
		indexOf[part.topic] = part.index
	}
	for i := range p.appends {
		_, stored := p.stored[i]
		if _, repeated := p.repeats[i]; stored || repeated {
			indexOf[p.appends[i].Partition.Topic].duplicates.Add(1)
		}
	}
}
