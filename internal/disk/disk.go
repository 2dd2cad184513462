// Package disk is the one seam between Weir and a file system.
//
// It promises no more than POSIX does. Until SyncData returns, any part of a
// write may be lost or kept, in any order. Until SyncDir returns, so may the
// creation, renaming or removal of a name. Package simdisk takes those
// liberties, which is how durability is tested.
package disk

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"syscall"
)

// ErrLocked reports that another process holds a lock.
var ErrLocked = errors.New("locked by another process")

// BlockBytes is the alignment of position and length in a direct write.
const BlockBytes = 4096

// FS is a file system. A missing file is reported as fs.ErrNotExist.
type FS interface {
	// Create makes an empty file, replacing the contents of any that is there.
	Create(path string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// OpenDirect opens an existing file for one goroutine to write whole blocks
	// to, past the page cache where the system can. They still need SyncData,
	// but it has much less to do.
	OpenDirect(path string) (File, error)
	// Mkdir makes a directory and its parents, if they are missing.
	Mkdir(path string) error
	// List returns the entries of a directory, sorted by name.
	List(dir string) ([]Entry, error)
	// Rename atomically gives a file another name in the same directory.
	Rename(from, to string) error
	// Remove removes a file, or a directory and all that is in it, if it exists.
	Remove(path string) error
	SyncDir(dir string) error
	// Lock excludes other processes until the result is closed or this one ends.
	Lock(path string) (io.Closer, error)
	// Free returns how many bytes can still be written under dir.
	Free(dir string) (int64, error)
}

// Entry is a name in a directory.
type Entry struct {
	Name string
	Size int64
}

// File is an open file, safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// SyncData makes every earlier write, and the file's size, durable.
	SyncData() error
	// StartWriteback asks the system to begin writing a range to the device. It
	// makes nothing durable, and leaves any failure for SyncData to report.
	StartWriteback(position, length int64)
	// Map maps the first length bytes for reading. The file may be shorter, and
	// later writes show through.
	Map(length int64) (Mapping, error)
}

// Mapping is a file mapped read-only. Its memory is never lent out.
type Mapping interface {
	// CopyAt fills dst from a position that lies within the mapped length.
	CopyAt(dst []byte, position int64) error
	io.Closer
}

// IsFull reports whether err means that the disk or a quota has no room.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// SyncError is a failed sync. It is final: the kernel may have dropped the
// pages it could not write, so a later success would prove nothing.
type SyncError struct {
	Path string
	Err  error
}

func (e *SyncError) Error() string { return fmt.Sprintf("sync %s: %v", e.Path, e.Err) }

func (e *SyncError) Unwrap() error { return e.Err }

// DamageError reports stored bytes that fail their checks.
type DamageError struct {
	Path     string
	Position int64
	Err      error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at position %d: %v", e.Path, e.Position, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

// Extent is the bytes [From, To) of a file, or as many of them as it has.
type Extent struct {
	Path     string
	From, To int64
}

// WholeFile returns the Extent of all of a file.
func WholeFile(path string) Extent { return Extent{Path: path, To: math.MaxInt64} }

// ReadFile returns a file's contents.
func ReadFile(fs FS, path string) ([]byte, error) {
	f, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // nothing was written
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := f.ReadAt(data, 0); err != nil && size > 0 {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return data, nil
}

// TempSuffix ends the name of a file that is not complete. One that a crash
// left behind can be removed.
const TempSuffix = ".tmp"

// WriteSynced creates a file with the given contents and syncs them. Its name
// is not yet durable.
func WriteSynced(fs FS, path string, data []byte) error {
	f, err := fs.Create(path)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.SyncData()
	}
	return errors.Join(err, f.Close())
}

// WriteStream is WriteSynced for contents that fill supplies piece by piece.
func WriteStream(fs Tree, path string, fill func(io.Writer) error) error {
	f, err := fs.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(io.NewOffsetWriter(f, 0), 256<<10)
	if err = fill(w); err == nil {
		err = w.Flush()
	}
	if err == nil {
		err = f.SyncData()
	}
	return errors.Join(err, f.Close())
}

// ReplaceFile durably replaces a file's contents. A crash leaves the old or the new.
func ReplaceFile(fs FS, path string, data []byte) error {
	if err := WriteSynced(fs, path+TempSuffix, data); err != nil {
		return err
	}
	if err := fs.Rename(path+TempSuffix, path); err != nil {
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}
