// Package journal is the write-ahead log that all partitions share, so that a
// commit costs one sync however many of them it touches.
//
// Each entry is synced before the next is written. Hence only the last entry
// can be torn by a crash, and a bad entry with a good one after it is damage.
//
// Files are written in advance and recycled, because syncing an overwrite is
// about twice as quick as syncing a file that grows. A file's name is its
// generation. Recycling gives it a new one, which voids the entries left in it.
// A file has its full size before it has such a name, so a short one is damage.
package journal

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/eventweir/weir/internal/disk"
)

// Position is the place of an entry in the journal.
type Position struct {
	Generation uint64 `json:"generation"`
	Byte       int64  `json:"byte"`
	Sequence   uint64 `json:"sequence"`
}

// Options describes a journal.
type Options struct {
	FS  disk.FS
	Dir string
	// Salt is random, and the same for the life of the journal.
	Salt uint32
	// FileBytes is the size at which the journal moves on to another file. It
	// too is the same for the life of the journal.
	FileBytes int64
	Logger    *slog.Logger
}

// Journal appends entries. One goroutine may call Append, Sync and End while
// another calls Prepare and Release.
type Journal struct {
	opts     Options
	file     disk.File
	end      Position
	unsynced bool
	failure  error

	preparing sync.Mutex // a blank has one temporary name

	mu     sync.Mutex
	used   []uint64 // generations up to the one being written, oldest first
	spares []uint64 // generations after it
}

// Create makes an empty journal, replacing any that is there, and returns the
// position to open it at.
func Create(opts Options) (Position, error) {
	start := Position{Generation: 1, Sequence: 1}
	if err := opts.FS.Remove(opts.Dir); err != nil {
		return Position{}, err
	}
	if err := opts.FS.Mkdir(opts.Dir); err != nil {
		return Position{}, err
	}
	if err := opts.writeBlank(opts.path(start.Generation)); err != nil {
		return Position{}, err
	}
	return start, errors.Join(opts.FS.SyncDir(opts.Dir), opts.FS.SyncDir(filepath.Dir(opts.Dir)))
}

// End returns the position after the last entry.
func (j *Journal) End() Position { return j.end }

// Append writes entry[HeaderBytes:] as the next entry; Sync must follow. It may
// overwrite the front of entry and its spare capacity.
//
// If Err is still nil after an error, nothing was written and the journal can
// be used again. Otherwise the entry may or may not be found after a restart.
func (j *Journal) Append(entry []byte) error {
	if j.failure != nil {
		return j.failure
	}
	if j.unsynced {
		panic("journal: Append before the last entry was synced")
	}
	if j.end.Byte > 0 && j.end.Byte+int64(len(entry)) > j.opts.FileBytes {
		if err := j.roll(); err != nil {
			return err
		}
	}
	entry = seal(entry, j.end, j.opts.Salt)
	if _, err := j.file.WriteAt(entry, j.end.Byte); err != nil {
		return j.retract(err)
	}
	j.end.Byte += int64(len(entry))
	j.end.Sequence++
	j.unsynced = true
	return nil
}

// retract follows a failed write, which may have stored the whole entry. If the
// disk was merely full, it cuts the entry off so that the journal can go on.
// A crash between the two truncations loses nothing, but passes for damage.
func (j *Journal) retract(cause error) error {
	if !disk.IsFull(cause) || j.file.Truncate(j.end.Byte) != nil || j.file.Truncate(j.opts.FileBytes) != nil || j.file.SyncData() != nil {
		j.failure = cause
	}
	return cause
}

// Sync makes the last entry durable. A failure is final.
func (j *Journal) Sync() error {
	if j.failure == nil {
		j.failure = j.file.SyncData()
		j.unsynced = false
	}
	return j.failure
}

// Err returns the failure that ended the journal, if one has.
func (j *Journal) Err() error { return j.failure }

// roll moves on to a spare file or, if Prepare has fallen behind, a new one.
func (j *Journal) roll() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.spares) == 0 {
		create := func(path string) error {
			sparse := filepath.Join(j.opts.Dir, "sparse"+disk.TempSuffix)
			if err := j.opts.lengthen(sparse); err != nil {
				return err
			}
			return j.opts.FS.Rename(sparse, path)
		}
		if err := j.addSpare(create); err != nil {
			if _, final := errors.AsType[*disk.SyncError](err); final {
				j.failure = err
			}
			return err
		}
	}
	next, err := j.opts.FS.OpenDirect(j.opts.path(j.spares[0]))
	if err != nil {
		return err
	}
	_ = j.file.Close() // every entry in it has been synced
	j.file, j.end.Generation, j.end.Byte = next, j.spares[0], 0
	j.used, j.spares = append(j.used, j.spares[0]), j.spares[1:]
	return nil
}

// Close closes the journal's file.
func (j *Journal) Close() error {
	if err := j.file.Close(); err != nil {
		return fmt.Errorf("close journal: %w", err)
	}
	return nil
}
