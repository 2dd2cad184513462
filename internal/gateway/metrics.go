package gateway

import (
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/cluster"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/metrics"
)

func newMetrics(store *storage, coordinator *groups.Coordinator, jobs *pipeline) *metrics.Metrics {
	from := metrics.Sources{
		Cluster: store.counted, Dedup: store.ids, Groups: coordinator,
		Sources: jobs.sources, Enrichers: jobs.enrichers, Rules: jobs.rules, Connectors: jobs.connectors, Logger: jobs.logger,
	}
	if store.local != nil {
		from.Disk = store.local
	}
	return metrics.New(from)
}

func countAppends(engine broker.Engine, kafka *cluster.Engine) *metrics.Cluster {
	return metrics.NewCluster(engine, func() metrics.ClusterStats {
		s := kafka.Stats()
		return metrics.ClusterStats{
			Shards: s.Shards, OwnedShards: s.OwnedShards,
			Takeovers: s.Takeovers, Commits: s.Commits, Transactions: s.Transactions, UnknownOutcomes: s.UnknownOutcomes,
		}
	})
}
