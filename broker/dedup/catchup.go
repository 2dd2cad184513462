package dedup

import (
	"context"
	"time"

	"github.com/eventweir/weir/broker"
)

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
