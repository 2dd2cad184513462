package main

import "context"

var (
	weirBatch            = weirEntrant("Weir, plain batches", "batch", batch)
	redisBatch           = redisEntrant(batch)
	jetStreamBatch       = jetStreamEntrant(batch, unsynced)
	syncedJetStreamBatch = jetStreamEntrant(batch, synced)
	kafkaBatch           = kafkaEntrant(batch, unsynced)
	syncedKafkaBatch     = kafkaEntrant(batch, synced)
)

// measureBatch sets durable batches against the peers.
func measureBatch(_ context.Context, r *rig) ([]row, error) {
	what := "publish, " + batch.String()
	return []row{
		r.versus(what, weirBatch, jetStreamBatch, atLeast(3)),
		r.versus(what, weirBatch, redisBatch, atLeast(2)),
		r.versus(what, weirBatch, syncedKafkaBatch, atLeast(10)),
		r.versus(what, weirBatch, syncedJetStreamBatch, target{}),
		r.versus(what, weirBatch, kafkaBatch, target{}),
	}, nil
}
