package log

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/eventweir/weir/internal/batch"
)

const segmentSuffix, indexSuffix = ".log", ".index"

// SegmentState describes a segment's contents: offsets [Base, Next) in Bytes.
type SegmentState struct {
	Base           int64 `json:"base"`
	Next           int64 `json:"next"`
	Bytes          int64 `json:"bytes"`
	FirstArrivalMs int64 `json:"first_arrival_ms"`
	LastArrivalMs  int64 `json:"last_arrival_ms"`
	// MaxTimeMs is no less than any record's own timestamp, or 0 if that is not known.
	MaxTimeMs int64 `json:"max_time_ms,omitempty"`
	// Indexed says that some of its records have ids to deduplicate by.
	Indexed bool `json:"indexed,omitempty"`
	// Revision counts the times it was rewritten. Only then may offsets be missing.
	Revision int `json:"revision,omitempty"`
}

func (s *SegmentState) add(f batch.Frame) {
	if s.Bytes == 0 {
		s.FirstArrivalMs, s.MaxTimeMs = f.ArrivalMs(), 1
	}
	if s.MaxTimeMs != 0 {
		s.MaxTimeMs = max(s.MaxTimeMs, f.MaxTimeMs())
	}
	s.Next, s.LastArrivalMs = f.NextOffset(), f.ArrivalMs()
	s.Bytes += int64(f.Size())
	s.Indexed = s.Indexed || f.Kind().Indexed
}

// segment is a file of frames and its index. A segment is never empty.
type segment struct {
	data  *file
	index index

	// Guarded by the partition's mutex.
	state   SegmentState // what readers may see
	retired bool

	// The checkpointer's.
	syncedBytes int64
	named       bool // its directory entry is durable
}

func segmentName(partition int32, s SegmentState) string {
	return fmt.Sprintf("%d-%020d-%d", partition, s.Base, s.Revision)
}

// newSegment describes a segment that may grow to capacity. It touches no file.
func (p *Partition) newSegment(state SegmentState, capacity int64) *segment {
	path := filepath.Join(p.dir, segmentName(p.number, state))
	capacity = max(capacity, state.Bytes)
	s := &segment{
		data:  &file{cache: p.store.files, path: path + segmentSuffix, mapBytes: capacity},
		state: state,
	}
	s.index.file = &file{cache: p.store.files, path: path + indexSuffix, mapBytes: indexBytes(capacity)}
	if state.Bytes > 0 {
		s.index.stored.Store(unknownEntries)
	}
	return s
}

func (s *segment) remove() error {
	return errors.Join(s.data.remove(), s.index.file.remove())
}
