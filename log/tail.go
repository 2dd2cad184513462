package log

import (
	"slices"
	"sync"
	"sync/atomic"
)

// blockBytes is the unit in which file systems commonly allocate space.
const blockBytes = 4 << 10

// tail is the end of a segment that is not in its file yet. When appends are
// spread over hundreds of partitions, a system call for each would cost more
// than all else together; and the journal has the bytes meanwhile.
//
// A tail never reaches past the last block that the file has. So it is small,
// and writing it later needs no space that a full disk could refuse.
type tail struct {
	// held lets everyone skip the mutex while there are no bytes.
	held atomic.Bool

	mu       sync.Mutex
	position int64 // of bytes; everything before is in the file
	bytes    []byte
}

// append puts data at the end of the file, in place of anything that was staged
// from that position on. With lazily, it may leave data in the tail.
func (f *file) append(data []byte, position int64, lazily bool) error {
	t := &f.tail
	room := -position & (blockBytes - 1)
	fits := lazily && int64(len(data)) <= room
	if !fits && !t.held.Load() {
		return f.write(data, position)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.bytes) == 0 || position < t.position {
		t.position = position
	}
	t.bytes = t.bytes[:position-t.position]
	if fits {
		t.bytes = append(slices.Grow(t.bytes, int(room)), data...)
		t.held.Store(true)
		return nil
	}
	if err := f.write(slices.Concat(t.bytes, data), t.position); err != nil {
		return err
	}
	t.bytes = t.bytes[:0]
	t.held.Store(false)
	return nil
}

// flush writes the tail, and frees its memory.
func (f *file) flush() error {
	t := &f.tail
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.bytes) > 0 {
		if err := f.write(t.bytes, t.position); err != nil {
			return err
		}
	}
	t.bytes = nil
	t.held.Store(false)
	return nil
}

// read fills the part of dst that the tail has, and returns the part before it.
func (t *tail) read(dst []byte, position int64) []byte {
	if !t.held.Load() {
		return dst
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	before := max(t.position-position, 0)
	if len(t.bytes) == 0 || before >= int64(len(dst)) {
		return dst
	}
	copy(dst[before:], t.bytes[position+before-t.position:])
	return dst[:before]
}
