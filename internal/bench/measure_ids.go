package main

import "context"

// measureIDs shows what deduplication costs a batch publish.
func measureIDs(ctx context.Context, r *rig) ([]row, error) {
	withIDs := batch
	withIDs.ids = true
	inRedis := func(ctx context.Context) (rate float64, err error) {
		err = r.withRedis(func(url string) (err error) {
			rate, err = r.publishing("ids-redis", withIDs, "--redis", url)(ctx)
			return err
		})
		return rate, err
	}
	rates, err := r.compare(ctx, r.publishing("ids-none", batch), r.publishing("ids-process", withIDs), inRedis)
	if err != nil {
		return nil, err
	}
	return []row{
		{"publish with ids, cached in process", rates[1], rates[0], eventsPerSecond, "batches without ids", target{}},
		{"publish with ids, cached in Redis", rates[2], rates[0], eventsPerSecond, "batches without ids", target{}},
	}, nil
}
