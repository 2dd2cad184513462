package main

import (
	"context"

	"github.com/eventweir/weir/internal/testweir"
)

// measureSingle sets one durable event a request against HTTP alone.
func measureSingle(ctx context.Context, r *rig) ([]row, error) {
	doingNothing := func(ctx context.Context) (rate float64, err error) {
		err = r.withPeer("gin", func(gin *testweir.Process) (err error) {
			rate, err = r.turn(ctx, publishers(gin.Addr, single, 0))
			return err
		})
		return rate, err
	}
	rates, err := r.compare(ctx, r.publishing("single", single), doingNothing)
	if err != nil {
		return nil, err
	}
	return []row{{"publish, " + single.String(), rates[0], rates[1], eventsPerSecond, "gin doing nothing", atLeast(0.55)}}, nil
}
