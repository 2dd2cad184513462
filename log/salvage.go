package log

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/disk"
)

// Salvage works out what can be kept of a partition that no Store has open:
// Examine its segments, then replay the journal with Append and Trim. Nothing
// is written until Rebuild.
type Salvage struct {
	fs     disk.FS
	dir    string
	number int32

	state    State // but for its segments, transactions and losses
	txns     transactions
	segments []*examined
	replayed []batch.Frame
	lost     []Range // besides those of earlier repairs
}

// NewSalvage begins at a partition's saved State. Dir is its topic's directory.
func NewSalvage(fs disk.FS, dir string, number int32, saved State) *Salvage {
	s := &Salvage{fs: fs, dir: dir, number: number, state: saved, txns: restoreTransactions(saved.Open, saved.Aborted)}
	for _, segment := range saved.Segments {
		s.segments = append(s.segments, &examined{path: s.path(segment), state: segment})
	}
	return s
}

func (s *Salvage) path(segment SegmentState) string {
	return filepath.Join(s.dir, segmentName(s.number, segment)+segmentSuffix)
}

// Start is the partition's first offset, so far.
func (s *Salvage) Start() int64 { return s.state.Start }

// End is the offset that the partition gives out next, so far.
func (s *Salvage) End() int64 { return s.state.End }

// SkipTo leaves the offsets from End up to this one unused for good.
func (s *Salvage) SkipTo(offset int64) {
	s.lost = append(s.lost, Range{s.state.End, offset})
	s.state.End = max(s.state.End, offset)
}

// Append keeps a copy of checked frames from the journal, which begin at End.
func (s *Salvage) Append(frames []byte) error {
	for f := range batch.Frames(slices.Clone(frames)) {
		if f.BaseOffset() != s.state.End {
			return fmt.Errorf("append to partition %d in %s: got offset %d, want %d", s.number, s.dir, f.BaseOffset(), s.state.End)
		}
		s.txns.note(f)
		s.replayed = append(s.replayed, f)
		s.state.End, s.state.LastArrivalMs = f.NextOffset(), f.ArrivalMs()
	}
	return nil
}

// Trim is Partition.Trim.
func (s *Salvage) Trim(start int64) {
	s.state.Start = max(s.state.Start, min(start, s.txns.stable(s.state.End)))
	s.txns.forget(s.state.Start)
}

// OpenTxns lists the transactions that have records here and no marker.
func (s *Salvage) OpenTxns() []int64 { return slices.Sorted(maps.Keys(s.txns.open)) }

// Abort hides the records of one of OpenTxns, as its marker would.
func (s *Salvage) Abort(txn int64) {
	s.txns.abort(Span{Txn: txn, First: s.txns.open[txn], Next: s.state.End})
	delete(s.txns.open, txn)
}

// Rebuild writes new segments for what is left of the damaged ones and for the
// journal's frames, and new indexes for bad ones. It syncs the files but not
// their names. Every segment of the saved State is left as it was, so nothing
// takes effect until the returned State is saved.
//
// Transactions need no thought here: the spans of the open and the aborted are
// part of the State, and so outlive any marker.
func (s *Salvage) Rebuild(policy Policy) (State, error) {
	revision := 1 // which gives new names, and allows for holes
	for _, segment := range s.segments {
		revision = max(revision, segment.state.Revision+1)
	}
	state := s.state
	state.Segments = nil
	state.Lost = clip(merge(slices.Concat(state.Lost, s.lost)), Range{state.Start, state.End})
	state.Open, state.Aborted = s.txns.spans()
	write := func(segment SegmentState, fill func(io.Writer) error) error {
		if segment.Bytes == 0 || segment.Next <= state.Start {
			return nil
		}
		segment.Revision = revision
		state.Segments = append(state.Segments, segment)
		return WriteSegment(s.fs, s.path(segment), fill)
	}

	for _, segment := range s.segments {
		var err error
		switch {
		case segment.kept.Bytes < segment.state.Bytes:
			err = write(segment.kept, func(w io.Writer) error { return segment.copyIntact(s.fs, w) })
		case segment.state.Next > state.Start:
			if state.Segments = append(state.Segments, segment.state); segment.badIndex {
				err = writeIndex(s.fs, segment.path, segment.entries)
			}
		}
		if err != nil {
			return State{}, err
		}
	}
	for frames := s.replayed; len(frames) > 0; {
		segment, n := SegmentState{Base: frames[0].BaseOffset()}, 0
		for ; n < len(frames) && (n == 0 || policy.fits(segment, frames[n])); n++ {
			segment.add(frames[n])
		}
		err := write(segment, func(w io.Writer) (err error) {
			for _, f := range frames[:n] {
				_, failure := w.Write(f)
				err = cmp.Or(err, failure)
			}
			return err
		})
		if frames = frames[n:]; err != nil {
			return State{}, err
		}
	}
	return state, nil
}
