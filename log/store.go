// Package log stores partitions as runs of segment files.
//
// Nothing here is durable by itself. Appends are written unsynced, on the
// strength of a journal entry. A checkpoint takes a Snapshot of each partition,
// syncs it and saves its State; recovery opens the partition at that State,
// which cuts off whatever came later, and appends again from the journal. So a
// file may be unlinked only after a saved State has stopped naming it.
//
// Three roles share a Store. One writer appends, trims and takes snapshots. One
// checkpointer syncs snapshots and removes garbage. Any number of readers read.
package log

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/eventweir/weir/internal/disk"
)

// Options describes a Store.
type Options struct {
	FS disk.FS
	// Dir holds one directory for each topic.
	Dir string
	// MaxOpenFiles bounds descriptors and maps, beyond those in use this instant.
	MaxOpenFiles int
	Logger       *slog.Logger
}

// Store is a directory of partitions.
type Store struct {
	opts    Options
	files   *fileCache
	garbage Garbage // the writer's
	holds   holds
}

// NewStore returns a Store. It touches no file until a partition is opened.
func NewStore(opts Options) *Store {
	return &Store{
		opts: opts, files: newFileCache(opts.FS, opts.MaxOpenFiles),
		holds: holds{count: map[*segment]int{}, segments: map[*segment]struct{}{}},
	}
}

// Recover brings the directory back to what a checkpoint saved: for each topic,
// by the name of its directory, the states of its partitions. It cuts segments
// back and removes files that the states do not name. A segment that is missing
// or too short is a *disk.DamageError.
func (s *Store) Recover(topics map[string][]State) error {
	if err := s.opts.FS.Mkdir(s.opts.Dir); err != nil {
		return err
	}
	if err := s.opts.FS.SyncDir(filepath.Dir(s.opts.Dir)); err != nil {
		return err
	}
	for topic, states := range topics {
		if err := s.recoverTopic(filepath.Join(s.opts.Dir, topic), states); err != nil {
			return err
		}
	}
	entries, err := s.opts.FS.List(s.opts.Dir)
	for _, entry := range entries {
		if _, known := topics[entry.Name]; !known {
			err = errors.Join(err, s.opts.FS.Remove(filepath.Join(s.opts.Dir, entry.Name)))
		}
	}
	return err
}

func (s *Store) recoverTopic(dir string, states []State) error {
	entries, err := s.opts.FS.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	unclaimed := make(map[string]int64, len(entries))
	for _, entry := range entries {
		unclaimed[entry.Name] = entry.Size
	}
	for partition, state := range states {
		for _, segment := range state.Segments {
			name := segmentName(int32(partition), segment)
			path, size := filepath.Join(dir, name+segmentSuffix), unclaimed[name+segmentSuffix]
			if size < segment.Bytes {
				return &disk.DamageError{Path: path, Position: size, Err: fmt.Errorf(
					"the file is missing or cut short: it should hold offsets %d to %d in %d bytes", segment.Base, segment.Next-1, segment.Bytes)}
			}
			if size > segment.Bytes {
				if err := s.cut(path, segment.Bytes); err != nil {
					return err
				}
			}
			delete(unclaimed, name+segmentSuffix)
			delete(unclaimed, name+indexSuffix)
		}
	}
	for _, entry := range entries {
		if _, orphan := unclaimed[entry.Name]; orphan {
			if err := s.opts.FS.Remove(filepath.Join(dir, entry.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Unsaved returns how many bytes were appended to each partition of a topic
// after its State was saved, going by the files in the topic's directory.
func Unsaved(files []disk.Entry, states []State) map[int32]int64 {
	saved := map[string]int64{}
	for partition, state := range states {
		for _, segment := range state.Segments {
			saved[segmentName(int32(partition), segment)+segmentSuffix] = segment.Bytes
		}
	}
	unsaved := map[int32]int64{}
	for _, file := range files {
		bytes, named := saved[file.Name]
		if named && file.Size <= bytes || !IsSegment(file.Name) {
			continue
		}
		var partition int32
		var s SegmentState
		if _, err := fmt.Sscanf(file.Name, "%d-%d-%d", &partition, &s.Base, &s.Revision); err != nil || partition < 0 || s.Revision > 0 {
			continue
		}
		if named || int(partition) >= len(states) || s.Base >= states[partition].End { // any other is garbage
			unsaved[partition] += file.Size - bytes
		}
	}
	return unsaved
}

func (s *Store) cut(path string, size int64) error {
	f, err := s.opts.FS.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(size), f.Close())
}

// Sync makes the snapshots durable, with up to workers files at a time. With
// final, it also writes out the index entries that would otherwise wait in
// memory for more.
func (s *Store) Sync(snapshots []Snapshot, workers int, final bool) error {
	var group errgroup.Group
	group.SetLimit(workers)
	var dirs []string // with new names in them
	for _, snapshot := range snapshots {
		for i, segment := range snapshot.segments {
			state := snapshot.State.Segments[i]
			if dir := filepath.Dir(segment.data.path); !segment.named && (len(dirs) == 0 || dirs[len(dirs)-1] != dir) {
				dirs = append(dirs, dir)
			}
			whole := final || i < len(snapshot.segments)-1
			if segment.syncedBytes < state.Bytes || segment.index.needsWriting(whole) {
				group.Go(func() error { return s.syncSegment(segment, state, whole) })
			}
		}
	}
	if err := errors.Join(group.Wait(), s.files.failure()); err != nil || len(dirs) == 0 {
		return err
	}
	for _, dir := range append(dirs, s.opts.Dir) {
		if err := s.opts.FS.SyncDir(dir); err != nil {
			return err
		}
	}
	for _, snapshot := range snapshots {
		for _, segment := range snapshot.segments {
			segment.named = true
		}
	}
	return nil
}

func (s *Store) syncSegment(segment *segment, state SegmentState, wholeIndex bool) error {
	if segment.syncedBytes < state.Bytes {
		if err := segment.data.sync(); err != nil {
			return err
		}
		segment.syncedBytes = state.Bytes
	}
	// An index only speeds reads up, so trouble with it must not stop a checkpoint.
	if err := segment.saveIndex(state, wholeIndex); err != nil {
		s.opts.Logger.Warn("could not write an index; reads of this segment may be slow", "file", segment.index.file.path, "error", err)
	}
	return nil
}

// NeedsSync reports whether a reader has found an index that Sync should
// rebuild, and clears that flag.
func (s *Store) NeedsSync() bool { return s.files.staleIndex.Swap(false) }

// Garbage is files and directories that no partition needs any more.
type Garbage struct {
	segments []*segment
	dirs     []string
}

// DropTopic turns a topic's partitions and directory into garbage.
func (s *Store) DropTopic(topic string, partitions []*Partition) {
	for _, p := range partitions {
		p.drop()
	}
	s.garbage.dirs = append(s.garbage.dirs, filepath.Join(s.opts.Dir, topic))
}

// MoveGarbage adds to g what became garbage since the last call. The writer
// calls it when it takes the snapshots for a checkpoint.
func (s *Store) MoveGarbage(g *Garbage) {
	g.segments = append(g.segments, s.garbage.segments...)
	g.dirs = append(g.dirs, s.garbage.dirs...)
	s.garbage = Garbage{}
}

// CloseIdle closes and unmaps the files that were not used since the last call.
func (s *Store) CloseIdle() { s.files.closeIdle() }

// Close closes every file. It syncs nothing.
func (s *Store) Close() { s.files.close() }
