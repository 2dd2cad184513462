package local

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/log"
)

// catalog is the durable state other than records. Only the committer changes
// it, so the committer reads it without the mutex.
type catalog struct {
	mu         sync.RWMutex
	byName     map[string]*topic
	byID       map[broker.TopicID]*topic
	partitions int
	txns       txnTable
	producers  map[string]*producer // Kafka's transactional ones, by name
	sequences  sequenceTable
	// These are trees for their ordered scans, and because a checkpoint can copy
	// one in constant time.
	offsets *btree.BTreeG[broker.GroupOffset]
	state   *btree.Map[string, []byte]
}

// topic is immutable: a change replaces it.
type topic struct {
	broker.Topic
	partitions []*log.Partition
	appended   *appended
}

func (c *catalog) init() {
	c.byName, c.byID = map[string]*topic{}, map[broker.TopicID]*topic{}
	c.txns.init()
	c.producers = map[string]*producer{}
	c.sequences.init()
	c.state = new(btree.Map[string, []byte])
	c.offsets = btree.NewBTreeGOptions(func(a, b broker.GroupOffset) bool {
		switch {
		case a.Group != b.Group:
			return a.Group < b.Group
		case a.Partition.Topic != b.Partition.Topic:
			return string(a.Partition.Topic[:]) < string(b.Partition.Topic[:])
		}
		return a.Partition.Index < b.Partition.Index
	}, btree.Options{NoLocks: true})
}

// policy rolls a segment after a quarter of the retention, so that no record
// outstays it by more than that.
func policy(config broker.TopicConfig) log.Policy {
	age := 24 * time.Hour
	if config.Retention != broker.Forever {
		age = min(age, max(config.Retention/4, time.Second))
	}
	return log.Policy{SegmentBytes: config.SegmentBytes, SegmentAge: age}
}

func (c *catalog) topic(id broker.TopicID) (*topic, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if t := c.byID[id]; t != nil {
		return t, nil
	}
	return nil, errDeleted(id)
}

func errDeleted(id broker.TopicID) error {
	return broker.Errorf(broker.CodeTopicNotFound, "the topic with id %s has been deleted", id)
}

func (c *catalog) partition(p broker.Partition) (*topic, *log.Partition, error) {
	t, err := c.topic(p.Topic)
	if err != nil {
		return nil, nil, err
	}
	if p.Index < 0 || int(p.Index) >= len(t.partitions) {
		return nil, nil, broker.Errorf(broker.CodePartitionNotFound,
			"partition %d does not exist; topic %q has partitions 0 to %d", p.Index, t.Name, len(t.partitions)-1)
	}
	return t, t.partitions[p.Index], nil
}

// topics returns every topic, sorted by name.
func (c *catalog) topics() []*topic {
	c.mu.RLock()
	topics := slices.Collect(maps.Values(c.byID))
	c.mu.RUnlock()
	slices.SortFunc(topics, func(a, b *topic) int { return strings.Compare(a.Name, b.Name) })
	return topics
}

// Topic implements broker.Engine.
func (e *Engine) Topic(_ context.Context, name string) (broker.Topic, error) {
	e.catalog.mu.RLock()
	defer e.catalog.mu.RUnlock()
	if t := e.catalog.byName[name]; t != nil {
		return t.Topic, nil
	}
	return broker.Topic{}, broker.Errorf(broker.CodeTopicNotFound, "topic %q does not exist", name)
}

// TopicByID implements broker.Engine.
func (e *Engine) TopicByID(_ context.Context, id broker.TopicID) (broker.Topic, error) {
	t, err := e.catalog.topic(id)
	if err != nil {
		return broker.Topic{}, err
	}
	return t.Topic, nil
}

// Topics implements broker.Engine.
func (e *Engine) Topics(context.Context) ([]broker.Topic, error) {
	var topics []broker.Topic
	for _, t := range e.catalog.topics() {
		topics = append(topics, t.Topic)
	}
	return topics, nil
}

// Offsets implements broker.Engine.
func (e *Engine) Offsets(_ context.Context, group string) (map[broker.Partition]int64, error) {
	e.catalog.mu.RLock()
	defer e.catalog.mu.RUnlock()
	offsets := map[broker.Partition]int64{}
	e.catalog.offsets.Ascend(broker.GroupOffset{Group: group}, func(o broker.GroupOffset) bool {
		if o.Group == group {
			offsets[o.Partition] = o.Offset
		}
		return o.Group == group
	})
	return offsets, nil
}

// State implements broker.Engine.
func (e *Engine) State(_ context.Context, prefix string) ([]broker.State, error) {
	e.catalog.mu.RLock()
	defer e.catalog.mu.RUnlock()
	var found []broker.State
	e.catalog.state.Ascend(prefix, func(key string, value []byte) bool {
		matches := strings.HasPrefix(key, prefix)
		if matches {
			found = append(found, broker.State{Key: key, Value: value})
		}
		return matches
	})
	return found, nil
}
