package metrics

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/broker/local"
)

var (
	engineHealthy  = gauge("engine_healthy", "1 while writes can be made durable; 0 once the disk has failed.")
	journalBacklog = gauge("journal_backlog_bytes", "Journal written since the last checkpoint.")
	diskUsed       = gauge("disk_used_bytes", "Space that the events of all topics take.")
	diskFree       = gauge("disk_free_bytes", "Space left on the data directory's file system.")
	diskReserved   = gauge("disk_reserved_bytes", "Free space below which events are refused.")
	topicCount     = gauge("topics", "Topics, less internal ones.")
	partitionCount = gauge("partitions", "Partitions of all topics.")

	openTransactions  = gauge("transactions_open", "Open transactions.")
	oldestTransaction = gauge("transaction_oldest_age_seconds", "Age of the oldest open transaction, or 0.")

	redisUp       = gauge("redis_up", "1 if Redis answered a ping during this scrape.")
	cacheBytes    = gauge("dedup_memory_bytes", "Memory that the in-process cache of ids takes.")
	cacheMaxBytes = gauge("dedup_memory_limit_bytes", "The cap on that cache.")
)

type topic struct {
	local.TopicStats
	ids dedup.TopicStats
}

// store reports the engine and its topics.
type store struct {
	engine *local.Engine
	dedup  *dedup.Engine

	mu     sync.Mutex // held from reading to reporting, so that the ledger sees counts in order
	topics *ledger[topic]
}

func newStore(engine *local.Engine, ids *dedup.Engine) *store {
	return &store{engine: engine, dedup: ids, topics: newLedger(
		func(t *topic) (string, string) { return t.Name, string(t.ID[:]) },
		column[topic]{
			family: counter("topic_published_events_total", "Events stored, by any writer.", "topic"),
			of:     func(t *topic) float64 { return float64(t.Events) },
		},
		column[topic]{
			family: counter("topic_published_bytes_total", "Bytes stored, after compression.", "topic"),
			of:     func(t *topic) float64 { return float64(t.Bytes) },
		},
		column[topic]{
			family: gauge("topic_stored_bytes", "Space that the topic's events take.", "topic"),
			of:     func(t *topic) float64 { return float64(t.StoredBytes) },
		},
		column[topic]{
			family: counter("topic_duplicate_events_total", "Events not stored because their id already was.", "topic"),
			of:     func(t *topic) float64 { return float64(t.ids.Duplicates) },
		},
		column[topic]{
			family: gauge("topic_dedup_shortfall_seconds", "How much less than dedup_window ids are remembered for.", "topic"),
			of:     func(t *topic) float64 { return t.ids.Shortfall.Seconds() }, worst: true,
		},
	)}
}

func (s *store) collect(ctx context.Context, out sink) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats, diskErr := s.engine.Stats()
	if diskErr == nil {
		out.put(diskFree, float64(stats.FreeBytes))
	}
	out.put(diskReserved, float64(stats.ReservedBytes))
	out.put(journalBacklog, float64(stats.BacklogBytes))
	out.put(engineHealthy, oneIf(s.engine.Health() == nil))

	ids := s.dedup.Stats(ctx)
	topics := make([]topic, len(stats.Topics))
	var public, partitions, used float64
	for i, t := range stats.Topics {
		topics[i] = topic{t, ids[t.ID]}
		public += oneIf(!broker.IsInternal(t.Name))
		partitions += float64(t.Partitions)
		used += float64(t.StoredBytes)
	}
	s.topics.report(out, topics)
	out.put(topicCount, public)
	out.put(partitionCount, partitions)
	out.put(diskUsed, used)
	return errors.Join(diskErr, collectTransactions(ctx, out, s.engine))
}

func collectTransactions(ctx context.Context, out sink, engine broker.Transactor) error {
	open, err := engine.Transactions(ctx)
	if err != nil {
		return err
	}
	var age time.Duration
	if len(open) > 0 {
		age = time.Since(open[0].Began)
	}
	out.put(openTransactions, float64(len(open)))
	out.put(oldestTransaction, age.Seconds())
	return nil
}

func collectCache(ctx context.Context, out sink, engine *dedup.Engine) {
	if cache := engine.CacheStats(ctx); cache.Redis {
		out.put(redisUp, oneIf(cache.Reachable))
	} else {
		out.put(cacheBytes, float64(cache.Bytes))
		out.put(cacheMaxBytes, float64(cache.MaxBytes))
	}
}
