// Package metrics serves Weir's Prometheus metrics. No other package imports
// the Prometheus client.
//
// Requests and journal rounds are observed as they happen. Everything else is
// read at each scrape from the plain counters of the package that owns it, so a
// series lasts only as long as what it describes.
//
// Every label is bounded: routes and statuses by the API, jobs by their limit,
// and topics and groups by a ledger that folds the rest together.
package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/alerts/enrich"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/cdc"
	"github.com/eventweir/weir/connect"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/version"
)

const (
	// maxScrapes may be under way at once. Further ones get 503.
	maxScrapes = 4
	// collectTimeout bounds what one collector waits for.
	collectTimeout = 3 * time.Second
)

// Disk is an engine with a disk of its own.
type Disk interface {
	Stats() (broker.DiskStats, error)
	Observe(broker.DiskObserver)
}

// Sources are the parts of a running Weir. All are required, but only one of Disk and Cluster.
type Sources struct {
	Disk       Disk
	Cluster    *Cluster
	Dedup      *dedup.Engine
	Groups     *groups.Coordinator
	Sources    *cdc.Service
	Enrichers  *enrich.Service
	Rules      *alerts.Service
	Connectors *connect.Service
	Logger     *slog.Logger
}

// Metrics implements api.Metrics.
type Metrics struct {
	*requests
	registry *prometheus.Registry
	handler  http.Handler
}

// New starts observing from.
func New(from Sources) *Metrics {
	registry := prometheus.NewRegistry()
	if from.Disk != nil {
		from.Disk.Observe(newJournal(registry))
	}
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector(collectBuild),
		collector(newStore(from).collect),
		collector(func(ctx context.Context, out sink) error { collectCache(ctx, out, from.Dedup); return nil }),
		collector(newConsumers(from.Groups.Stats).collect),
		collector(func(_ context.Context, out sink) error { collectJobs(out, from); return nil }),
	)
	return &Metrics{
		requests: newRequests(registry),
		registry: registry,
		// What cannot be measured is logged and counted, and the rest is served.
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{
			ErrorHandling:       promhttp.ContinueOnError,
			ErrorLog:            slog.NewLogLogger(from.Logger.Handler(), slog.LevelWarn),
			Registry:            registry,
			MaxRequestsInFlight: maxScrapes,
		}),
	}
}

// Handler serves a scrape.
func (m *Metrics) Handler() http.Handler { return m.handler }

var buildInfo = gauge("build_info", "Always 1; the labels name the release.", "version", "go_version")

func collectBuild(_ context.Context, out sink) error {
	out.put(buildInfo, 1, version.String(), runtime.Version())
	return nil
}
