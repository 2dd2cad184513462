package cluster

import (
	"cmp"
	"context"
	"slices"

	"github.com/eventweir/weir/broker"
)

// Topic implements broker.Engine. Only a name that is not known costs a request.
func (e *Engine) Topic(ctx context.Context, name string) (broker.Topic, error) {
	t := e.catalog.snapshot().byName[name]
	if t == nil || e.catalog.isStale(t.ID) {
		if err := e.lookFor(ctx, name, t != nil); err != nil && t == nil {
			return broker.Topic{}, unavailable(ctx, "look for a topic", err)
		}
		t = e.catalog.snapshot().byName[name]
	}
	if t == nil {
		return broker.Topic{}, broker.Errorf(broker.CodeTopicNotFound, "topic %q does not exist", name)
	}
	return t.Topic, nil
}

// lookFor brings the catalog up to date, unless Kafka has no such topic either.
func (e *Engine) lookFor(ctx context.Context, name string, known bool) error {
	kafkaName, usable := e.names.inKafka(name)
	if !usable {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, e.tuning.readTimeout)
	defer cancel()
	if !known {
		response, err := metadataRequest(kafkaName).RequestWith(ctx, e.clients.admin)
		if err != nil || len(response.Topics) != 1 || response.Topics[0].ErrorCode != 0 {
			return err
		}
	}
	return e.refreshTopics(ctx)
}

// refreshTopics makes the catalog show every change that has returned, on any gateway.
func (e *Engine) refreshTopics(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, e.tuning.readTimeout)
	defer cancel()
	if err := e.state.catchUp(ctx); err != nil {
		return err
	}
	return e.catalog.refresh(ctx)
}

// TopicByID implements broker.Engine.
func (e *Engine) TopicByID(ctx context.Context, id broker.TopicID) (broker.Topic, error) {
	t, err := e.topicOf(ctx, broker.Partition{Topic: id})
	if err != nil {
		return broker.Topic{}, err
	}
	return t.Topic, nil
}

// topicOf returns the topic that has a partition, asking Kafka before it says that none does.
func (e *Engine) topicOf(ctx context.Context, p broker.Partition) (*topic, error) {
	_, missing := e.catalog.snapshot().partition(p)
	if missing != nil || e.catalog.isStale(p.Topic) {
		if err := e.refreshTopics(ctx); err != nil && missing != nil {
			return nil, unavailable(ctx, "look for a topic", err)
		}
	}
	return e.catalog.snapshot().partition(p)
}

// Topics implements broker.Engine. A topic that another tool has made or
// deleted may take a few seconds to show.
func (e *Engine) Topics(ctx context.Context) ([]broker.Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, e.tuning.readTimeout/5)
	defer cancel()
	if e.state.catchUp(ctx) == nil && e.catalog.anyStale() {
		_ = e.catalog.refresh(ctx) // the last list is better than none
	}
	known := e.catalog.snapshot()
	topics := make([]broker.Topic, 0, len(known.byName))
	for _, t := range known.byName {
		topics = append(topics, t.Topic)
	}
	slices.SortFunc(topics, func(a, b broker.Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics, nil
}

// TopicDefaults implements broker.Engine: up to three replicas, and a majority in sync.
func (e *Engine) TopicDefaults() broker.TopicConfig { return e.defaults }

// Replicas implements broker.Engine.
func (e *Engine) Replicas(ctx context.Context, id broker.TopicID) ([]broker.Replicas, error) {
	t, err := e.topicOf(ctx, broker.Partition{Topic: id})
	if err != nil {
		return nil, err
	}
	replicas := make([]broker.Replicas, len(t.partitions))
	for i, p := range t.partitions {
		replicas[i] = broker.Replicas{Leader: p.Leader, All: slices.Clone(p.All), InSync: slices.Clone(p.InSync)}
	}
	return replicas, nil
}
