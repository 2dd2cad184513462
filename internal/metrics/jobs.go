package metrics

import (
	"time"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/alerts/enrich"
	"github.com/eventweir/weir/cdc"
	"github.com/eventweir/weir/connect"
	"github.com/eventweir/weir/internal/supervise"
)

// A job's name is bounded by supervise.MaxJobs. Prometheus keeps the label "job" for itself.
var (
	jobState = gauge("job_state", "1 for the state that a source, enricher, rule or connector is in, and 0 for the others.", "kind", "name", "state")

	sourceEvents      = counter("source_events_total", "Changes and snapshot rows stored.", "source")
	sourceLagBytes    = gauge("source_lag_bytes", "WAL that Postgres has written beyond what is stored.", "source")
	sourceLag         = gauge("source_lag_seconds", "Age of the last stored transaction while there is more to read.", "source")
	sourceRetainedWAL = gauge("source_retained_wal_bytes", "WAL that the source's slot keeps Postgres from removing.", "source")

	enricherEvents = counter("enricher_events_total", "Input events by what became of them.", "enricher", "outcome")

	windowEntries   = gauge("window_entries", "What a window holds, of its max_entries.", "enricher", "window")
	windowUncounted = counter("window_uncounted_events_total", "Events that a window did not count, by the reason.", "enricher", "window", "reason")

	ruleAlerts           = counter("rule_alerts_total", "Alerts raised.", "rule")
	ruleDuplicates       = counter("rule_duplicate_events_total", "Events that raised no alert because their id already had.", "rule")
	ruleWithoutThreshold = counter("rule_without_threshold_events_total", "Events for which no threshold was set.", "rule")

	connectorEvents = counter("connector_events_total", "Events that a connector has carried.", "connector")
	connectorLag    = gauge("connector_lag_events", "Events that wait for a connector.", "connector")
	mirrorMissed    = counter("mirror_missed_events_total", "Offsets that a mirror's source lost before they were copied.", "connector")
	mirrorHeld      = gauge("mirror_held_partitions", "Partitions that a mirror cannot copy until a problem is put right.", "connector")
	mirrorLanes     = gauge("mirror_lanes", "Lanes of a mirror that this gateway runs.", "connector")
)

var states = []supervise.State{
	supervise.Starting, supervise.Snapshotting, supervise.Streaming, supervise.Retrying, supervise.Paused, supervise.Failed,
}

func collectJobs(out sink, from Sources) {
	collectKind(out, "source", from.Sources.Supervisor, func(name string, p cdc.Progress) {
		out.put(sourceEvents, float64(p.Events), name)
		out.put(sourceLagBytes, float64(p.LagBytes), name)
		out.put(sourceLag, time.Duration(p.Lag).Seconds(), name)
		out.put(sourceRetainedWAL, float64(p.RetainedWALBytes), name)
	})
	collectKind(out, "enricher", from.Enrichers.Supervisor, func(name string, p enrich.Progress) {
		out.put(enricherEvents, float64(p.Enriched), name, "enriched")
		out.put(enricherEvents, float64(p.Dropped), name, "dropped")
		out.put(enricherEvents, float64(p.DeadLettered), name, "dead_lettered")
		for window, w := range p.Windows {
			out.put(windowEntries, float64(w.Entries), name, window)
			out.put(windowUncounted, float64(w.Late), name, window, "late")
			out.put(windowUncounted, float64(w.Duplicates), name, window, "duplicate")
			out.put(windowUncounted, float64(w.Overflowed), name, window, "overflow")
		}
	})
	collectKind(out, "rule", from.Rules.Supervisor, func(name string, p alerts.Progress) {
		out.put(ruleAlerts, float64(p.Alerts), name)
		out.put(ruleDuplicates, float64(p.Duplicates), name)
		out.put(ruleWithoutThreshold, float64(p.WithoutThreshold), name)
	})
	collectKind(out, "connector", from.Connectors.Supervisor, func(name string, p connect.Progress) {
		out.put(connectorEvents, float64(p.Events), name)
		out.put(connectorLag, float64(p.Lag), name)
		if p.Mirror != nil {
			out.put(mirrorMissed, float64(p.Mirror.Missed), name)
			out.put(mirrorHeld, float64(p.Mirror.Held), name)
			out.put(mirrorLanes, float64(len(p.Mirror.Lanes)), name)
		}
	})
}

func collectKind[D supervise.Definition, P any](out sink, kind string, jobs *supervise.Supervisor[D, P], progress func(name string, p P)) {
	for _, name := range jobs.Names() {
		status, err := jobs.Status(name)
		if err != nil || status.Remote {
			continue // it has just been deleted, or its owner reports it
		}
		for _, state := range states {
			out.put(jobState, oneIf(state == status.State), kind, name, string(state))
		}
		progress(name, status.Progress)
	}
}
