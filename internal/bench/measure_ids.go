package main

import "context"

var (
	weirIDs        = weirEntrant("Weir, ids in process", "ids-process", batch.withIDs())
	weirIDsInRedis = &entrant{"Weir, ids in Redis", func(ctx context.Context, r *rig) (rate float64, err error) {
		err = r.withRedis(func(addr string) (err error) {
			rate, err = r.publishing(ctx, "ids-redis", batch.withIDs(), "--redis", "redis://"+addr)
			return err
		})
		return rate, err
	}}
)

// measureIDs shows what deduplication costs a batch publish.
func measureIDs(_ context.Context, r *rig) ([]row, error) {
	return []row{
		r.versus("publish with ids, cached in process", weirIDs, weirBatch, atLeast(0.8)),
		r.versus("publish with ids, cached in Redis", weirIDsInRedis, weirBatch, atLeast(0.4)),
	}, nil
}
