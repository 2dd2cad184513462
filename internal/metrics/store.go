package metrics

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/dedup"
)

var (
	engineHealthy  = gauge("engine_healthy", "1 while writes can be made durable; 0 once the disk has failed, or while Kafka is out of reach.")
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
	broker.TopicStats
	ids dedup.TopicStats
}

// store reports the engine and its topics.
type store struct {
	from Sources

	mu     sync.Mutex // held from reading to reporting, so that the ledger sees counts in order
	topics *ledger[topic]
}

func newStore(from Sources) *store {
	columns := []column[topic]{
		{
			family: counter("topic_published_events_total", "Events stored, by any writer.", "topic"),
			of:     func(t *topic) float64 { return float64(t.Events) },
		},
		{
			family: counter("topic_published_bytes_total", "Bytes stored; on the local engine, after compression.", "topic"),
			of:     func(t *topic) float64 { return float64(t.Bytes) },
		},
		{
			family: counter("topic_duplicate_events_total", "Events not stored because their id already was.", "topic"),
			of:     func(t *topic) float64 { return float64(t.ids.Duplicates) },
		},
		{
			family: gauge("topic_dedup_shortfall_seconds", "How much less than dedup_window ids are remembered for.", "topic"),
			of:     func(t *topic) float64 { return t.ids.Shortfall.Seconds() }, worst: true,
		},
	}
	if from.Disk != nil {
		columns = append(columns, column[topic]{
			family: gauge("topic_stored_bytes", "Space that the topic's events take.", "topic"),
			of:     func(t *topic) float64 { return float64(t.StoredBytes) },
		})
	}
	return &store{from: from, topics: newLedger(func(t *topic) (string, string) { return t.Name, string(t.ID[:]) }, columns...)}
}

func (s *store) collect(ctx context.Context, out sink) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats, err := s.collectEngine(ctx, out)
	engine := s.from.Dedup
	out.put(engineHealthy, oneIf(engine.Health() == nil))

	ids := engine.Stats(ctx)
	topics := make([]topic, len(stats))
	var public, partitions float64
	for i, t := range stats {
		topics[i] = topic{t, ids[t.ID]}
		public += oneIf(!broker.IsInternal(t.Name))
		partitions += float64(t.Partitions)
	}
	s.topics.report(out, topics)
	out.put(topicCount, public)
	out.put(partitionCount, partitions)
	return errors.Join(err, collectTransactions(ctx, out, engine))
}

// collectEngine reports what only one kind of engine has, and returns the topics.
func (s *store) collectEngine(ctx context.Context, out sink) ([]broker.TopicStats, error) {
	if s.from.Disk == nil {
		return s.from.Cluster.collect(ctx, out)
	}
	stats, err := s.from.Disk.Stats()
	if err == nil {
		out.put(diskFree, float64(stats.FreeBytes))
	}
	out.put(diskReserved, float64(stats.ReservedBytes))
	out.put(journalBacklog, float64(stats.BacklogBytes))
	var used int64
	for _, t := range stats.Topics {
		used += t.StoredBytes
	}
	out.put(diskUsed, float64(used))
	return stats.Topics, err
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
