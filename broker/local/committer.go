package local

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
	"github.com/eventweir/weir/log/journal"
)

// committer is the state of the goroutine that makes every change.
type committer struct {
	stopped  chan struct{}
	diskFull atomic.Bool // as of the last round that appended
	owners   owners

	// The round under way.
	entry    ops
	targets  []target
	targetOf map[broker.Partition]int
	ending   []*txn
	ops      ops // all but the appends
	raw      rawRound
}

// target is everything that one round appends to one partition. It is
// contiguous in the journal entry, and is written to the segment from there.
type target struct {
	id         broker.Partition
	topic      *topic
	partition  *log.Partition
	nextOffset int64
	chunks     [][]byte
	events     int64 // its records, less the markers of transactions
	bytes      int
	from       int // in the entry
}

const maxKeptEntryBytes = 4 << 20

func (c *committer) init() {
	c.stopped = make(chan struct{})
	c.targetOf = map[broker.Partition]int{}
}

func (e *Engine) runCommitter() {
	defer close(e.committer.stopped)
	var round []*request
	var pacer pacer
	for {
		if round = e.queue.take(round[:0], e.tuning.maxRoundBytes); len(round) == 0 {
			return
		}
		if task := round[0].task; task != nil {
			round[0].answer(task())
		} else {
			e.commit(round)
			e.traffic.note(round, time.Now())
		}
		bytes := 0
		for _, r := range round {
			bytes += len(r.frames)
			r.release()
		}
		clear(round)
		pacer.pace(&e.queue, len(round), bytes)
	}
}

// write commits requests from within a task, or before the committer runs.
func (e *Engine) write(round ...*request) (err error) {
	for _, r := range round {
		r.done = make(chan error, 1)
	}
	e.commit(round)
	for _, r := range round {
		err = cmp.Or(err, <-r.done)
	}
	return err
}

// commit answers every request of a round.
func (e *Engine) commit(round []*request) {
	for len(round) > 0 {
		accepted, later := e.accept(round)
		if round = later; len(accepted) > 0 {
			round = append(e.persist(accepted), later...)
		}
	}
}

// persist makes requests durable with one sync. It answers them, except for
// those it returns for another try.
func (e *Engine) persist(accepted []*request) (again []*request) {
	err := e.writeEntry()
	if err == nil {
		for _, r := range accepted {
			if r.acks == broker.AcksWritten {
				r.answer(nil)
			}
		}
		err = e.syncRound(len(accepted))
	}
	if err != nil {
		return e.abandon(accepted, err)
	}
	e.publish()
	for _, r := range accepted {
		r.answer(nil)
	}
	return nil
}

// accept refuses the requests that cannot go ahead and gives offsets to the rest.
// One that follows the end of its transaction is left for later, when it is
// known whether that end was stored.
func (e *Engine) accept(round []*request) (accepted, later []*request) {
	var noSpace error
	if slices.ContainsFunc(round, (*request).appends) {
		noSpace = e.checkSpace()
	}
	health, now := e.Health(), e.opts.Clock.Now()
	accepted = make([]*request, 0, len(round))
	for _, r := range round {
		switch {
		case health != nil:
			r.answer(health)
		case r.owner != nil && r.owner.isLost():
			r.answer(broker.Errorf(broker.CodeFenced, "ownership of %q has passed to another", r.owner.name))
		case noSpace != nil && r.appends():
			r.answer(noSpace)
		case r.txn != 0 && e.catalog.txns.open[r.txn] != nil && e.catalog.txns.open[r.txn].ending:
			later = append(later, r)
		default:
			if err := e.place(r, now); err != nil {
				r.answer(err)
			} else {
				accepted = append(accepted, r)
			}
		}
	}
	return accepted, later
}

func (r *request) appends() bool { return len(r.chunks) > 0 }

func (e *Engine) place(r *request, now time.Time) (err error) {
	if r.raw != nil {
		return e.placeRaw(r, now)
	}
	var t *txn
	if r.txn != 0 {
		if t, err = e.checkTxn(r, now); err != nil {
			return err
		}
	}
	for _, chunk := range r.chunks {
		if e.catalog.byID[chunk.partition.Topic] == nil {
			return errDeleted(chunk.partition.Topic)
		}
	}
	for i := range r.chunks {
		chunk := &r.chunks[i]
		target := e.targetFor(chunk.partition)
		chunk.baseOffset = target.add(r.frames[chunk.from:chunk.to], now)
		target.events += target.nextOffset - chunk.baseOffset
	}
	if t != nil {
		e.placeInTxn(r, t, now)
	}
	e.committer.ops = append(e.committer.ops, r.ops...)
	return nil
}

// add gives frames their offsets, and returns the first.
func (t *target) add(frames []byte, now time.Time) int64 {
	base := t.nextOffset
	t.nextOffset = t.partition.Place(frames, base, now)
	t.chunks, t.bytes = append(t.chunks, frames), t.bytes+len(frames)
	return base
}

func (e *Engine) targetFor(id broker.Partition) *target {
	c := &e.committer
	n, ok := c.targetOf[id]
	if !ok {
		n, c.targetOf[id] = len(c.targets), len(c.targets)
		c.targets = slices.Grow(c.targets, 1)[:n+1]
		topic := e.catalog.byID[id.Topic]
		partition := topic.partitions[id.Index]
		c.targets[n] = target{
			id: id, topic: topic, partition: partition, nextOffset: partition.Bounds().End,
			chunks: c.targets[n].chunks[:0],
		}
	}
	return &c.targets[n]
}

// writeEntry writes the segments before the journal. So if a segment cannot be
// written, as when the disk is full, the round is simply not committed.
func (e *Engine) writeEntry() error {
	c := &e.committer
	c.entry = append(c.entry[:0], make([]byte, journal.HeaderBytes)...)
	for i := range c.targets {
		t := &c.targets[i]
		c.entry = c.entry.beginAt(opAppend, t.id, t.bytes)
		t.from = len(c.entry)
		for _, frames := range t.chunks {
			c.entry = append(c.entry, frames...)
		}
	}
	c.entry = slices.Grow(append(c.entry, c.ops...), journal.MaxPadding)
	for _, t := range c.targets {
		policy := policy(t.topic.Config)
		policy.Lazy = len(c.targets) > e.tuning.eagerTargets
		if err := t.partition.Stage(c.entry[t.from:t.from+t.bytes], policy); err != nil {
			return err
		}
	}
	return e.journal.Append(c.entry)
}

func (e *Engine) publish() {
	c := &e.committer
	for _, t := range c.targets {
		t.partition.Publish()
	}
	if err := c.ops.each(e.apply); err != nil {
		panic("local: an operation that was checked cannot be applied: " + err.Error())
	}
	var woken *topic
	for _, t := range c.targets {
		if t.topic != woken {
			woken = t.topic
			e.watchers.Wake(woken.Name)
		}
	}
	e.noteJournaled(len(c.entry))
	c.endRound()
}

// abandon answers a round that failed, except for the requests that it returns.
func (e *Engine) abandon(accepted []*request, cause error) (again []*request) {
	c := &e.committer
	for _, t := range c.targets {
		t.partition.Discard()
	}
	c.endRound()

	var err error
	switch {
	case e.journal.Err() != nil:
		e.fail(cause)
		err = broker.Errorf(broker.CodeOutcomeUnknown,
			"the disk failed (%w) and this write may or may not be stored; once Weir has restarted, retry it with the same ids", cause)
	case disk.IsFull(cause):
		err = e.noteDiskFull(broker.Errorf(broker.CodeDiskFull, "the disk is full (%w); free some space and retry", cause))
	default:
		e.opts.Logger.Error("a write failed and was refused", "error", cause)
		err = broker.Errorf(broker.CodeUnavailable, "the write failed (%w); nothing was stored, so it can be retried", cause)
	}
	// Acknowledgements and settings need no segment, so they get another try.
	appended := slices.ContainsFunc(accepted, (*request).appends)
	for _, r := range accepted {
		if appended && !r.appends() && e.journal.Err() == nil {
			again = append(again, r)
		} else {
			r.answer(err)
		}
	}
	return again
}

func (c *committer) endRound() {
	for i := range c.targets {
		clear(c.targets[i].chunks)
		c.targets[i] = target{chunks: c.targets[i].chunks}
	}
	c.targets = c.targets[:0]
	clear(c.targetOf)
	c.raw.reset()
	for _, t := range c.ending {
		t.ending = false
	}
	if c.ending, c.ops = nil, c.ops[:0]; cap(c.entry) > maxKeptEntryBytes {
		c.entry, c.ops = nil, nil
	}
}

// checkSpace refuses appends while less than the reserve is free.
func (e *Engine) checkSpace() error {
	free, err := e.opts.FS.Free(e.opts.Dir)
	if err == nil && free < e.opts.MinFreeBytes { // if it cannot be measured, the write will tell
		return e.noteDiskFull(broker.Errorf(broker.CodeDiskFull,
			"the disk has %d bytes free, less than the %d that --min-free-disk reserves; free some space, or truncate or delete a topic",
			free, e.opts.MinFreeBytes))
	}
	if e.committer.diskFull.Swap(false) {
		e.opts.Logger.Info("the disk has space again; accepting events")
	}
	return nil
}

func (e *Engine) noteDiskFull(err error) error {
	if !e.committer.diskFull.Swap(true) {
		e.opts.Logger.Warn("refusing events", "error", err)
	}
	return err
}
