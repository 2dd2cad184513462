package dedup

import (
	"context"
	"fmt"
	"time"

	"github.com/eventweir/weir/broker"
)

const (
	sweepInterval = 30 * time.Second
	warnInterval  = 10 * time.Minute
)

// Window returns how far back a repeated id is sure to be recognised now. That
// is the topic's dedup_window, unless reason says what has shortened it.
func (e *Engine) Window(ctx context.Context, topic broker.Topic) (effective time.Duration, reason string) {
	config := topic.Config
	effective = config.DedupWindow
	shorten := func(to time.Duration, why string) {
		if to < effective {
			effective, reason = max(to, 0).Truncate(time.Millisecond), why
		}
	}
	// A cache may outlast the records, but could not be rebuilt without them.
	if config.Retention != broker.Forever {
		shorten(config.Retention, "retention is shorter than dedup_window, and ids are recovered from the events; raise retention")
	}
	if since, ok := e.retainedSince(ctx, topic); ok {
		shorten(e.clock.Now().Sub(since), fmt.Sprintf(
			"retention_bytes (%d) holds less than dedup_window, and ids are recovered from the events; raise it", config.RetentionBytes))
	}
	if through, _ := e.truncatedThrough(ctx, topic.ID); !through.IsZero() {
		shorten(e.clock.Now().Sub(through), "the topic was truncated within dedup_window, and ids are recovered from the events; the window grows back as time passes")
	}
	t := e.tallies.get(topic.ID)
	if t == nil {
		return effective, reason
	}
	if through := e.strategy.expire(topic.ID); !through.IsZero() {
		shorten(e.clock.Now().Sub(through), "the id cache reached its memory cap and dropped the oldest ids; raise the cap, or use --redis")
	}
	if reason != "" && t.dueWarning() {
		e.logger.Warn("deduplication window is shortened",
			"topic", topic.Name, "dedup_window", config.DedupWindow, "effective", effective, "reason", reason)
	}
	return effective, reason
}

// retainedSince returns the time since which every partition still has all of
// its records, if retention by size has removed any. It passes over partitions
// that cannot be read, which fail their commits and fetches more loudly.
func (e *Engine) retainedSince(ctx context.Context, topic broker.Topic) (since time.Time, ok bool) {
	if topic.Config.RetentionBytes == 0 {
		return since, false
	}
	bounds, _ := e.Bounds(ctx, topic.ID)
	for i, b := range bounds {
		if b.Start == 0 || b.Bytes < topic.Config.RetentionBytes {
			continue
		}
		first, ok, _ := recordFrom(ctx, e.Engine, broker.Partition{Topic: topic.ID, Index: int32(i)}, b.Start)
		if ok && first.Received.After(since) {
			since = first.Received
		}
	}
	return since, !since.IsZero()
}

// sweep frees the memory of idle and deleted topics, and logs shortened windows.
func (e *Engine) sweep(ctx context.Context) {
	for id := range e.tallies.all() {
		if topic, err := e.TopicByID(ctx, id); err == nil {
			e.Window(ctx, topic)
		} else if broker.CodeOf(err) == broker.CodeTopicNotFound {
			e.forget(id)
		}
	}
}
