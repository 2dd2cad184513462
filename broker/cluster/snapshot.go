package cluster

import (
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
)

// snapshot is the cluster's topics as last seen. It never changes.
type snapshot struct {
	brokers []int32
	byName  map[string]*topic
	// byID includes state, which callers have no way to name.
	byID  map[broker.TopicID]*topic
	state *topic
}

type topic struct {
	broker.Topic
	kafkaName string
	// configs is nil if Weir may not read them.
	configs    kafka.Configs
	partitions []broker.Replicas
	// leaderEpochs counts each partition's elections, or holds -1.
	leaderEpochs []int32
	// messageBytes is the largest batch that Kafka takes.
	messageBytes int
}

func errNoTopic(id broker.TopicID) error {
	return broker.Errorf(broker.CodeTopicNotFound, "the topic with id %s has been deleted", id)
}

// partition returns the topic that has p.
func (s *snapshot) partition(p broker.Partition) (*topic, error) {
	t := s.byID[p.Topic]
	switch {
	case t == nil:
		return nil, errNoTopic(p.Topic)
	case p.Index < 0 || p.Index >= t.Config.Partitions:
		return nil, broker.Errorf(broker.CodePartitionNotFound,
			"partition %d does not exist; topic %q has partitions 0 to %d", p.Index, t.Name, t.Config.Partitions-1)
	}
	return t, nil
}

// keepLater takes from an earlier sight of the topic what a broker that is behind
// would undo. A deposed leader may still answer, and would give stale state.
func (t *topic) keepLater(was *topic) {
	for i, epoch := range was.leaderEpochs {
		if i == len(t.partitions) {
			t.partitions, t.leaderEpochs = append(t.partitions, was.partitions[i]), append(t.leaderEpochs, epoch)
		} else if t.leaderEpochs[i] >= 0 && t.leaderEpochs[i] < epoch {
			t.partitions[i], t.leaderEpochs[i] = was.partitions[i], epoch
		}
	}
}

func (t *topic) allPartitions() []broker.Partition {
	all := make([]broker.Partition, len(t.partitions))
	for i := range all {
		all[i] = broker.Partition{Topic: t.ID, Index: int32(i)}
	}
	return all
}

// checkWritable refuses a partition that Kafka would. That must happen before it
// joins a transaction, which could then not even be aborted until it recovers.
func (t *topic) checkWritable(index int32) error {
	p := t.partitions[index]
	if p.Leader < 0 {
		return broker.Errorf(broker.CodeUnavailable,
			"partition %d of topic %q has no leader; bring back one of its brokers %v", index, t.Name, p.All)
	}
	if len(p.InSync) < t.Config.MinInsyncReplicas {
		return t.errTooFewReplicas(index)
	}
	return nil
}

func (t *topic) errTooFewReplicas(index int32) error {
	return broker.Errorf(broker.CodeUnavailable,
		"partition %d of topic %q has fewer in-sync replicas than its min_insync_replicas of %d; nothing was stored; bring back its brokers %v, or lower min_insync_replicas",
		index, t.Name, t.Config.MinInsyncReplicas, t.partitions[index].All)
}
