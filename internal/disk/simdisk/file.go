package simdisk

import (
	"errors"
	"io"
	"io/fs"

	"github.com/eventweir/weir/internal/disk"
)

// file is an open file. A mapping is one more open file over the same node.
type file struct {
	disk   *Disk
	path   string
	node   *node
	closed bool
}

// whileOpen makes use after Close an error, as it is on a real disk.
func (f *file) whileOpen(use func()) func() error {
	return func() error {
		if f.closed {
			return fs.ErrClosed
		}
		use()
		return nil
	}
}

func (f *file) ReadAt(p []byte, position int64) (n int, err error) {
	err = f.disk.look("read", f.path, f.whileOpen(func() {
		n = copy(p, f.node.data[min(int(position), len(f.node.data)):])
	}))
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, position int64) (int, error) {
	err := f.disk.change(OpWrite, f.path, f.whileOpen(func() { f.node.write(p, int(position)) }))
	if err == nil {
		return len(p), nil
	}
	// A write that fails may have stored some of its bytes first.
	n := 0
	_ = f.disk.look("write", f.path, f.whileOpen(func() {
		n = f.disk.random.IntN(len(p) + 1)
		f.node.write(p[:n], int(position))
	}))
	return n, err
}

func (f *file) Size() (size int64, err error) {
	err = f.disk.look("stat", f.path, f.whileOpen(func() { size = int64(len(f.node.data)) }))
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.disk.change(OpTruncate, f.path, f.whileOpen(func() { f.node.truncate(int(size)) }))
}

func (f *file) SyncData() error {
	err := f.disk.change(OpSync, f.path, f.whileOpen(f.node.sync))
	if err == nil {
		return nil
	}
	if !errors.Is(err, ErrOff) {
		_ = f.disk.look("sync", f.path, f.whileOpen(func() { f.node.dirty = nil }))
	}
	return &disk.SyncError{Path: f.path, Err: err}
}

// StartWriteback changes nothing, since any unsynced block may survive anyway.
func (*file) StartWriteback(_, _ int64) {}

func (f *file) Map(int64) (disk.Mapping, error) {
	return &file{disk: f.disk, path: f.path, node: f.node}, nil
}

func (f *file) CopyAt(dst []byte, position int64) error {
	_, err := f.ReadAt(dst, position)
	return err
}

func (f *file) Close() error {
	return f.disk.look("close", f.path, f.whileOpen(func() { f.closed = true }))
}
