package log

import (
	"errors"
	"io"
	"path/filepath"
	"slices"
	"sync"
)

// holds keeps garbage on disk for as long as a backup has still to copy it.
type holds struct {
	mu    sync.Mutex
	count map[*segment]int
	// What Remove would have unlinked, but for a hold.
	segments map[*segment]struct{}
	dirs     []string
}

// Hold keeps the segments of some snapshots readable, whatever retention,
// compaction and deletion do meanwhile. It is safe for concurrent use.
type Hold struct {
	store    *Store
	segments []*segment
	states   []SegmentState
	released int // how many, from the front; guarded by store.holds.mu
}

// Hold holds the snapshots' segments, in order. Only the writer may call it,
// and before it changes their partitions again.
func (s *Store) Hold(snapshots []Snapshot) *Hold {
	h := &Hold{store: s}
	for _, snapshot := range snapshots {
		h.segments, h.states = append(h.segments, snapshot.segments...), append(h.states, snapshot.State.Segments...)
	}
	s.holds.mu.Lock()
	defer s.holds.mu.Unlock()
	for _, segment := range h.segments {
		s.holds.count[segment]++
	}
	return h
}

// Copy writes the i-th segment to w, and then releases it and those before it.
// Damage is a *disk.DamageError, and none of the damaged frame is written.
func (h *Hold) Copy(i int, w io.Writer) error {
	data, state := h.segments[i].data, h.states[i]
	if err := CopySegment(w, io.NewSectionReader(data, 0, state.Bytes), data.path, state); err != nil {
		return err
	}
	h.releaseTo(i + 1)
	return nil
}

// Release ends the hold, and unlinks the garbage that only it was keeping.
func (h *Hold) Release() { h.releaseTo(len(h.segments)) }

func (h *Hold) releaseTo(end int) {
	s := h.store
	var freed Garbage
	s.holds.mu.Lock()
	for ; h.released < end; h.released++ {
		segment := h.segments[h.released]
		if s.holds.count[segment]--; s.holds.count[segment] > 0 {
			continue
		}
		delete(s.holds.count, segment)
		if _, waiting := s.holds.segments[segment]; waiting {
			delete(s.holds.segments, segment)
			freed.segments = append(freed.segments, segment)
		}
	}
	if end == len(h.segments) {
		freed.dirs, s.holds.dirs = s.holds.dirs, nil
	}
	s.holds.mu.Unlock()
	if s.files.isClosed() { // the directory may be another process's by now
		return
	}
	if err := s.Remove(&freed); err != nil {
		s.opts.Logger.Warn("could not remove files that a backup had kept; the next start will", "error", err)
	}
}

// HeldBytes is the size of the garbage that holds are keeping on disk.
func (s *Store) HeldBytes() (total int64) {
	s.holds.mu.Lock()
	defer s.holds.mu.Unlock()
	for segment := range s.holds.segments {
		total += segment.state.Bytes // it is retired, and so no longer changes
	}
	return total
}

// Remove unlinks and empties g, once the checkpoint that does not name it is
// durable. What is held goes when it is released. What fails to go, or comes
// back after a power cut, is removed by the next Recover.
func (s *Store) Remove(g *Garbage) error {
	s.holds.withhold(g)
	var err error
	for _, segment := range g.segments {
		err = errors.Join(err, segment.remove())
	}
	for _, dir := range g.dirs {
		err = errors.Join(err, s.opts.FS.Remove(dir))
	}
	*g = Garbage{}
	return err
}

// withhold takes out of g what must stay for now.
func (h *holds) withhold(g *Garbage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	g.segments = slices.DeleteFunc(g.segments, func(s *segment) bool {
		if h.count[s] > 0 {
			h.segments[s] = struct{}{}
		}
		return h.count[s] > 0
	})
	if len(g.dirs) == 0 {
		return
	}
	inUse := map[string]bool{}
	for s := range h.segments {
		inUse[filepath.Dir(s.data.path)] = true
	}
	g.dirs = slices.DeleteFunc(g.dirs, func(dir string) bool {
		if inUse[dir] {
			h.dirs = append(h.dirs, dir)
		}
		return inUse[dir]
	})
}
