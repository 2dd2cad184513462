package main

import (
	"context"
	"time"
)

// measureIdle takes the resident size of a server that has been used a little.
func measureIdle(ctx context.Context, r *rig) ([]row, error) {
	var resident float64
	err := r.withWeir("idle", func(weir server) error {
		if _, err := publishTo(weir.Addr, shape{connections: 1, events: 1, keys: keys}).fill(ctx, moving(100)); err != nil {
			return err
		}
		if _, err := drain(ctx, weir.Addr, "idle", ""); err != nil {
			return err
		}
		time.Sleep(r.round)
		var err error
		resident, err = memoryOf(weir, "VmRSS")
		return err
	})
	return []row{{"resident memory when idle", resident, 40, megabytes, "budget", under(1)}}, err
}
