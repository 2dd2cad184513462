// Package rowcache keeps tables of rows in a bbolt file that need not survive.
//
// Edits gather in memory and are written in the background, so the caller waits
// for no sync unless it outruns the disk. Each write carries a mark, by which the
// caller finds where in its own log to resume. Every read is verified, that of an
// absent row too: a damaged file gives an error, never a wrong answer.
package rowcache

import (
	"bytes"
	"crypto/sha256"
	"time"
)

// A write holds a page in memory for each row, so maxRows bounds the heap.
const (
	maxRows  = 8192
	maxBytes = 8 << 20
	maxAge   = 10 * time.Second
)

// Cache is not safe for concurrent use. After an error it is good only for
// Close, which then removes the file.
type Cache struct {
	file *file
	// Reads try recent, then writing, then the file.
	recent, writing *Changes
	written         chan error // receives once for each writing
	mark            []byte
	dirty           bool
	lastWrite       time.Time
	failure         error
}

// Open opens the cache at path, or begins an empty one if there is none that can
// be read.
func Open(path string, tables []string) (*Cache, error) {
	f, mark, err := openFile(path)
	if err != nil {
		return Create(path, tables)
	}
	return newCache(f, mark), nil
}

// Create begins an empty cache at path, in place of whatever is there.
func Create(path string, tables []string) (*Cache, error) {
	f, err := createFile(path, tables)
	if err != nil {
		return nil, err
	}
	return newCache(f, nil), nil
}

func newCache(f *file, mark []byte) *Cache {
	return &Cache{file: f, mark: mark, recent: &Changes{}, written: make(chan error, 1), lastWrite: time.Now()}
}

// Key turns any text into a key that a Cache takes. No such key begins with '.',
// which leaves those to the caller.
func Key(text string) string {
	const maxPlainBytes = 256
	if len(text) <= maxPlainBytes {
		return "=" + text
	}
	digest := sha256.Sum256([]byte(text))
	return "#" + string(digest[:])
}

// Mark returns the mark of the last Apply that the cache holds, or nil.
func (c *Cache) Mark() []byte { return c.mark }

// Get returns a row, which the caller must not modify, or nil if there is none.
func (c *Cache) Get(table, key string) ([]byte, error) {
	if row, decided := c.recent.Get(table, key); decided {
		return row, nil
	}
	if c.writing != nil {
		if row, decided := c.writing.Get(table, key); decided {
			return row, nil
		}
	}
	row, err := c.file.get(table, key)
	return row, c.note(err)
}

// Apply makes edits visible at once, and keeps their rows.
func (c *Cache) Apply(changes *Changes, mark []byte) error {
	c.recent.add(changes)
	c.dirty = c.dirty || len(changes.Tables) > 0 || !bytes.Equal(mark, c.mark)
	c.mark = mark
	full := c.recent.rows >= maxRows || c.recent.bytes >= maxBytes
	if full || len(c.written) > 0 {
		c.awaitWrite()
	}
	if c.writing == nil && (full || time.Since(c.lastWrite) > maxAge) {
		c.startWrite()
	}
	return c.failure
}

// Count reads, and so verifies, every row of a table.
func (c *Cache) Count(table string) (int64, error) {
	if err := c.flush(); err != nil {
		return 0, err
	}
	n, err := c.file.count(table)
	return n, c.note(err)
}

func (c *Cache) note(err error) error {
	if c.failure == nil {
		c.failure = err
	}
	return c.failure
}

func (c *Cache) startWrite() {
	if c.failure != nil || !c.dirty {
		return
	}
	changes, mark := c.recent, c.mark
	c.recent, c.writing, c.lastWrite, c.dirty = &Changes{}, changes, time.Now(), false
	go func() { c.written <- c.file.write(changes, mark) }()
}

// awaitWrite does not wait on a wrecked file, whose locks may never be released.
func (c *Cache) awaitWrite() {
	if c.writing != nil && !c.file.wrecked.Load() {
		_ = c.note(<-c.written)
		c.writing = nil
	} else if c.writing != nil {
		_ = c.note(c.file.damaged("it made bbolt panic"))
	}
}

func (c *Cache) flush() error {
	c.awaitWrite()
	c.startWrite()
	c.awaitWrite()
	return c.failure
}

// Close writes what is in memory. If that fails, the next Open begins afresh.
func (c *Cache) Close() { c.file.close(c.flush() == nil) }
