package main

import (
	"context"
	"fmt"
)

const manyPartitions = 1000

// weirWide has as many keys for each partition as weirBatch, so that all of them
// are written to. It publishes as many events too, which fill no segment.
var weirWide = &entrant{"Weir, many partitions", func(ctx context.Context, r *rig) (rate float64, err error) {
	err = r.withEmptyWeir("partitions", func(weir server) (err error) {
		if err := setPartitions(weir.Addr, manyPartitions); err != nil {
			return err
		}
		to := publishTo(weir.Addr, batch.withKeys(keys/partitions*manyPartitions))
		if _, err := to.fill(ctx, r.warmUp(batch)); err != nil {
			return err
		}
		rate, err = r.turn(ctx, to, r.eventsToRoll(batch))
		return err
	}, r.segmentFlag(batch))
	return rate, err
}}

// measurePartitions spreads each batch over about as many partitions as it has events.
func measurePartitions(_ context.Context, r *rig) ([]row, error) {
	return []row{r.versus(fmt.Sprintf("publish to %d partitions", manyPartitions), weirWide, weirBatch, atLeast(0.5))}, nil
}
