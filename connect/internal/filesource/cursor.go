package filesource

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/eventweir/weir/broker"
)

// A file is known by its first headBytes and by the tailBytes before its cursor.
const headBytes, tailBytes = 256, 4096

// cursor is how far a file has been read. A file has none until something is taken from it.
type cursor struct {
	// Origin is the name under which the file was written, and Path its name now.
	Origin string `json:"origin"`
	Path   string `json:"path"`
	Inode  uint64 `json:"inode"`
	Head   []byte `json:"head"`
	Tail   uint64 `json:"tail"`
	place
	// Gone is when its file went missing. It is kept in case the file returns.
	Gone time.Time `json:"gone,omitzero"`
	// Replaced says that other content has been seen at Path, so what is there is never its file again.
	Replaced bool `json:"replaced,omitempty"`

	id      string
	changed bool // since it was stored
	missed  bool // by the last survey
	// fitted and drained are its file when that last fitted, and last had no line to take.
	fitted, drained version
	// held is its file, if that was read lately: a way to finish it after it is deleted.
	held *os.File
}

// fits reports whether a file begins with the bytes that the cursor has passed.
func (c *cursor) fits(f io.ReaderAt) (bool, error) {
	head, tail, err := marks(f, c.Position)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && bytes.Equal(head, c.Head) && xxh3.Hash(tail) == c.Tail, err
}

// marks reads the bytes by which a file is known at a position.
func marks(f io.ReaderAt, position int64) (head, tail []byte, err error) {
	head, tail = make([]byte, min(position, headBytes)), make([]byte, min(position, tailBytes))
	if _, err = f.ReadAt(tail, position-int64(len(tail))); err == nil {
		_, err = f.ReadAt(head, 0)
	}
	return head, tail, err
}

// confirm fails with errChanged unless the file has the content that the survey found.
func (f *file) confirm(handle *os.File) error {
	c := f.cursor
	if c == nil {
		c = &cursor{Head: f.head, Tail: xxh3.Hash(f.head), place: place{Position: int64(len(f.head))}}
	}
	fits, err := c.fits(handle)
	if err == nil && !fits {
		c.fitted = version{}
		return errChanged
	}
	return err
}

// moveTo makes f the cursor's file.
func (c *cursor) moveTo(f *file) {
	if c.Inode != f.inode {
		c.release()
	}
	c.changed = c.changed || c.Path != f.path || c.Inode != f.inode || c.Replaced || !c.Gone.IsZero()
	c.Path, c.Inode, c.Gone, c.Replaced, c.missed, f.cursor = f.path, f.inode, time.Time{}, false, false, c
}

func (c *cursor) release() {
	if c.held != nil {
		_ = c.held.Close() // it was only read
		c.held = nil
	}
}

// summary is what is stored of a source besides its cursors.
type summary struct {
	// Since is when each pattern was first followed. What was rotated earlier is not read.
	Since       map[string]time.Time `json:"since"`
	Events      int64                `json:"events"`
	DeadLetters int64                `json:"dead_letters"`
}

// statePrefix is the key of a source's summary and, before an id, of each cursor.
func statePrefix(name string) string { return "file-source/" + name + "/" }

func load(ctx context.Context, engine broker.Engine, name string) (s summary, cursors []*cursor, err error) {
	stored, err := engine.State(ctx, statePrefix(name))
	for _, state := range stored {
		if id := strings.TrimPrefix(state.Key, statePrefix(name)); id == "" {
			err = json.Unmarshal(state.Value, &s)
		} else {
			cursors = append(cursors, &cursor{id: id})
			err = json.Unmarshal(state.Value, cursors[len(cursors)-1])
		}
		if err != nil {
			return s, nil, fmt.Errorf("read %s: %w", state.Key, err)
		}
	}
	return s, cursors, err
}
