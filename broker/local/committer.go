package local

import (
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
}

// target is everything that one round appends to one partition. It is
// contiguous in the journal entry, and is written to the segment from there.
type target struct {
	id         broker.Partition
	topic      *topic
	partition  *log.Partition
	nextOffset int64
	chunks     [][]byte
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
	for {
		if round = e.queue.take(round[:0], e.tuning.maxRoundBytes); len(round) == 0 {
			return
		}
		if task := round[0].task; task != nil {
			round[0].answer(task())
		} else {
			e.commit(round)
		}
		for _, r := range round {
			r.release()
		}
		clear(round)
	}
}

// write commits a request from within a task.
func (e *Engine) write(r *request) error {
	r.done = make(chan error, 1)
	e.commit([]*request{r})
	return <-r.done
}

// commit makes a round of requests durable with one sync, and answers them all.
func (e *Engine) commit(round []*request) {
	accepted := e.accept(round)
	if len(accepted) == 0 {
		return
	}
	err := e.writeEntry(accepted)
	if err == nil {
		for _, r := range accepted {
			if r.acks == broker.AcksWritten {
				r.answer(nil)
			}
		}
		err = e.journal.Sync()
	}
	if err != nil {
		e.abandon(accepted, err)
		return
	}
	e.publish(accepted)
	for _, r := range accepted {
		r.answer(nil)
	}
}

// accept refuses the requests that cannot go ahead and gives offsets to the rest.
func (e *Engine) accept(round []*request) []*request {
	var noSpace error
	if slices.ContainsFunc(round, (*request).appends) {
		noSpace = e.checkSpace()
	}
	health, now := e.Health(), time.Now()
	accepted := make([]*request, 0, len(round))
	for _, r := range round {
		switch {
		case health != nil:
			r.answer(health)
		case r.owner != nil && r.owner.isLost():
			r.answer(broker.Errorf(broker.CodeFenced, "ownership of %q has passed to another", r.owner.name))
		case noSpace != nil && r.appends():
			r.answer(noSpace)
		default:
			if err := e.place(r, now); err != nil {
				r.answer(err)
			} else {
				accepted = append(accepted, r)
			}
		}
	}
	return accepted
}

func (r *request) appends() bool { return len(r.chunks) > 0 }

func (e *Engine) place(r *request, now time.Time) error {
	for _, chunk := range r.chunks {
		if e.catalog.byID[chunk.partition.Topic] == nil {
			return errDeleted(chunk.partition.Topic)
		}
	}
	for i := range r.chunks {
		chunk := &r.chunks[i]
		t, frames := e.targetFor(chunk.partition), r.frames[chunk.from:chunk.to]
		chunk.baseOffset = t.nextOffset
		t.nextOffset = t.partition.Place(frames, t.nextOffset, now)
		t.chunks, t.bytes = append(t.chunks, frames), t.bytes+len(frames)
	}
	return nil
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
func (e *Engine) writeEntry(accepted []*request) error {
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
	for _, r := range accepted {
		c.entry = append(c.entry, r.ops...)
	}
	c.entry = slices.Grow(c.entry, journal.MaxPadding)
	for _, t := range c.targets {
		if err := t.partition.Stage(c.entry[t.from:t.from+t.bytes], policy(t.topic.Config)); err != nil {
			return err
		}
	}
	return e.journal.Append(c.entry)
}

func (e *Engine) publish(accepted []*request) {
	c := &e.committer
	for _, t := range c.targets {
		t.partition.Publish()
	}
	for _, r := range accepted {
		if err := r.ops.each(e.apply); err != nil {
			panic("local: an operation that was checked cannot be applied: " + err.Error())
		}
	}
	var woken *topic
	for _, t := range c.targets {
		if t.topic != woken {
			woken = t.topic
			e.watchers.wake(woken.Name)
		}
	}
	e.noteJournaled(len(c.entry))
	c.endRound()
}

// abandon answers a round that failed.
func (e *Engine) abandon(accepted []*request, cause error) {
	c := &e.committer
	for _, t := range c.targets {
		t.partition.Discard()
	}
	appended := len(c.targets) > 0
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
	var again []*request
	for _, r := range accepted {
		if appended && !r.appends() && e.journal.Err() == nil {
			again = append(again, r)
		} else {
			r.answer(err)
		}
	}
	e.commit(again)
}

func (c *committer) endRound() {
	for i := range c.targets {
		clear(c.targets[i].chunks)
		c.targets[i] = target{chunks: c.targets[i].chunks}
	}
	c.targets = c.targets[:0]
	clear(c.targetOf)
	if cap(c.entry) > maxKeptEntryBytes {
		c.entry = nil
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
