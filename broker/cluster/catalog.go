package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/watch"
)

// catalog keeps a snapshot of the cluster's topics. What a gateway changes the
// others hear of through the state; what other tools change, they poll for.
type catalog struct {
	e       *Engine
	current atomic.Pointer[snapshot]
	sizes   atomic.Pointer[map[broker.Partition]int64]
	loads   coalescer[struct{}]
	wake    chan struct{}

	mu sync.RWMutex
	// stale holds the topics whose configs must be read again, each with the
	// number of the notice that said so.
	stale    map[broker.TopicID]uint64
	notices  uint64
	allStale bool
}

// topicSettings is what Kafka has no config for. Writing it also tells the other
// gateways that the topic has changed.
type topicSettings struct {
	DedupWindow time.Duration `json:"dedup_window_ns"`
}

func topicKey(id broker.TopicID) string { return topicPrefix + id.String() }

func (c *catalog) init(e *Engine) {
	c.e, c.wake, c.stale = e, make(chan struct{}, 1), map[broker.TopicID]uint64{}
	c.current.Store(&snapshot{})
	c.sizes.Store(&map[broker.Partition]int64{})
	c.loads.query = func() (struct{}, error) { return struct{}{}, c.load() }
}

func (c *catalog) snapshot() *snapshot { return c.current.Load() }

// refresh returns once the snapshot is newer than the call.
func (c *catalog) refresh(ctx context.Context) error {
	_, err := c.loads.do(ctx)
	return err
}

func (c *catalog) markStale(id broker.TopicID) {
	c.mu.Lock()
	c.notices++
	c.stale[id] = c.notices
	c.mu.Unlock()
	watch.Notify(c.wake)
}

func (c *catalog) isStale(id broker.TopicID) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.stale[id] != 0
}

func (c *catalog) anyStale() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.stale) > 0
}

func (c *catalog) maintain() {
	const configsEvery = 10 // refreshes
	ticker := time.NewTicker(c.e.tuning.refreshEvery)
	defer ticker.Stop()
	c.loadSizes()
	for ticks := 0; ; {
		select {
		case <-c.e.running.Done():
			return
		case <-c.wake:
		case <-ticker.C:
			ticks++
			c.mu.Lock()
			c.allStale = c.allStale || ticks%configsEvery == 0
			c.mu.Unlock()
			c.loadSizes()
		}
		_ = c.refresh(c.e.running) // Health reports a cluster that is out of reach
	}
}

func (c *catalog) load() error {
	ctx, cancel := context.WithTimeout(c.e.running, c.e.tuning.readTimeout)
	defer cancel()
	c.mu.Lock()
	stale, allStale := maps.Clone(c.stale), c.allStale
	c.allStale = false
	c.mu.Unlock()

	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.e.clients.admin)
	if err != nil {
		return err
	}
	old := c.snapshot()
	next := &snapshot{byName: map[string]*topic{}, byID: map[broker.TopicID]*topic{}}
	for _, b := range metadata.Brokers {
		next.brokers = append(next.brokers, b.NodeID)
	}
	var topics []*topic
	var undescribed []string
	for i := range metadata.Topics {
		t := c.topicOf(&metadata.Topics[i])
		if t == nil {
			continue
		}
		if was := old.byID[t.ID]; was == nil || allStale || stale[t.ID] != 0 {
			undescribed = append(undescribed, t.kafkaName)
		}
		topics = append(topics, t)
	}
	configs, err := describeConfigs(ctx, c.e.clients.admin, undescribed)
	if err != nil {
		return err
	}
	for _, t := range topics {
		var described bool
		was := old.byID[t.ID]
		if t.configs, described = configs[t.kafkaName]; !described && was != nil {
			t.configs = was.configs
		} else if !described {
			continue // just deleted, or not yet known to the broker that was asked
		}
		if was != nil {
			t.keepLater(was)
		}
		c.complete(t)
		c.add(next, t)
	}
	c.keepUndeleted(ctx, old, next)
	c.current.Store(next)

	c.mu.Lock()
	maps.DeleteFunc(c.stale, func(id broker.TopicID, notice uint64) bool { return stale[id] == notice })
	c.mu.Unlock()
	c.e.watcher.topicsChanged(old, next)
	return nil
}

// topicOf returns nil for a topic that is not Weir's to show.
func (c *catalog) topicOf(m *kmsg.MetadataResponseTopic) *topic {
	if m.Topic == nil || m.ErrorCode != 0 || m.IsInternal || len(m.Partitions) == 0 {
		return nil
	}
	name, visible := c.e.names.inWeir(*m.Topic)
	if !visible && name != c.e.names.stateTopic() {
		return nil
	}
	t := &topic{Topic: broker.Topic{ID: m.TopicID, Name: name}, kafkaName: *m.Topic}
	t.partitions, t.leaderEpochs = make([]broker.Replicas, len(m.Partitions)), make([]int32, len(m.Partitions))
	for _, p := range m.Partitions {
		if p.Partition < 0 || int(p.Partition) >= len(t.partitions) {
			return nil
		}
		t.partitions[p.Partition] = broker.Replicas{Leader: p.Leader, All: p.Replicas, InSync: p.ISR}
		t.leaderEpochs[p.Partition] = p.LeaderEpoch
	}
	return t
}

func (c *catalog) complete(t *topic) {
	replicas := len(t.partitions[0].All)
	for _, p := range t.partitions { // one that is being moved has more for a while
		replicas = min(replicas, len(p.All))
	}
	t.Config = t.configs.TopicConfig(int32(len(t.partitions)), replicas)
	if settings, ok := stored[topicSettings](&c.e.state, topicKey(t.ID)); ok {
		t.Config.DedupWindow = settings.DedupWindow
	}
	t.messageBytes = int(min(t.configs.Int(kafka.MaxMessageBytes, 1<<20), t.configs.Int(kafka.SegmentBytes, 1<<30), maxMessageBytes))
}

func (c *catalog) add(s *snapshot, t *topic) {
	if s.byID[t.ID] = t; t.kafkaName == c.e.names.stateTopic() {
		s.state = t
	} else {
		s.byName[t.Name] = t
	}
}

// keepUndeleted restores the topics that one broker left out and another knows.
// Callers forget their progress in a deleted topic, so a broker that is behind
// must not be taken at its word.
func (c *catalog) keepUndeleted(ctx context.Context, old, next *snapshot) {
	var missing []string
	for id, t := range old.byID {
		if next.byID[id] == nil && next.byName[t.Name] == nil {
			missing = append(missing, t.kafkaName)
		}
	}
	if len(missing) == 0 {
		return
	}
	answered := false
	for _, node := range next.brokers {
		known, err := c.topicsOn(ctx, node, missing...)
		answered = answered || err == nil
		for _, t := range known {
			if was := old.byID[t.ID]; was != nil {
				c.add(next, was)
			}
		}
	}
	for _, t := range old.byID {
		if !answered && slices.Contains(missing, t.kafkaName) {
			c.add(next, t)
		}
	}
}

// topicsOn returns those of the named topics that one broker knows, without their configs.
func (c *catalog) topicsOn(ctx context.Context, node int32, names ...string) ([]*topic, error) {
	response, err := ask[*kmsg.MetadataResponse](ctx, c.e.clients.admin, node, metadataRequest(names...))
	if err != nil {
		return nil, err
	}
	var topics []*topic
	for i := range response.Topics {
		if t := c.topicOf(&response.Topics[i]); t != nil {
			topics = append(topics, t)
		}
	}
	return topics, nil
}

func metadataRequest(names ...string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

// describeConfigs leaves out the topics that are unknown, and gives nil for
// those whose configs Weir may not read.
func describeConfigs(ctx context.Context, from kmsg.Requestor, names []string) (map[string]kafka.Configs, error) {
	if len(names) == 0 {
		return nil, nil
	}
	wanted := append(slices.Collect(maps.Keys(kafka.ConfigsOf(broker.TopicConfig{}))), kafka.UncleanElection)
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range names {
		request.Resources = append(request.Resources,
			kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: wanted})
	}
	response, err := request.RequestWith(ctx, from)
	if err != nil {
		return nil, err
	}
	all := make(map[string]kafka.Configs, len(names))
	for _, r := range response.Resources {
		switch err := kerr.ErrorForCode(r.ErrorCode); {
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			all[r.ResourceName] = nil
		case err == nil:
			all[r.ResourceName] = kafka.Configs{}
			for _, config := range r.Configs {
				if config.Value != nil {
					all[r.ResourceName][config.Name] = *config.Value
				}
			}
		}
	}
	return all, nil
}

// loadSizes is best effort, since it needs an ACL on the whole cluster.
func (c *catalog) loadSizes() {
	ctx, cancel := context.WithTimeout(c.e.running, c.e.tuning.readTimeout/2)
	defer cancel()
	known, sizes := c.snapshot(), map[broker.Partition]int64{}
	for _, node := range known.brokers {
		response, err := ask[*kmsg.DescribeLogDirsResponse](ctx, c.e.clients.watcher, node, kmsg.NewPtrDescribeLogDirsRequest())
		if err != nil {
			continue
		}
		for _, dir := range response.Dirs {
			for _, rt := range dir.Topics {
				name, visible := c.e.names.inWeir(rt.Topic)
				if t := known.byName[name]; visible && t != nil {
					for _, rp := range rt.Partitions {
						p := broker.Partition{Topic: t.ID, Index: rp.Partition}
						sizes[p] = max(sizes[p], rp.Size)
					}
				}
			}
		}
	}
	c.sizes.Store(&sizes)
}
