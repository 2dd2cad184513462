package main

import (
	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/metrics"
)

func newMetrics(store *local.Engine, engine *dedup.Engine, coordinator *groups.Coordinator, jobs *pipeline) *metrics.Metrics {
	return metrics.New(metrics.Sources{
		Store: store, Dedup: engine, Groups: coordinator,
		Sources: jobs.sources, Enrichers: jobs.enrichers, Rules: jobs.rules, Logger: jobs.logger,
	})
}
