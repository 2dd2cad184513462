package log

import (
	"path/filepath"
	"slices"
	"sync"
)

// State is all that a checkpoint must save to open a partition again.
type State struct {
	Start         int64          `json:"start,omitempty"`
	End           int64          `json:"end,omitempty"`
	LastArrivalMs int64          `json:"last_arrival_ms,omitempty"`
	Segments      []SegmentState `json:"segments,omitempty"`
	Open          []Span         `json:"open,omitempty"`
	Aborted       []Span         `json:"aborted,omitempty"`
	Cleaning      Cleaning       `json:"cleaning,omitzero"`
	// Lost is the offsets that repairs have given up, in order.
	Lost []Range `json:"lost,omitempty"`
}

// Bounds describes what readers can see: offsets [Start, End), in Bytes.
// Stable is the first offset of the oldest open transaction, or else End.
type Bounds struct {
	Start, Stable, End int64
	Bytes              int64
}

// Partition is an ordered run of records, in segments.
type Partition struct {
	store  *Store
	dir    string
	number int32
	lost   []Range // only a repair, which no Store is open for, adds to them

	staged []stagedWrite // the writer's

	// Only the writer changes these, so it reads them without the mutex.
	mu            sync.Mutex
	segments      []*segment
	bounds        Bounds
	lastArrivalMs int64
	txns          transactions
	cleaning      Cleaning
}

// Open returns a partition of the topic with the given directory name. The zero
// State is a new partition; any other must have been passed to Recover.
func (s *Store) Open(topic string, number int32, state State, policy Policy) *Partition {
	p := &Partition{
		store: s, dir: filepath.Join(s.opts.Dir, topic), number: number, lost: state.Lost,
		bounds:        Bounds{Start: state.Start, End: state.End},
		lastArrivalMs: state.LastArrivalMs,
		txns:          restoreTransactions(state.Open, state.Aborted),
		cleaning:      state.Cleaning,
	}
	p.bounds.Stable = p.txns.stable(state.End)
	for _, saved := range state.Segments {
		segment := p.newSegment(saved, policy.SegmentBytes)
		segment.syncedBytes, segment.named = saved.Bytes, true
		p.segments = append(p.segments, segment)
		p.bounds.Bytes += saved.Bytes
	}
	return p
}

// Bounds returns the partition's published bounds.
func (p *Partition) Bounds() Bounds {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bounds
}

// Snapshot is a partition's State, and the means for Store.Sync to make it true
// on disk.
type Snapshot struct {
	State    State
	segments []*segment
}

// Snapshot captures what has been published. Only the writer may call it.
func (p *Partition) Snapshot() Snapshot {
	state := State{Start: p.bounds.Start, End: p.bounds.End, LastArrivalMs: p.lastArrivalMs, Cleaning: p.cleaning}
	state.Open, state.Aborted = p.txns.spans()
	state.Lost = clip(p.lost, Range{state.Start, state.End})
	for _, s := range p.segments {
		state.Segments = append(state.Segments, s.state)
	}
	return Snapshot{State: state, segments: slices.Clone(p.segments)}
}
