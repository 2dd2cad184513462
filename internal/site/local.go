package site

import (
	"context"
	"fmt"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// Local is this Weir as a Site.
type Local struct {
	Engine      broker.Engine
	Coordinator *groups.Coordinator
	// Clustered says that the engine is a Kafka cluster.
	Clustered bool
	// Defaults gives a new topic its replication.
	Defaults broker.TopicConfig
	// Allow, if set, says which topics the caller may reach.
	Allow func(topic string) bool
	// Explain, if set, adds to the refusal of a topic.
	Explain func(topic string) string
	// Fetch, if set, replaces the engine's.
	Fetch func(context.Context, broker.Fetch) (broker.Fetched, error)
}

// Close implements Site.
func (Local) Close() {}

func (l Local) allows(topic string) bool {
	return !broker.IsInternal(topic) && (l.Allow == nil || l.Allow(topic))
}

// partition finds the topic of a partition that exists and may be reached.
func (l Local) partition(ctx context.Context, id broker.TopicID, index int32) (broker.Topic, error) {
	topic, err := l.Engine.TopicByID(ctx, id)
	switch {
	case err != nil:
	case !l.allows(topic.Name):
		var why string
		if l.Explain != nil {
			why = l.Explain(topic.Name)
		}
		err = broker.Errorf(CodeForbidden, "the topic with the id %s is not in this token's scopes%s; GET /v1/identity shows them", id, why)
	case index < 0 || index >= topic.Config.Partitions:
		err = broker.Errorf(broker.CodePartitionNotFound, "topic %q has no partition %d", topic.Name, index)
	}
	return topic, err
}

// Topics implements Site.
func (l Local) Topics(ctx context.Context, q Query) (Catalog, error) {
	topics, err := l.Engine.Topics(ctx)
	if err != nil {
		return Catalog{}, err
	}
	catalog := Catalog{Site: tag([]byte(l.Engine.Epoch())), Markers: l.Clustered}
	for _, t := range topics {
		if !q.Has(t.Name) || !l.allows(t.Name) {
			continue
		}
		entry := Entry{Topic: TopicOf(t)}
		if q.Offsets {
			bounds, err := l.Engine.Bounds(ctx, t.ID)
			if broker.CodeOf(err) == broker.CodeTopicNotFound {
				continue
			} else if err != nil {
				return Catalog{}, fmt.Errorf("topic %q: %w", t.Name, err)
			}
			for _, b := range bounds {
				entry.Offsets = append(entry.Offsets, Span{From: b.Start, To: b.Stable})
			}
		}
		catalog.Topics = append(catalog.Topics, entry)
	}
	return catalog, nil
}

// EnsureTopic implements Site.
func (l Local) EnsureTopic(ctx context.Context, name string, like Settings) (Topic, error) {
	topic, err := broker.EnsureTopic(ctx, l.Engine, name, like.Over(l.Defaults))
	if err == nil && topic.Config.Partitions < like.Partitions {
		topic, err = l.Engine.UpdateTopic(ctx, topic.ID, func(c *broker.TopicConfig) { c.Partitions = max(c.Partitions, like.Partitions) })
	}
	return TopicOf(topic), err
}

// Trace implements Site.
func (l Local) Trace(ctx context.Context, p Probe) (Traced, error) {
	if _, err := l.partition(ctx, p.Topic, p.Partition); err != nil {
		return Traced{}, err
	}
	bounds, err := l.Engine.Bounds(ctx, p.Topic)
	if err != nil {
		return Traced{}, err
	}
	return p.Run(ctx, l.NewReader(), bounds[p.Partition])
}
