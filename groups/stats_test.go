package groups

import (
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

func TestEachUnfinishedOffsetIsEitherLagOrMissed(t *testing.T) {
	progress := machine.Progress{Committed: 2, Runs: []machine.Run{
		{Range: broker.Range{From: 3, To: 4}, History: &machine.History{Failures: 1}},
		{Range: broker.Range{From: 4, To: 8}},
	}}
	for start, want := range map[int64]Stats{
		0:  {Finished: 6, Lag: 4},
		3:  {Finished: 6, Lag: 3, Missed: 1},
		6:  {Finished: 6, Lag: 2, Missed: 2},
		10: {Finished: 6, Missed: 4},
	} {
		var got Stats
		if got.add(progress, broker.Bounds{Start: start, End: 10}); got != want {
			t.Errorf("from %d: got %+v, want %+v", start, got, want)
		}
	}
}
