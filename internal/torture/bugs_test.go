package torture

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/eventweir/weir/broker"
)

const spoiltCalls = "spoilt calls"

// buggy is an engine with a bug that can be switched off, so that the run can end.
type buggy struct {
	broker.Engine
	bug    bug
	run    *run
	active *atomic.Bool
}

func (b *buggy) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	if b.bug.commit == nil || !b.active.Load() || c.Txn != 0 {
		return b.Engine.Commit(ctx, c)
	}
	placements, spoilt, err := b.bug.commit(engine{b.Engine, ctx}, c)
	if spoilt {
		b.run.add(spoiltCalls, 1)
	}
	return placements, err
}

func (b *buggy) Fetch(ctx context.Context, f broker.Fetch) (broker.Fetched, error) {
	if b.bug.fetch == nil || !b.active.Load() {
		return b.Engine.Fetch(ctx, f)
	}
	fetched, spoilt, err := b.bug.fetch(engine{b.Engine, ctx}, f)
	if spoilt {
		b.run.add(spoiltCalls, 1)
	}
	return fetched, err
}

// engine is the sound engine, for the length of one call.
type engine struct {
	broker.Engine
	ctx context.Context
}

func (e engine) commit(c broker.Commit, spoilt bool) ([]broker.Placement, bool, error) {
	placements, err := e.Commit(e.ctx, c)
	return placements, spoilt, err
}

// plain reports whether a commit is several events that will not be sent again, and
// whether the loss of its last could be laid to neither retention nor compaction.
func (e engine) plain(c broker.Commit) bool {
	if len(c.Appends) < 2 || len(c.Offsets) > 0 || c.Appends[0].Dedup != broker.DedupOff {
		return false
	}
	topic, _ := e.TopicByID(e.ctx, c.Appends[len(c.Appends)-1].Partition.Topic)
	return topic.Name == orders || topic.Name == ledger
}

func dropAppend(e engine, c broker.Commit) ([]broker.Placement, bool, error) {
	if !e.plain(c) {
		return e.commit(c, false)
	}
	dropped := c.Appends[len(c.Appends)-1].Partition
	c.Appends = c.Appends[:len(c.Appends)-1]
	bounds, err := e.Bounds(e.ctx, dropped.Topic)
	if err != nil {
		return nil, false, err
	}
	placements, err := e.Commit(e.ctx, c)
	return append(placements, broker.Placement{Partition: dropped.Index, Offset: bounds[dropped.Index].End}), true, err
}

func applyHalf(e engine, c broker.Commit) ([]broker.Placement, bool, error) {
	if !e.plain(c) {
		return e.commit(c, false)
	}
	c.Appends = c.Appends[:len(c.Appends)/2]
	_, err := e.Commit(e.ctx, c)
	return nil, err == nil, broker.Errorf(broker.CodeOutcomeUnknown, "the disk failed")
}

func storeAndRefuse(e engine, c broker.Commit) ([]broker.Placement, bool, error) {
	if !e.plain(c) {
		return e.commit(c, false)
	}
	_, err := e.Commit(e.ctx, c)
	return nil, err == nil, broker.Errorf(broker.CodeUnavailable, "nothing was stored")
}

func doubleRetry(e engine, c broker.Commit) ([]broker.Placement, bool, error) {
	placements, err := e.Commit(e.ctx, c)
	if len(placements) == 0 || !placements[0].Duplicate {
		return placements, false, err
	}
	c.Appends = slices.Clone(c.Appends)
	for i := range c.Appends {
		c.Appends[i].Dedup = broker.DedupOff
	}
	return e.commit(c, true)
}

func reverse(e engine, c broker.Commit) ([]broker.Placement, bool, error) {
	c.Appends = slices.Clone(c.Appends)
	slices.Reverse(c.Appends)
	placements, spoilt, err := e.commit(c, len(c.Appends) > 1 && c.Appends[0].Partition == c.Appends[1].Partition)
	slices.Reverse(placements)
	return placements, spoilt, err
}

func forgetOffsets(e engine, c broker.Commit) ([]broker.Placement, bool, error) {
	spoilt := len(c.Offsets) > 0 && len(c.Appends) > 0
	c.Offsets, c.State = nil, nil
	return e.commit(c, spoilt)
}

func exposeAborted(e engine, f broker.Fetch) (broker.Fetched, bool, error) {
	f.Isolation = broker.ReadUncommitted
	fetched, err := e.Fetch(e.ctx, f)
	return fetched, slices.ContainsFunc(fetched.Records, func(r broker.Record) bool {
		if r.Txn == 0 {
			return false
		}
		fate, _ := e.Fate(e.ctx, r.Txn, f.Partition, r.Offset)
		return fate == broker.TxnAborted
	}), err
}

func skipOffset(e engine, f broker.Fetch) (broker.Fetched, bool, error) {
	fetched, err := e.Fetch(e.ctx, f)
	if len(fetched.Records) < 3 {
		return fetched, false, err
	}
	fetched.Records = slices.Delete(fetched.Records, 1, 2)
	return fetched, true, err
}
