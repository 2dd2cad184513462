package local

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/watch"
	"github.com/eventweir/weir/log"
	"github.com/eventweir/weir/log/journal"
)

const (
	// maxBacklogWait is how long a publisher waits for a checkpoint to catch up.
	maxBacklogWait = 2 * time.Second
	closeIdleEvery = 30 * time.Second
)

// checkpointer is what taking checkpoints needs.
type checkpointer struct {
	// backlog is how many bytes of journal a recovery would now replay.
	backlog atomic.Int64
	kick    chan struct{}
	// advanced holds a channel that is closed when the next checkpoint is saved.
	advanced atomic.Pointer[chan struct{}]

	mu      sync.Mutex // held from a checkpoint's snapshot until it is saved
	garbage log.Garbage

	generation uint64 // the committer's: the journal file that it last wrote to
}

func (c *checkpointer) init() {
	c.kick = make(chan struct{}, 1)
	c.advanced.Store(new(make(chan struct{})))
}

// snapshot is the engine's state between two rounds.
type snapshot struct {
	position   journal.Position
	backlog    int64
	topics     []*topic
	partitions []log.Snapshot // of every topic, in order
	offsets    *btree.BTreeG[broker.GroupOffset]
	state      *btree.Map[string, []byte]
	endedTxns  []*txn // never changed once ended
	openTxns   []broker.Transaction
	producers  []savedProducer
	sequences  sequenceTable
}

// snapshot captures the state for a checkpoint, which also takes over the garbage.
func (e *Engine) snapshot() *snapshot {
	e.store.MoveGarbage(&e.checkpointer.garbage)
	return e.capture(e.journal.End())
}

// capture runs on the committer, or while there is none. It does no I/O.
func (e *Engine) capture(position journal.Position) *snapshot {
	s := &snapshot{position: position, backlog: e.checkpointer.backlog.Load(), topics: e.catalog.topics()}
	for _, t := range s.topics {
		for _, partition := range t.partitions {
			s.partitions = append(s.partitions, partition.Snapshot())
		}
	}
	e.catalog.mu.Lock()
	s.offsets, s.state = e.catalog.offsets.Copy(), e.catalog.state.Copy()
	s.producers, s.sequences = e.catalog.saveProducers(), e.catalog.sequences.copy()
	e.catalog.mu.Unlock()
	s.endedTxns, s.openTxns = e.catalog.txns.ended, e.catalog.openTxns()
	return s
}

// checkpoint saves everything committed so far, while commits go on.
func (e *Engine) checkpoint() error {
	e.checkpointer.mu.Lock()
	defer e.checkpointer.mu.Unlock()
	var s *snapshot
	if err := e.run(func() error { s = e.snapshot(); return e.Health() }); err != nil {
		return err
	}
	return e.save(s, false)
}

// save makes a snapshot the point that recovery starts from. Until the file is
// replaced, the last checkpoint and the journal after it still hold everything;
// so only then may journal files be recycled and garbage unlinked.
func (e *Engine) save(s *snapshot, final bool) error {
	began := time.Now()
	err := e.store.Sync(s.partitions, e.tuning.syncWorkers, final)
	if err == nil {
		contents := e.describe(s)
		// Deleting a topic frees nothing until this file is written.
		if err = e.writeCheckpoint(contents); disk.IsFull(err) && !isFinal(err) && e.journal.Shrink() == nil {
			err = e.writeCheckpoint(contents)
		}
	}
	if err != nil {
		return e.failIfFinal(fmt.Errorf("checkpoint: %w", err))
	}
	c := &e.checkpointer
	c.backlog.Add(-s.backlog)
	e.noteCheckpoint(began)
	close(*c.advanced.Swap(new(make(chan struct{}))))
	if err := errors.Join(e.store.Remove(&c.garbage), e.journal.Release(s.position)); err != nil {
		return e.failIfFinal(fmt.Errorf("clean up after a checkpoint: %w", err))
	}
	return nil
}

func isFinal(err error) bool {
	_, final := errors.AsType[*disk.SyncError](err)
	return final
}

func (e *Engine) failIfFinal(err error) error {
	if isFinal(err) {
		e.fail(err)
	}
	return err
}

// reclaim takes a checkpoint, which frees the space of what was just removed.
// The removal is durable already, so a failure here only delays that.
func (e *Engine) reclaim() {
	if err := e.checkpoint(); err != nil {
		e.opts.Logger.Warn("a checkpoint failed", "error", err)
	}
}

// noteJournaled runs on the committer after each entry.
func (e *Engine) noteJournaled(entryBytes int) {
	c := &e.checkpointer
	generation := e.journal.End().Generation
	if c.backlog.Add(int64(max(entryBytes, journal.MaxPadding))) >= e.tuning.checkpointBytes || generation != c.generation {
		c.generation = generation
		watch.Notify(c.kick)
	}
}

// awaitBacklog holds a publisher back while checkpoints are too far behind.
func (e *Engine) awaitBacklog(ctx context.Context) error {
	c := &e.checkpointer
	var timeout <-chan time.Time
	for {
		advanced := *c.advanced.Load()
		if c.backlog.Load() < e.tuning.maxBacklogBytes {
			return nil
		}
		if timeout == nil {
			timeout = time.After(maxBacklogWait)
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout:
			return broker.Errorf(broker.CodeOverloaded, "the disk is not keeping up with the rate of events; retry shortly")
		}
	}
}

// maintain does the engine's background work until it closes.
func (e *Engine) maintain() {
	tick := time.NewTicker(e.tuning.maintainEvery)
	defer tick.Stop()
	saved, closedIdle := time.Now(), time.Now()
	for kick := e.checkpointer.kick; e.Health() == nil; {
		select {
		case <-e.closing.Done():
			return
		case <-kick:
		case now := <-tick.C:
			kick = e.checkpointer.kick
			e.applyRetention(e.opts.Clock.Now())
			if now.Sub(closedIdle) >= closeIdleEvery {
				e.store.CloseIdle()
				closedIdle = now
			}
		}
		var err error
		backlog := e.checkpointer.backlog.Load()
		if backlog >= e.tuning.checkpointBytes || backlog > 0 && time.Since(saved) >= e.tuning.checkpointEvery || e.store.NeedsSync() {
			err, saved = e.checkpoint(), time.Now()
		} else if backlog > 0 && !e.committer.diskFull.Load() {
			err = e.failIfFinal(e.journal.Prepare())
		}
		if err != nil {
			e.opts.Logger.Warn("background work on the data directory failed", "error", err)
			kick = nil // until the next tick, so as not to spin
		}
	}
}
