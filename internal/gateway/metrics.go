package gateway

import (
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/metrics"
)

func newMetrics(store *storage, coordinator *groups.Coordinator, jobs *pipeline) *metrics.Metrics {
	return metrics.New(metrics.Sources{
		Store: store.local, Dedup: store.ids, Groups: coordinator,
		Sources: jobs.sources, Enrichers: jobs.enrichers, Rules: jobs.rules, Connectors: jobs.connectors, Logger: jobs.logger,
	})
}
