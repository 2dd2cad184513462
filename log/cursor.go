package log

import (
	"errors"
	"fmt"
	"io"

	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/disk"
)

const (
	bulkReadBytes = 1 << 20
	// maxIndexDistance is how far a reader walks from an index entry before it
	// suspects the index. A crash leaves holes a little shorter than this.
	maxIndexDistance = 2 * entriesPerWrite * indexInterval
)

// cursor walks the frames of a segment, as it was at one moment. The frames it
// returns are copies that stay valid.
type cursor struct {
	segment *segment
	state   SegmentState
	mapped  bool
	// readAhead is how much more than is needed the next read fetches.
	readAhead int

	position   int64
	nextOffset int64  // where the previous frame ended
	buf        []byte // the bytes at position
}

func newCursor(s *segment, state SegmentState, readAhead int) *cursor {
	return &cursor{segment: s, state: state, readAhead: readAhead, nextOffset: state.Base}
}

// seek moves to the first frame that is wanted, or to the end. Past tells the
// index entries that might lie beyond that frame.
func (c *cursor) seek(past func(entry) bool, wanted func(batch.Frame) bool) error {
	hint := c.segment.index.search(func(e entry) bool { return e.position >= c.state.Bytes || past(e) })
	if hint.position > 0 {
		c.position, c.nextOffset = hint.position, hint.offset
		if f, _ := c.header(); f == nil || f.BaseOffset() != hint.offset || f.ArrivalMs() != hint.arrivalMs {
			c.segment.index.distrust()
			c.position, c.nextOffset, c.buf = 0, c.state.Base, nil
		}
	}
	for from, steps := c.position, 0; ; steps++ {
		f, err := c.header()
		if f == nil || wanted(f) {
			if steps > 1 && c.position-from > maxIndexDistance {
				c.segment.index.distrust()
			}
			return err
		}
		c.skip()
	}
}

// header returns the checked header of the frame at the cursor, or nil at the
// end of the segment or on an error.
func (c *cursor) header() (batch.Frame, error) {
	if c.position >= c.state.Bytes {
		return nil, nil
	}
	if err := c.fill(batch.HeaderBytes); err != nil {
		return nil, err
	}
	f := batch.Frame(c.buf)
	if err := c.state.admits(f, c.nextOffset); err != nil {
		return nil, c.damage(err)
	}
	return f, nil
}

// frame returns the whole of the frame whose header was just returned.
func (c *cursor) frame() (batch.Frame, error) {
	size := batch.Frame(c.buf).Size()
	if err := c.fill(size); err != nil {
		return nil, err
	}
	return c.buf[:size:size], nil
}

// skip moves past the frame whose header was just returned.
func (c *cursor) skip() {
	f := batch.Frame(c.buf)
	c.position += int64(f.Size())
	c.nextOffset = f.NextOffset()
	c.buf = c.buf[min(f.Size(), len(c.buf)):]
}

func (c *cursor) fill(need int) error {
	if len(c.buf) >= need {
		return nil
	}
	left := c.state.Bytes - c.position
	if int64(need) > left {
		return c.damage(errOverrun)
	}
	buf := make([]byte, min(int64(need+c.readAhead), left))
	have := copy(buf, c.buf)
	if err := c.segment.data.read(buf[have:], c.position+int64(have), c.mapped); err != nil {
		if errors.Is(err, errGone) {
			return err
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return c.damage(errCutShort)
		}
		return fmt.Errorf("read %s at position %d: %w", c.segment.data.path, c.position, err)
	}
	c.buf = buf
	return nil
}

func (c *cursor) damage(err error) error {
	return &disk.DamageError{Path: c.segment.data.path, Position: c.position, Err: err}
}
