package local

import (
	"context"
	"time"

	"github.com/eventweir/weir/broker"
)

// CreateTopic implements broker.Engine.
func (e *Engine) CreateTopic(_ context.Context, name string, config broker.TopicConfig) (broker.Topic, error) {
	t := broker.Topic{ID: broker.NewTopicID(), Name: name, Config: config}
	err := e.run(func() error {
		switch {
		case e.catalog.byName[name] != nil:
			return broker.Errorf(broker.CodeTopicExists, "topic %q already exists", name)
		case len(e.catalog.byName) >= e.opts.MaxTopics:
			return broker.Errorf(broker.CodeLimitReached,
				"cannot create topic %q: there are %d topics, the limit; delete one or raise --max-topics", name, len(e.catalog.byName))
		}
		return e.writeTopic(t, 0)
	})
	if err != nil {
		return broker.Topic{}, err
	}
	return t, nil
}

// UpdateTopic implements broker.Engine.
func (e *Engine) UpdateTopic(_ context.Context, id broker.TopicID, change func(*broker.TopicConfig)) (broker.Topic, error) {
	var t broker.Topic
	err := e.run(func() error {
		old, err := e.catalog.topic(id)
		if err != nil {
			return err
		}
		t = old.Topic
		if change(&t.Config); t == old.Topic {
			return nil
		}
		return e.writeTopic(t, old.Config.Partitions)
	})
	if err != nil {
		return broker.Topic{}, err
	}
	return t, nil
}

func (e *Engine) writeTopic(t broker.Topic, hadPartitions int32) error {
	if err := t.Config.Validate(); err != nil {
		return err
	}
	switch added := int(t.Config.Partitions - hadPartitions); {
	case t.Config.ReplicationFactor > 1:
		return broker.Errorf(broker.CodeInvalidConfig,
			"replication_factor is %d, but this Weir stores topics on its own disk alone; to replicate, run it on a Kafka cluster with --kafka",
			t.Config.ReplicationFactor)
	case added < 0:
		return broker.Errorf(broker.CodeInvalidConfig,
			"partitions is %d, but topic %q has %d and they can only grow", t.Config.Partitions, t.Name, hadPartitions)
	case added > 0 && e.catalog.partitions+added > e.opts.MaxPartitions:
		return broker.Errorf(broker.CodeLimitReached,
			"topic %q would bring the partitions of all topics to %d; the limit is %d (--max-partitions)",
			t.Name, e.catalog.partitions+added, e.opts.MaxPartitions)
	}
	return e.write(&request{ops: ops(nil).putTopic(t)})
}

// DeleteTopic implements broker.Engine.
func (e *Engine) DeleteTopic(_ context.Context, id broker.TopicID) error {
	err := e.run(func() error {
		if _, err := e.catalog.topic(id); err != nil {
			return err
		}
		return e.write(&request{ops: ops(nil).deleteTopic(id)})
	})
	if err == nil {
		e.reclaim()
	}
	return err
}

// Truncate implements broker.Engine.
func (e *Engine) Truncate(_ context.Context, id broker.TopicID, before time.Time) error {
	t, err := e.catalog.topic(id)
	if err != nil {
		return err
	}
	var trims []trim
	for i, partition := range t.partitions {
		start, err := partition.OffsetAt(before)
		if err != nil {
			return e.readError(err)
		}
		trims = append(trims, trim{broker.Partition{Topic: id, Index: int32(i)}, start})
	}
	if err := e.run(func() error { return e.writeTrims(trims) }); err != nil {
		return err
	}
	e.reclaim()
	return nil
}
