package log

import (
	"context"
	"errors"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/eventweir/weir/internal/batch"
)

// Compaction says what compacting a partition must keep.
type Compaction struct {
	Policy Policy
	Now    time.Time
	// Spare is how long records with indexed ids are kept whatever follows them,
	// so that the deduplication cache can be rebuilt.
	Spare time.Duration
	// Tombstones is how long a tombstone is kept, for slow readers to see it.
	Tombstones time.Duration
	// Idle is how long the last segment must have had no append to be included.
	Idle time.Duration
	// MaxKeys bounds the memory of one pass. With more keys, it takes several.
	MaxKeys int
}

// Cleaning is how far compaction has come in a partition.
type Cleaning struct {
	// From is the first offset that may supersede a record which is still there.
	From int64 `json:"from,omitempty"`
	// DueMs is when a pass will find something to drop without any new records.
	DueMs int64 `json:"due_ms,omitempty"`
}

// Rewrite is one pass of compaction: it copies what must be kept of a partition's
// first segments into new ones, which Swap then puts in their place.
//
// The swap is not journaled. Until a checkpoint saves it, recovery finds the old
// segments, which hold all that the new ones do, and removes the new as orphans.
type Rewrite struct {
	Compaction
	partition     *Partition
	inputs        []*segment
	states        []SegmentState // of the inputs, when the pass began
	start, stable int64
	cleaning      Cleaning

	// latest holds the last offset of each key in [cleaning.From, mappedTo).
	latest   map[[2]uint64]int64
	seeds    [2]maphash.Seed
	mappedTo int64

	overtaken bool // by retention
	outputs   []*segment
	revision  int
	pending   []byte // frames of the last output that are not yet written
	builder   batch.Builder

	firstSpared           int64
	sparedMs, tombstoneMs int64 // the latest arrival of each that had to be kept
}

// PlanCompaction returns a Rewrite if one is worth its cost: when at least half
// of the bytes are new since the last, or when something that was kept is due.
func (p *Partition) PlanCompaction(c Compaction) *Rewrite {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := &Rewrite{Compaction: c, partition: p, start: p.bounds.Start, stable: p.bounds.Stable, cleaning: p.cleaning, firstSpared: math.MaxInt64}
	var clean, dirty int64
	due := p.cleaning.DueMs != 0 && p.cleaning.DueMs <= c.Now.UnixMilli()
	for i, s := range p.segments {
		w.revision = max(w.revision, s.state.Revision+1)
		age := c.Now.Sub(time.UnixMilli(s.state.LastArrivalMs))
		if s.state.Next > w.stable || i == len(p.segments)-1 && s.state.Revision == 0 && age < c.Idle {
			continue
		}
		w.inputs, w.states = append(w.inputs, s), append(w.states, s.state)
		if s.state.Revision > 0 {
			clean += s.state.Bytes
		} else {
			dirty, due = dirty+s.state.Bytes, due || age >= c.Tombstones
		}
	}
	if len(w.inputs) == 0 || !due && dirty < clean {
		return nil
	}
	return w
}

// Bytes is the most disk space that Run can take.
func (w *Rewrite) Bytes() (total int64) {
	for _, s := range w.states {
		total += s.Bytes
	}
	return total
}

// Run writes the new segments. Any goroutine may call it. Swap or Discard must follow.
func (w *Rewrite) Run(ctx context.Context) error {
	if err := w.run(ctx); !errors.Is(err, errGone) {
		return err
	}
	w.overtaken = true
	return nil
}

func (w *Rewrite) run(ctx context.Context) error {
	if err := w.mapKeys(ctx); err != nil {
		return err
	}
	for i, s := range w.inputs {
		for c := newCursor(s, w.states[i], bulkReadBytes); ; c.skip() {
			header, err := c.header()
			if header == nil && err == nil {
				break
			}
			if err == nil {
				err = ctx.Err()
			}
			if err == nil {
				err = w.copyFrame(c)
			}
			if err != nil {
				return err
			}
		}
	}
	return w.flush()
}

// mapKeys finds the last committed record of each key, as far as memory allows.
func (w *Rewrite) mapKeys(ctx context.Context) error {
	w.latest, w.seeds = map[[2]uint64]int64{}, [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	for w.mappedTo = w.cleaning.From; w.mappedTo < w.stable && len(w.latest) < w.MaxKeys; {
		if err := ctx.Err(); err != nil {
			return err
		}
		query := Query{Offset: w.mappedTo, MaxRecords: w.MaxKeys - len(w.latest), MaxBytes: bulkReadBytes, OnlyCommitted: true}
		next, _, err := w.partition.Read(query, func(_ batch.Frame, r *batch.Record) {
			if r.Key != nil {
				w.latest[w.hash(r.Key)] = r.Offset
			}
		})
		if err != nil {
			return err
		}
		w.mappedTo = next
	}
	return nil
}

// hash is 128 keyed bits, so that no two keys collide by chance or by design.
func (w *Rewrite) hash(key []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(w.seeds[0], key), maphash.Bytes(w.seeds[1], key)}
}

func (w *Rewrite) copyFrame(c *cursor) error {
	f, err := c.frame()
	if err != nil {
		return err
	}
	kind, age := f.Kind(), w.Now.Sub(time.UnixMilli(f.ArrivalMs()))
	spared := kind.Indexed && age < w.Spare
	if f.NextOffset() <= w.start {
		return nil
	}
	fate, known := w.partition.fateIn(c.segment, kind.Txn, f.NextOffset()-1)
	switch {
	case !known:
		return errGone
	case fate == Aborted && spared:
		w.spare(f, f.BaseOffset())
		return w.emit(f)
	case fate == Aborted && f.IsMarker() && w.firstSpared < f.BaseOffset():
		return w.emit(f) // it may end a transaction whose records were spared
	case fate == Aborted || f.IsMarker():
		return nil
	}

	kind.Txn = 0 // its marker is going, and what is committed needs none
	w.builder.Reset()
	err = f.Records(0, func(r *batch.Record) bool {
		if w.keeps(f, r, age, spared) {
			w.builder.Add(kind, r)
		}
		return true
	})
	if err != nil {
		return c.damage(err)
	}
	for kept := range batch.Frames(w.builder.Flush()) {
		kept.Place(kept.BaseOffset(), f.ArrivalMs())
		if err := w.emit(kept); err != nil {
			return err
		}
	}
	return nil
}

func (w *Rewrite) keeps(f batch.Frame, r *batch.Record, age time.Duration, spared bool) bool {
	switch {
	case r.Key == nil: // a captured truncation, or from before the topic was compacted
		return true
	case w.latest[w.hash(r.Key)] > r.Offset:
		if spared {
			w.spare(f, r.Offset)
		}
		return spared
	case r.Value != nil || r.Offset >= w.mappedTo:
		return true
	case age < w.tombstoneLife():
		w.tombstoneMs = f.ArrivalMs()
		return true
	default:
		return false
	}
}

// tombstoneLife is at least Spare, so a tombstone outlasts all that it deletes.
func (w *Rewrite) tombstoneLife() time.Duration { return max(w.Tombstones, w.Spare) }

func (w *Rewrite) spare(f batch.Frame, offset int64) {
	w.firstSpared, w.sparedMs = min(w.firstSpared, offset), f.ArrivalMs()
}

func (w *Rewrite) emit(f batch.Frame) error {
	if n := len(w.outputs); n == 0 || !w.Policy.fits(w.outputs[n-1].state, f) {
		if err := w.flush(); err != nil {
			return err
		}
		w.outputs = append(w.outputs, w.partition.newSegment(SegmentState{Base: f.BaseOffset(), Revision: w.revision}, w.Policy.SegmentBytes))
	}
	out := w.outputs[len(w.outputs)-1]
	out.index.note(f, out.state.Bytes)
	out.state.add(f)
	if w.pending = append(w.pending, f...); len(w.pending) >= bulkReadBytes {
		return w.flush()
	}
	return nil
}

func (w *Rewrite) flush() error {
	if len(w.pending) == 0 {
		return nil
	}
	out, frames := w.outputs[len(w.outputs)-1], w.pending
	w.pending = w.pending[:0]
	return out.data.write(frames, out.state.Bytes-int64(len(frames)))
}

// Swap puts the new segments in place, and makes garbage of the old. It does
// nothing if those have changed meanwhile. Only the writer may call it.
func (w *Rewrite) Swap() bool {
	p := w.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	n := len(w.inputs)
	if w.overtaken || len(p.segments) < n || !slices.Equal(p.segments[:n], w.inputs) || w.inputs[n-1].state != w.states[n-1] {
		return false
	}
	p.retire(0, n)
	p.segments = slices.Insert(p.segments, 0, w.outputs...)
	for _, s := range w.outputs {
		p.bounds.Bytes += s.state.Bytes
	}
	cleanTo := min(w.firstSpared, w.states[n-1].Next)
	p.txns.forget(cleanTo)
	p.cleaning = Cleaning{From: min(cleanTo, w.mappedTo), DueMs: w.nextDueMs()}
	return true
}

func (w *Rewrite) nextDueMs() int64 {
	var due []int64
	if w.sparedMs != 0 {
		due = append(due, w.sparedMs+w.Spare.Milliseconds())
	} else if w.mappedTo < w.states[len(w.states)-1].Next {
		due = append(due, w.Now.UnixMilli())
	}
	if w.tombstoneMs != 0 {
		due = append(due, w.tombstoneMs+w.tombstoneLife().Milliseconds())
	}
	if len(due) == 0 {
		return 0
	}
	return slices.Min(due)
}

// Discard removes the new segments of a Rewrite that was not swapped in.
func (w *Rewrite) Discard() {
	for _, s := range w.outputs {
		_ = s.remove() // no checkpoint names it, so recovery would remove it too
	}
}
