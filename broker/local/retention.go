package local

import (
	"time"

	"github.com/eventweir/weir/broker"
)

// trim moves a partition's start up.
type trim struct {
	partition broker.Partition
	start     int64
}

// expired returns the trims that retention calls for now.
func (e *Engine) expired(now time.Time) []trim {
	var trims []trim
	for _, t := range e.catalog.topics() {
		var before time.Time
		if t.Config.Retention != broker.Forever {
			before = now.Add(-t.Config.Retention)
		}
		for i, partition := range t.partitions {
			if start := partition.Expired(before, t.Config.RetentionBytes); start > partition.Bounds().Start {
				trims = append(trims, trim{broker.Partition{Topic: t.ID, Index: int32(i)}, start})
			}
		}
	}
	return trims
}

// applyRetention drops expired segments. It looks first from outside the
// committer, where looking holds nobody up, and decides inside, where no
// topic's retention can be lengthened in between.
func (e *Engine) applyRetention(now time.Time) {
	if len(e.expired(now)) == 0 {
		return
	}
	if err := e.run(func() error { return e.writeTrims(e.expired(now)) }); err != nil {
		e.opts.Logger.Warn("retention could not be applied; it will be tried again", "error", err)
		return
	}
	e.reclaim()
}

func (e *Engine) writeTrims(trims []trim) error {
	var o ops
	for _, t := range trims {
		if _, _, err := e.catalog.partition(t.partition); err != nil {
			return err
		}
		o = o.trim(t.partition, t.start)
	}
	return e.write(&request{ops: o})
}
