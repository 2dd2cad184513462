package groups

import (
	"context"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// A lag of up to exactLagOffsets is counted by reading, within exactLagBytes.
const exactLagOffsets, exactLagBytes = 256, 64 << 10

// refineLag takes out of a small lag the offsets that hold no event, such as the
// marker that follows every commit on a Kafka cluster. Only a poll passes over
// those, so a group that has finished and left would otherwise lag for ever.
func (c *Coordinator) refineLag(ctx context.Context, lag int64, partition broker.Partition, p machine.Progress, b broker.Bounds) int64 {
	from := max(p.Committed, b.Start)
	if lag == 0 || b.End-from > exactLagOffsets {
		return lag
	}
	fetched, err := c.engine.Fetch(ctx, broker.Fetch{Partition: partition, Offset: from, MaxRecords: exactLagOffsets, MaxBytes: exactLagBytes})
	if err != nil { // a poll reports it
		return lag
	}
	for offset, records := from, fetched.Records; offset < min(fetched.Next, b.End); offset++ {
		if len(records) > 0 && records[0].Offset == offset {
			records = records[1:]
		} else if !slices.ContainsFunc(p.Runs, func(r machine.Run) bool { return r.History == nil && r.From <= offset && offset < r.To }) {
			lag--
		}
	}
	return max(lag, 0)
}
