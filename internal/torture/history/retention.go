package history

import (
	"math"
	"sort"
)

// checkRetention requires a reason for each start that Weir gave a partition,
// since the other checks excuse whatever is missing before it.
func (c *checker) checkRetention() {
	extents := map[Partition][]Extent{}
	for _, e := range c.Retention.Extents {
		extents[e.Partition] = append(extents[e.Partition], e)
		c.checkExtent(e)
	}
	// startAfter is the first start given after a tick, or else the last of all.
	startAfter := func(p Partition, tick Tick) int64 {
		all := extents[p]
		if len(all) == 0 {
			return 0
		}
		return all[sort.Search(len(all)-1, func(i int) bool { return all[i].Began > tick })].Start
	}
	for _, log := range c.Logs {
		if start := startAfter(log.Partition, math.MaxInt64); log.Trimmed && log.Start > start {
			c.report(RetentionKeeps, "%v can be read only from %d, but starts at %d", log.Partition, log.Start, start)
		}
	}
	for _, p := range c.Polls {
		for _, gap := range p.Gaps {
			if start := startAfter(gap.Partition, p.Ended); gap.To > start {
				c.report(RetentionKeeps, "%s was told of a gap in %v up to %d, but it later started at %d", p.Group, gap.Partition, gap.To, start)
			}
		}
	}
}

// checkExtent requires that enough remains, both by Weir's count of bytes and by
// the number of offsets, or that the last record to go can have been old enough.
func (c *checker) checkExtent(e Extent) {
	limits, gone := c.Retention, c.between(e.Partition, 0, e.Start)
	if len(gone) == 0 || min(e.Bytes, (e.End-e.Start)*limits.RecordBytes) >= limits.Bytes {
		return
	}
	last, age := gone[len(gone)-1], e.Elapsed
	for _, jump := range limits.Jumps {
		if jump.By > 0 && jump.Ended > c.events[last.Value].write.Began && jump.Began < e.Ended {
			age += jump.By
		}
	}
	if age < limits.Age {
		c.report(RetentionKeeps, "%s was gone at tick %d, at most %s old, leaving %d offsets in %d bytes", last.Position, e.Ended, age, e.End-e.Start, e.Bytes)
	}
}
