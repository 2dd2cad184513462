package log

import (
	"fmt"
	"time"

	"github.com/eventweir/weir/internal/batch"
)

// Policy says how a partition is appended to.
type Policy struct {
	// SegmentBytes is exceeded only by a segment that holds a single frame.
	SegmentBytes int64
	// SegmentAge bounds the arrivals in one segment, so that a slow partition
	// does not keep old records for the sake of the new ones beside them.
	SegmentAge time.Duration
	// Lazy lets a small append wait in memory for the next, or for a Sync.
	Lazy bool
}

func (p Policy) fits(s SegmentState, f batch.Frame) bool {
	return s.Bytes+int64(f.Size()) <= p.SegmentBytes && f.ArrivalMs()-s.FirstArrivalMs < p.SegmentAge.Milliseconds()
}

// stagedWrite is frames that are in a segment's file, beyond what readers see.
type stagedWrite struct {
	segment  *segment
	position int64
	frames   []byte
	after    SegmentState
}

// Place numbers frames from an offset on and stamps their arrival, which never
// goes back along a partition. It returns the offset after them.
func (p *Partition) Place(frames []byte, offset int64, now time.Time) int64 {
	arrivalMs := max(now.UnixMilli(), p.lastArrivalMs)
	for f := range batch.Frames(frames) {
		f.Place(offset, arrivalMs)
		offset = f.NextOffset()
	}
	return offset
}

// Stage writes frames, placed at the partition's end, where no reader sees them.
// Publish or Discard must follow, and frames must not change until then.
func (p *Partition) Stage(frames []byte, policy Policy) error {
	var w *stagedWrite
	if n := len(p.segments); n > 0 && p.segments[n-1].state.Revision == 0 && p.segments[n-1].state.Next == p.bounds.End {
		w = p.stageIn(p.segments[n-1], frames)
	}
	next, done := p.bounds.End, 0
	for f := range batch.Frames(frames) {
		if f.BaseOffset() != next {
			return fmt.Errorf("append to partition %d in %s: got offset %d, want %d", p.number, p.dir, f.BaseOffset(), next)
		}
		if w == nil || !policy.fits(w.after, f) {
			w = p.stageIn(p.newSegment(SegmentState{Base: next}, policy.SegmentBytes), frames[done:])
		}
		w.frames = w.frames[:len(w.frames)+len(f)]
		w.after.add(f)
		next, done = f.NextOffset(), done+len(f)
	}
	for _, w := range p.staged {
		if len(w.frames) > 0 {
			if err := w.segment.data.append(w.frames, w.position, policy.Lazy); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Partition) stageIn(s *segment, frames []byte) *stagedWrite {
	p.staged = append(p.staged, stagedWrite{segment: s, position: s.state.Bytes, frames: frames[:0], after: s.state})
	return &p.staged[len(p.staged)-1]
}

// Publish shows the staged frames to readers. Call it once they are durable in
// the journal.
func (p *Partition) Publish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.staged {
		if w.position == 0 {
			p.segments = append(p.segments, w.segment)
		}
		position := w.position
		for f := range batch.Frames(w.frames) {
			w.segment.index.note(f, position)
			p.txns.note(f)
			position += int64(len(f))
		}
		w.segment.data.queueWriteback(w.position, position)
		w.segment.state = w.after
		p.bounds.End, p.lastArrivalMs = w.after.Next, w.after.LastArrivalMs
		p.bounds.Bytes += int64(len(w.frames))
	}
	p.bounds.Stable = p.txns.stable(p.bounds.End)
	p.unstage()
}

// Discard forgets the staged frames. Their bytes are overwritten by the next
// Stage, or cut off by recovery.
func (p *Partition) Discard() {
	for _, w := range p.staged {
		if w.position == 0 {
			_ = w.segment.remove() // no checkpoint names it, so recovery would remove it too
		}
	}
	p.unstage()
}

func (p *Partition) unstage() {
	clear(p.staged)
	p.staged = p.staged[:0]
}
