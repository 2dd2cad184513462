package metrics

import (
	"context"
	"maps"
	"sync"

	"github.com/eventweir/weir/broker"
)

var (
	clusterShards      = gauge("cluster_shards", "Shards into which the groups and jobs of all gateways are divided.")
	clusterOwnedShards = gauge("cluster_owned_shards", "Shards that this gateway owns.")
	clusterTakeovers   = counter("cluster_takeovers_total", "Shards that this gateway has taken over from another.")
	clusterCommits     = counter("cluster_commits_total", "Commits that this gateway has stored in Kafka.")
	clusterRounds      = counter("cluster_transactions_total", "Kafka transactions that those commits shared.")
	clusterUnknown     = counter("cluster_unknown_outcomes_total", "Kafka transactions whose outcome this gateway could not learn.")
)

// ClusterStats is one gateway's part in a Kafka cluster.
type ClusterStats struct {
	Shards, OwnedShards                               int
	Takeovers, Commits, Transactions, UnknownOutcomes int64
}

// Cluster is an engine on Kafka, through which this gateway's appends are counted.
type Cluster struct {
	broker.Engine
	read func() ClusterStats

	mu       sync.Mutex
	appended map[broker.TopicID]appended
}

type appended struct{ events, bytes int64 }

// NewCluster wraps an engine.
func NewCluster(engine broker.Engine, read func() ClusterStats) *Cluster {
	return &Cluster{Engine: engine, read: read, appended: map[broker.TopicID]appended{}}
}

// Commit implements broker.Engine.
func (c *Cluster) Commit(ctx context.Context, commit broker.Commit) ([]broker.Placement, error) {
	placements, err := c.Engine.Commit(ctx, commit)
	if err != nil {
		return nil, err
	}
	var run appended // of one topic
	for i := range commit.Appends {
		a := &commit.Appends[i]
		if !placements[i].Duplicate {
			run.events, run.bytes = run.events+1, run.bytes+int64(a.Event.Size())
		}
		if i+1 == len(commit.Appends) || commit.Appends[i+1].Partition.Topic != a.Partition.Topic {
			c.add(a.Partition.Topic, run)
			run = appended{}
		}
	}
	return placements, nil
}

func (c *Cluster) add(topic broker.TopicID, more appended) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sum := c.appended[topic]
	c.appended[topic] = appended{sum.events + more.events, sum.bytes + more.bytes}
}

// collect reports the shards and returns the topics. It forgets those that are gone.
func (c *Cluster) collect(ctx context.Context, out sink) ([]broker.TopicStats, error) {
	s := c.read()
	out.put(clusterShards, float64(s.Shards))
	out.put(clusterOwnedShards, float64(s.OwnedShards))
	out.put(clusterTakeovers, float64(s.Takeovers))
	out.put(clusterCommits, float64(s.Commits))
	out.put(clusterRounds, float64(s.Transactions))
	out.put(clusterUnknown, float64(s.UnknownOutcomes))

	c.mu.Lock()
	gone := maps.Clone(c.appended) // before the topics are listed, so that no new one seems so
	c.mu.Unlock()
	topics, err := c.Topics(ctx)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := make([]broker.TopicStats, len(topics))
	for i, t := range topics {
		sum := c.appended[t.ID]
		stats[i] = broker.TopicStats{ID: t.ID, Name: t.Name, Partitions: int(t.Config.Partitions), Events: sum.events, Bytes: sum.bytes}
		delete(gone, t.ID)
	}
	for id := range gone {
		delete(c.appended, id)
	}
	return stats, nil
}
