package main

import (
	"context"
	"fmt"
	"slices"
)

// measureMemory checks that memory does not follow the size of the log. It
// watches anonymous memory, since mapped segments are the kernel's to reclaim.
func measureMemory(ctx context.Context, r *rig) ([]row, error) {
	tenth := max(1, r.backlogBytes/valueBytes/10)
	var first, last, draining []float64
	err := r.withWeir("memory", func(weir server) (err error) {
		publish := func(tenths int64) func() (tally, error) {
			return func() (tally, error) { return publishTo(weir.Addr, batch).fill(ctx, moving(tenths*tenth)) }
		}
		if first, err = watchMemory(weir, publish(1)); err != nil {
			return err
		}
		if _, err = publish(8)(); err != nil {
			return err
		}
		if last, err = watchMemory(weir, publish(1)); err != nil {
			return err
		}
		draining, err = watchMemory(weir, func() (tally, error) { return drain(ctx, weir.Addr, "memory", "") })
		return err
	})
	if err != nil {
		return nil, err
	}
	const against = "publishing the first tenth"
	baseline, size := slices.Max(first), fmt.Sprintf("%d MB", r.backlogBytes/1e6)
	return []row{
		{"peak memory, publishing the last tenth of " + size, slices.Max(last), baseline, megabytes, against, under(1.5)},
		{"peak memory, draining all " + size, slices.Max(draining), baseline, megabytes, against, under(1.5)},
	}, nil
}
