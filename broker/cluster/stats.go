package cluster

import "sync/atomic"

// Stats is one gateway's figures. The counts are since it started.
type Stats struct {
	// Shards is the namespace's, and OwnedShards this gateway's.
	Shards, OwnedShards int
	// Commits counts the calls that succeeded, and Transactions the Kafka transactions that they shared.
	Commits, Transactions int64
	// Aborts counts the Kafka transactions that were given up after a write failed.
	Aborts          int64
	UnknownOutcomes int64
	// Takeovers counts the shards taken over from another gateway.
	Takeovers   int64
	QueuedBytes int
}

type counters struct{ commits, transactions, aborts, unknown, takeovers atomic.Int64 }

// Stats returns the engine's figures.
func (e *Engine) Stats() Stats {
	c := &e.counters
	stats := Stats{
		Shards: e.settings.Shards, Commits: c.commits.Load(), Transactions: c.transactions.Load(), Aborts: c.aborts.Load(),
		UnknownOutcomes: c.unknown.Load(), Takeovers: c.takeovers.Load(),
	}
	e.shards.mu.Lock()
	defer e.shards.mu.Unlock()
	stats.QueuedBytes = e.shards.admittedBytes
	for _, t := range e.shards.tenures {
		if t != nil {
			stats.OwnedShards++
		}
	}
	return stats
}
