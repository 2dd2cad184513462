package log

import (
	"container/list"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/eventweir/weir/internal/disk"
)

// errGone reports a file that was removed, or a store that was closed, after a
// reader chose it.
var errGone = errors.New("file is no longer part of the log")

// fileCache opens files on demand and closes the least recently used, so that
// the number of segments is not limited by descriptors or maps.
type fileCache struct {
	fs         disk.FS
	capacity   int
	staleIndex atomic.Bool
	writebacks chan writeback

	mu sync.Mutex
	// Open files that nobody is using, least recently used first. A dirty one
	// must be synced before it is closed, or a write error could go unreported;
	// so clean ones are evicted first.
	clean, dirty list.List
	opened       int
	syncErr      error
	closed       bool
}

func newFileCache(fs disk.FS, capacity int) *fileCache {
	return &fileCache{fs: fs, capacity: capacity, writebacks: make(chan writeback, maxQueuedWritebacks)}
}

// file is a path that is open while someone uses it, and perhaps after.
type file struct {
	cache    *fileCache
	path     string
	mapBytes int64

	// Guarded by cache.mu.
	users   int
	idle    *list.Element
	idleIn  *list.List
	counted bool // in cache.opened
	touched bool // since the last closeIdle
	removed bool

	unsynced atomic.Bool
	tail     tail

	// mu guards opening and closing. A user, being counted, can rely on the
	// handle and the mapping without it once they exist.
	mu      sync.Mutex
	handle  disk.File
	mapping disk.Mapping
}

// use runs do with the file open. With create, a missing file is made.
func (f *file) use(create bool, do func(disk.File) error) error {
	if err := f.pin(); err != nil {
		return err
	}
	defer f.unpin()
	handle, err := f.open(create)
	if err != nil {
		return err
	}
	return do(handle)
}

func (f *file) pin() error {
	c := f.cache
	c.mu.Lock()
	if f.removed || c.closed {
		c.mu.Unlock()
		return errGone
	}
	f.leaveIdle()
	f.users++
	f.touched = true
	var victim *file
	if !f.counted {
		f.counted = true
		if c.opened++; c.opened > c.capacity {
			victim = c.oldestIdle()
		}
	}
	c.mu.Unlock()
	if victim != nil {
		victim.evict()
	}
	return nil
}

func (f *file) unpin() {
	c := f.cache
	c.mu.Lock()
	f.users--
	last, gone := f.users == 0, f.removed || c.closed
	if last && !gone {
		if f.idleIn = &c.clean; f.unsynced.Load() {
			f.idleIn = &c.dirty
		}
		f.idle = f.idleIn.PushBack(f)
	}
	c.mu.Unlock()
	if last && gone {
		f.evict()
	}
}

func (f *file) leaveIdle() {
	if f.idle != nil {
		f.idleIn.Remove(f.idle)
		f.idle = nil
	}
}

func (c *fileCache) oldestIdle() *file {
	oldest := c.clean.Front()
	if oldest == nil {
		if oldest = c.dirty.Front(); oldest == nil {
			return nil
		}
	}
	f := oldest.Value.(*file)
	f.leaveIdle()
	return f
}

func (f *file) open(create bool) (disk.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.handle != nil {
		return f.handle, nil
	}
	handle, err := f.cache.fs.Open(f.path)
	if create && errors.Is(err, fs.ErrNotExist) {
		if err = f.cache.fs.Mkdir(filepath.Dir(f.path)); err == nil {
			handle, err = f.cache.fs.Create(f.path)
		}
	}
	if err != nil {
		return nil, err
	}
	f.handle = handle
	return handle, nil
}

// evict closes the file, unless someone has begun to use it meanwhile. Whoever
// begins later waits for f.mu and opens it again.
func (f *file) evict() {
	c := f.cache
	f.mu.Lock()
	defer f.mu.Unlock()
	c.mu.Lock()
	unused, needed := f.users == 0 && f.counted, !f.removed && !c.closed
	if unused {
		f.leaveIdle()
		f.counted = false
		c.opened--
	}
	c.mu.Unlock()
	if !unused || f.handle == nil {
		return
	}
	if f.unsynced.Swap(false) && needed {
		if err := f.handle.SyncData(); err != nil {
			c.mu.Lock()
			c.syncErr = errors.Join(c.syncErr, err)
			c.mu.Unlock()
		}
	}
	// Whatever had to be durable has been synced, so these errors lose nothing.
	if f.mapping != nil {
		_ = f.mapping.Close()
	}
	_ = f.handle.Close()
	f.handle, f.mapping = nil, nil
}

// failure returns the error of any sync that eviction had to make.
func (c *fileCache) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.syncErr
}

func (c *fileCache) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

func (c *fileCache) closeIdle() {
	c.evictWhere(func(f *file) bool {
		wasTouched := f.touched
		f.touched = false
		return !wasTouched && !f.unsynced.Load()
	})
}

func (c *fileCache) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.evictWhere(func(*file) bool { return true })
}

func (c *fileCache) evictWhere(choose func(*file) bool) {
	var victims []*file
	c.mu.Lock()
	for _, idle := range []*list.List{&c.clean, &c.dirty} {
		for e := idle.Front(); e != nil; e = e.Next() {
			if f := e.Value.(*file); choose(f) {
				victims = append(victims, f)
			}
		}
	}
	c.mu.Unlock()
	for _, f := range victims {
		f.evict()
	}
}

// read fills dst. With mapped it copies from a map, which costs no system call
// but stalls a whole scheduler thread if the page is not in memory.
func (f *file) read(dst []byte, position int64, mapped bool) error {
	if dst = f.tail.read(dst, position); len(dst) == 0 {
		return nil
	}
	return f.use(false, func(handle disk.File) error {
		if mapped && position+int64(len(dst)) <= f.mapBytes {
			if m := f.mapOnce(); m != nil {
				return m.CopyAt(dst, position)
			}
		}
		if _, err := handle.ReadAt(dst, position); !errors.Is(err, io.EOF) {
			return err
		}
		return io.ErrUnexpectedEOF
	})
}

// ReadAt implements io.ReaderAt.
func (f *file) ReadAt(dst []byte, position int64) (n int, err error) {
	written := f.tail.read(dst, position)
	err = f.use(false, func(handle disk.File) (err error) {
		n, err = handle.ReadAt(written, position)
		return err
	})
	if err == nil {
		return len(dst), nil
	}
	return n, err
}

// mapOnce returns nil if the file cannot be mapped; it can still be read.
func (f *file) mapOnce() disk.Mapping {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.mapping == nil {
		if m, err := f.handle.Map(f.mapBytes); err == nil {
			f.mapping = m
		}
	}
	return f.mapping
}

func (f *file) write(data []byte, position int64) error {
	return f.use(position == 0, func(handle disk.File) error {
		_, err := handle.WriteAt(data, position)
		f.unsynced.Store(true)
		return err
	})
}

func (f *file) sync() error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.use(false, func(handle disk.File) error {
		f.unsynced.Store(false)
		return handle.SyncData()
	})
}

// remove unlinks the file. Those using it keep their handle until they finish.
func (f *file) remove() error {
	f.cache.mu.Lock()
	f.removed = true
	f.cache.mu.Unlock()
	f.evict()
	return f.cache.fs.Remove(f.path)
}
