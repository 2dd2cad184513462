package groups

import (
	"crypto/sha256"
	"encoding/base64"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// A group that skips duplicates appends the ids it has processed to a topic of
// its own, in the commit that acknowledges them. The deduplication cache indexes
// that topic like any other, and so can be rebuilt from it.
func (g *group) processedTopicName() string { return "__weir.processed." + g.name }

// processedID includes the salt, so a seek forgets every id by changing it.
func (g *group) processedID(topic broker.TopicID, e *broker.Event) string {
	var buf [128]byte
	sum := sha256.Sum256(e.AppendIdentity(append(append(buf[:0], g.salt...), topic[:]...)))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

func (g *group) withoutProcessed(arrivals []machine.Arrival) ([]machine.Arrival, error) {
	if g.processed == (broker.TopicID{}) {
		if err := g.openProcessedTopic(); err != nil {
			return nil, err
		}
	}
	ids := make([]broker.Event, len(arrivals))
	for i, a := range arrivals {
		ids[i].ID = a.ID
	}
	seen, err := g.opts.Seen(g.ctx, g.processed, ids)
	if err != nil {
		return nil, err
	}
	fresh := arrivals[:0]
	for i, a := range arrivals {
		if !seen[i] {
			fresh = append(fresh, a)
		}
	}
	return fresh, nil
}

func (g *group) openProcessedTopic() error {
	window := func(c *broker.TopicConfig) {
		c.Retention, c.DedupWindow = g.settings.SkipDuplicates, g.settings.SkipDuplicates
	}
	config := g.engine.TopicDefaults()
	config.Partitions = 1
	window(&config)
	topic, err := broker.EnsureTopic(g.ctx, g.engine, g.processedTopicName(), config)
	if err == nil {
		topic, err = g.engine.UpdateTopic(g.ctx, topic.ID, window)
	}
	g.processed = topic.ID
	return err
}

// dropProcessedTopic is best effort: what it leaves behind, retention empties.
func (g *group) dropProcessedTopic() {
	if topic, err := g.engine.Topic(g.ctx, g.processedTopicName()); err == nil {
		_ = g.engine.DeleteTopic(g.ctx, topic.ID)
	}
}

func (g *group) processedAppends(s *machine.Settlement) []broker.Append {
	appends, now := make([]broker.Append, len(s.Processed)), time.Now()
	for i, id := range s.Processed {
		appends[i] = broker.Append{Partition: broker.Partition{Topic: g.processed}, Event: broker.Event{ID: id, Time: now}, Dedup: broker.DedupByID}
	}
	return appends
}
