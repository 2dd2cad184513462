package local

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eventweir/weir/log"
)

const (
	tombstoneLife    = 24 * time.Hour
	compactIdleAfter = 10 * time.Second
	// compactionPause follows a failure, which a second try would only repeat.
	compactionPause = time.Minute
)

// runCompactor compacts topics, one partition at a time, until the engine closes.
func (e *Engine) runCompactor() {
	for pause := e.tuning.maintainEvery; e.Health() == nil; {
		select {
		case <-e.closing.Done():
			return
		case <-time.After(pause):
		}
		pause = e.tuning.maintainEvery
		if err := e.compact(e.closing, e.opts.Clock.Now()); err != nil && e.closing.Err() == nil {
			e.opts.Logger.Warn("compaction failed; it will be tried again", "error", err)
			pause = compactionPause
		}
	}
}

// compact makes one pass over each partition that needs it. A checkpoint makes
// the result durable, and only then are the old segments removed.
func (e *Engine) compact(ctx context.Context, now time.Time) (err error) {
	const maxUnreclaimedBytes = 256 << 20
	var unreclaimed int64
	for _, t := range e.catalog.topics() {
		if !t.Config.Compact {
			continue
		}
		rules := log.Compaction{
			Policy: policy(t.Config), Now: now, Spare: t.Config.DedupWindow,
			Tombstones: tombstoneLife, Idle: compactIdleAfter, MaxKeys: e.tuning.maxCompactionKeys,
		}
		for i, partition := range t.partitions {
			if w := partition.PlanCompaction(rules); w != nil {
				if failure := e.rewrite(ctx, t, w); failure != nil {
					err = errors.Join(err, fmt.Errorf("topic %q, partition %d: %w", t.Name, i, failure))
				} else if unreclaimed += w.Bytes(); unreclaimed >= maxUnreclaimedBytes {
					e.reclaim()
					unreclaimed = 0
				}
			}
		}
	}
	if unreclaimed > 0 {
		e.reclaim()
	}
	return err
}

func (e *Engine) rewrite(ctx context.Context, t *topic, w *log.Rewrite) error {
	if free, err := e.opts.FS.Free(e.opts.Dir); err == nil && free-w.Bytes() < e.opts.MinFreeBytes {
		return fmt.Errorf("it needs up to %d bytes beyond --min-free-disk", w.Bytes())
	}
	swapped := false
	err := w.Run(ctx)
	if err == nil {
		err = e.run(func() error {
			swapped = e.catalog.byID[t.ID] == t && w.Swap() // a change of settings may have ruled it out
			return nil
		})
	}
	if !swapped {
		w.Discard()
	}
	return err
}
