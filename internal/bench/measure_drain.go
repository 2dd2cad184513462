package main

import (
	"context"

	"github.com/eventweir/weir/internal/testweir"
)

// measureDrain sets the rate at which a group polls and acknowledges a backlog
// against the rate at which that backlog was published.
func measureDrain(ctx context.Context, r *rig) ([]row, error) {
	var published, byDefault, byThousands []float64
	round := func(weir *testweir.Process) error {
		rate, err := r.turn(ctx, publishTo(weir.Addr, batch))
		if err != nil {
			return err
		}
		small, err := drain(ctx, weir.Addr, "default", "")
		if err != nil {
			return err
		}
		large, err := drain(ctx, weir.Addr, "thousands", "&max=1000")
		published, byDefault, byThousands = append(published, rate), append(byDefault, small.rate()), append(byThousands, large.rate())
		return err
	}
	for range r.rounds {
		if err := r.withWeir("drain", round); err != nil {
			return nil, err
		}
	}
	return []row{
		{"poll and ack a backlog, default limits", median(byDefault), median(published), eventsPerSecond, "publishing it", atLeast(1)},
		{"poll and ack a backlog, max=1000", median(byThousands), median(published), eventsPerSecond, "publishing it", atLeast(1)},
	}, nil
}
