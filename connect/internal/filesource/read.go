package filesource

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	chunkBytes = 1 << 20
	// maxHeld bounds the files that stay open between rounds.
	maxHeld = 32
	// rotatedLastLineAfter is how long the writer of a rotated file gets to finish its last line.
	rotatedLastLineAfter = time.Minute
)

// isFinished reports whether nothing is expected after a file's last byte.
func (s *source) isFinished(f *file) bool {
	idle, wait := time.Since(time.Unix(0, f.modified)), time.Duration(s.job.Definition.LastLineAfter)
	origin := f.origin
	if f.cursor != nil {
		origin = f.cursor.Origin
	}
	return f.unlinked || wait > 0 && idle >= wait || origin != f.path && idle >= rotatedLastLineAfter
}

// read adds a file's lines to a batch until that is full. Any failure but
// errChanged becomes the file's problem.
func (s *source) read(f *file, b *batch) (err error) {
	if f.problem != nil || f.size <= f.position() || f.cursor != nil && f.version == f.cursor.drained && !s.isFinished(f) {
		return nil
	}
	var handle *os.File
	if f.unlinked {
		handle = f.cursor.held
	} else if handle, err = f.open(); err == nil {
		defer func() { s.hold(f.cursor, handle) }()
	}
	for more := err == nil; more && !b.isFull(); {
		more, err = s.readChunk(f, handle, b)
	}
	if errors.Is(err, errChanged) || errors.Is(err, io.EOF) {
		return errChanged
	}
	if f.problem = err; f.unlinked && !b.isFull() {
		f.cursor.release()
	}
	return nil
}

// hold keeps a file open in place of the one that was read longest ago.
func (s *source) hold(c *cursor, handle *os.File) {
	if c == nil {
		_ = handle.Close() // it was only read
		return
	}
	c.release()
	s.holding = append(slices.DeleteFunc(s.holding, func(c *cursor) bool { return c.held == nil }), c)
	if c.held = handle; len(s.holding) > maxHeld {
		s.holding[0].release()
	}
}

func (s *source) readChunk(f *file, handle *os.File, b *batch) (more bool, _ error) {
	c := f.cursor
	if c == nil {
		c = &cursor{id: rand.Text()[:16], Origin: f.origin, Path: f.path, Head: f.head}
	}
	lines := splitter{place: c.place, charset: charsetOf(c.Head), maxBytes: min(b.topic.Config.MaxEventBytes, maxLineBytes)}
	// The tail is read with the lines, so that the next one is made of the very bytes that were taken.
	before := min(c.Position, tailBytes)
	var buffer []byte
	for _, want := range []int{chunkBytes, lines.maxRawBytes() + chunkBytes} {
		buffer = make([]byte, before+max(0, min(f.size-c.Position, int64(want))))
		if _, err := handle.ReadAt(buffer, c.Position-before); err != nil {
			return false, err
		}
		if lines.data = buffer[before:]; len(lines.data) < want || lines.lineEnd(lines.data) >= 0 {
			break
		}
	}
	if err := f.confirm(handle); err != nil {
		return false, err
	} else if c.Position > 0 && xxh3.Hash(buffer[:before]) != c.Tail {
		return false, errChanged
	}
	atEnd := c.Position+int64(len(lines.data)) >= f.size
	if atEnd && s.isFinished(f) {
		lines.isWhole = func([]byte) bool { return true }
	} else if atEnd && b.definition.Format == formatNDJSON {
		lines.isWhole = isClosedJSON
	}
	for more = true; more && !b.isFull(); {
		var l line
		if l, more = lines.next(); more {
			b.add(c, l)
		}
	}
	if atEnd && !more {
		c.drained = f.version
	}
	taken := lines.Position - c.Position
	if taken == 0 {
		return false, nil
	}
	passed := buffer[:before+taken]
	if c.Position < headBytes {
		c.Head = slices.Clone(passed[:min(len(passed), headBytes)])
	}
	c.place, c.Tail, c.changed = lines.place, xxh3.Hash(passed[max(0, len(passed)-tailBytes):]), true
	if f.cursor == nil {
		c.moveTo(f)
		s.cursors = append(s.cursors, c)
	}
	c.fitted = f.version
	b.bytes += int(taken)
	return !atEnd, nil
}
