package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// journal implements broker.DiskObserver.
type journal struct{ sync, commits, bytes, checkpoint prometheus.Histogram }

func newJournal(r prometheus.Registerer) *journal {
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return promauto.With(r).NewHistogram(prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets})
	}
	return &journal{
		sync:       histogram("journal_sync_duration_seconds", "Time to make one round of commits durable.", latencyBuckets),
		commits:    histogram("journal_round_commits", "Commits that shared one sync.", prometheus.ExponentialBuckets(1, 2, 11)),
		bytes:      histogram("journal_round_bytes", "Bytes that shared one sync.", prometheus.ExponentialBuckets(1024, 4, 8)),
		checkpoint: histogram("checkpoint_duration_seconds", "Time to save a checkpoint.", prometheus.ExponentialBuckets(.004, 4, 8)),
	}
}

func (j *journal) Synced(commits, bytes int, took time.Duration) {
	j.sync.Observe(took.Seconds())
	j.commits.Observe(float64(commits))
	j.bytes.Observe(float64(bytes))
}

func (j *journal) Checkpointed(took time.Duration) { j.checkpoint.Observe(took.Seconds()) }
