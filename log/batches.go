package log

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/eventweir/weir/internal/batch"
)

// The ways in which ReadBatches refuses a query.
var (
	ErrOutOfRange = errors.New("the offset is outside the partition")
	ErrZstd       = errors.New("the batch is compressed with zstd")
)

// noTxn is a producer id that no transaction has.
const noTxn = math.MaxInt64

// BatchQuery selects whole batches, from the one that holds Offset on.
type BatchQuery struct {
	Offset   int64
	MaxBytes int
	// OnlyCommitted stops at the first open transaction, and lists the aborted ones.
	OnlyCommitted bool
	// NoZstd stops at a batch in that codec.
	NoZstd bool
}

// Batches is Kafka batches as they are stored.
type Batches struct {
	Bytes []byte
	Next  int64
	// Needed is the MaxBytes that the first batch takes, if it did not fit.
	Needed int
	// Aborted gives, for each aborted transaction, its first batch among these.
	Aborted []Span
	Bounds  Bounds
}

// ReadBatches appends batches of one segment to dst. Damage is a
// *disk.DamageError, and the batches before it are returned first.
func (p *Partition) ReadBatches(dst []byte, q BatchQuery) (Batches, error) {
	for gone := (*segment)(nil); ; {
		r := batchReader{BatchQuery: q, Batches: Batches{Bytes: dst, Next: q.Offset, Bounds: p.Bounds()}, partition: p}
		if r.limit = r.Bounds.End; q.OnlyCommitted {
			r.limit = r.Bounds.Stable
		}
		if q.Offset < r.Bounds.Start || q.Offset > r.Bounds.End {
			return r.Batches, ErrOutOfRange
		}
		if q.Offset >= r.limit {
			return r.Batches, nil
		}
		c, start := p.cursorWhere(func(s *SegmentState) bool { return s.Next > q.Offset })
		if start > q.Offset {
			continue // retention has overtaken this read
		}
		switch err := r.read(c); {
		case errors.Is(err, errGone) && c.segment != gone:
			gone = c.segment // trimmed or rewritten under us: look again
		case r.Next > q.Offset:
			return r.Batches, nil
		default:
			return r.Batches, err
		}
	}
}

// batchReader is one ReadBatches in progress.
type batchReader struct {
	BatchQuery
	Batches
	partition *Partition
	limit     int64
	listed    map[int64]bool // the transactions in Aborted
}

func (r *batchReader) read(c *cursor) error {
	var first batch.Frame
	if c != nil {
		recordBytes := c.state.Bytes/(c.state.Next-c.state.Base) + 1
		c.mapped = (r.Bounds.End-r.Offset)*recordBytes <= hotBytes && r.Bounds.End <= c.state.Next
		c.readAhead = indexInterval
		err := c.seek(
			func(e entry) bool { return e.offset > r.Offset },
			func(f batch.Frame) bool { return f.NextOffset() > r.Offset })
		if err == nil {
			first, err = c.header()
		}
		if err != nil {
			return err
		}
	}
	if first == nil || first.BaseOffset() >= r.limit {
		r.standIn()
		return nil
	}
	if first.Size() > r.MaxBytes {
		r.Needed = first.Size()
		return nil
	}
	return r.copyFrames(c, int(min(int64(r.MaxBytes), c.state.Bytes-c.position)))
}

// standIn covers offsets that compaction or a repair has emptied. With no batch
// to move it on, a client would stay short of the end until the next append.
func (r *batchReader) standIn() {
	marker := batch.Marker(noTxn, true, -1)
	if len(marker) > r.MaxBytes {
		r.Needed = len(marker)
		return
	}
	marker.Place(r.limit-1, 0)
	r.Bytes, r.Next = append(r.Bytes, marker.KafkaBatch()...), r.limit
}

// copyFrames reads size bytes into the result, and there closes the frames up
// to their batches. A frame that is cut off is left for the next read.
func (r *batchReader) copyFrames(c *cursor, size int) error {
	r.Bytes = slices.Grow(r.Bytes, size)
	c.buf = r.Bytes[len(r.Bytes):][:size]
	if err := c.segment.data.read(c.buf, c.position, c.mapped); errors.Is(err, io.ErrUnexpectedEOF) {
		return c.damage(errCutShort)
	} else if err != nil {
		return err
	}
	for len(c.buf) >= batch.HeaderBytes {
		f, err := c.header()
		switch {
		case err != nil:
			return err
		case f.BaseOffset() >= r.limit:
			return nil
		case int64(f.Size()) > c.state.Bytes-c.position:
			return c.damage(errOverrun)
		case f.Size() > len(c.buf):
			return nil
		case r.NoZstd && f.Kind().Codec == batch.Zstd:
			return ErrZstd
		}
		if err := f.CheckBody(); err != nil {
			return c.damage(err)
		}
		if err := r.noteFate(c.segment, f); err != nil {
			return err
		}
		c.skip()
		r.Bytes, r.Next = append(r.Bytes, f.KafkaBatch()...), c.nextOffset
	}
	return nil
}

// noteFate lists a transaction from its first batch in this read. That is all
// that a client needs, since no two transactions share an id.
func (r *batchReader) noteFate(s *segment, f batch.Frame) error {
	txn := f.Kind().Txn
	if !r.OnlyCommitted || txn == 0 || f.IsMarker() || r.listed[txn] {
		return nil
	}
	fate, known := r.partition.fateIn(s, txn, max(f.BaseOffset(), r.Offset))
	if !known {
		return errGone
	}
	if fate == Aborted {
		if r.listed == nil {
			r.listed = map[int64]bool{}
		}
		r.Aborted, r.listed[txn] = append(r.Aborted, Span{Txn: txn, First: f.BaseOffset()}), true
	}
	return nil
}

// OffsetOfTime returns the first record whose own timestamp is at least timeMs,
// or an offset of -1. Timestamps are in no order, so it reads the headers of
// each segment that may hold one.
func (p *Partition) OffsetOfTime(timeMs int64) (offset, foundMs int64, err error) {
	var from int64
	for gone := (*segment)(nil); ; {
		c, start := p.cursorWhere(func(s *SegmentState) bool { return s.Next > from })
		if c == nil {
			return -1, -1, nil
		}
		if from = max(from, start); c.state.MaxTimeMs == 0 || c.state.MaxTimeMs >= timeMs {
			offset, foundMs, err = c.findTime(from, timeMs)
			if errors.Is(err, errGone) && c.segment != gone {
				gone = c.segment
				continue
			}
			if err != nil || offset >= 0 {
				return offset, foundMs, err
			}
		}
		from = c.state.Next
	}
}

func (c *cursor) findTime(from, timeMs int64) (offset, foundMs int64, err error) {
	offset, foundMs = -1, -1
	for c.readAhead = indexInterval; offset < 0; c.skip() {
		f, err := c.header()
		if f == nil {
			return -1, -1, err
		}
		if f.IsMarker() || f.NextOffset() <= from || f.MaxTimeMs() < timeMs {
			continue
		}
		if f, err = c.frame(); err != nil {
			return -1, -1, err
		}
		err = f.Records(from, func(r *batch.Record) bool {
			if r.TimeMs >= timeMs {
				offset, foundMs = r.Offset, r.TimeMs
			}
			return offset < 0
		})
		if err != nil {
			return -1, -1, c.damage(err)
		}
	}
	return offset, foundMs, nil
}
