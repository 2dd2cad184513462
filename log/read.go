package log

import (
	"errors"
	"sort"
	"time"

	"github.com/eventweir/weir/internal/batch"
)

const (
	// hotBytes is how far behind the end of a partition its pages are taken to
	// be in memory. Reads further back use pread instead of the map.
	hotBytes = 8 << 20
	// maxSkippedBytes ends a read that is finding nothing to return.
	maxSkippedBytes = 16 << 20
)

// Query selects records from an offset on.
type Query struct {
	Offset int64
	// MaxRecords and MaxBytes bound the result, but not below one record.
	MaxRecords, MaxBytes int
	// OnlyCommitted stops at the first open transaction and skips aborted ones.
	OnlyCommitted bool
	// OnlyIndexed skips the frames whose ids are not for deduplication.
	OnlyIndexed bool
}

// Read passes each selected record, with the frame it is in, to yield. It
// returns the offset to go on from, and the bounds within which it read. The
// Record is reused, but the bytes it points to are the caller's to keep.
//
// Damage is a *disk.DamageError. The records before it are returned first.
func (p *Partition) Read(q Query, yield func(batch.Frame, *batch.Record)) (int64, Bounds, error) {
	bounds := p.Bounds()
	r := reader{Query: q, partition: p, yield: yield, limit: bounds.End}
	r.Offset, r.MaxRecords = max(q.Offset, bounds.Start), max(q.MaxRecords, 1)
	if q.OnlyCommitted {
		r.limit = bounds.Stable
	}
	var gone *segment
	for r.Offset < r.limit && !r.full {
		c, start := p.cursorWhere(func(s *SegmentState) bool { return s.Next > r.Offset })
		if start > r.Offset { // retention overtook this read; the caller must see that
			if r.records == 0 {
				return p.Read(q, yield)
			}
			break
		}
		if c == nil {
			r.Offset = r.limit
			break
		}
		switch err := r.readSegment(c); {
		case errors.Is(err, errGone) && c.segment != gone:
			gone = c.segment // trimmed or rewritten under us: look again
		case err != nil && r.records == 0:
			return 0, bounds, err
		case err != nil:
			r.full = true
		}
	}
	return r.Offset, bounds, nil
}

// cursorWhere returns a cursor on the first segment that matches, if any does,
// and the partition's start at that moment.
func (p *Partition) cursorWhere(match func(*SegmentState) bool) (*cursor, int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := sort.Search(len(p.segments), func(i int) bool { return match(&p.segments[i].state) })
	if i == len(p.segments) {
		return nil, p.bounds.Start
	}
	return newCursor(p.segments[i], p.segments[i].state, 0), p.bounds.Start
}

// segmentAt returns the index of the first segment that ends after an offset.
func (p *Partition) segmentAt(offset int64) int {
	return sort.Search(len(p.segments), func(i int) bool { return p.segments[i].state.Next > offset })
}

// Fate tells what became of the record that a transaction wrote at an offset.
// That is not known once retention or compaction has removed the record.
func (p *Partition) Fate(txn, offset int64) (fate Fate, known bool, err error) {
	p.mu.Lock()
	fate, known = p.txns.fate(txn, offset), offset >= p.bounds.Start
	i := p.segmentAt(offset)
	original := i < len(p.segments) && p.segments[i].state.Revision == 0 && p.segments[i].state.Base <= offset
	p.mu.Unlock()
	if known && fate == Committed && !original {
		known = false
		_, _, err = p.Read(Query{Offset: offset}, func(_ batch.Frame, r *batch.Record) { known = r.Offset == offset })
	}
	return fate, known, err
}

// fateIn is Fate for a record that was read from a segment. Compaction forgets
// the aborts in a segment that it has replaced.
func (p *Partition) fateIn(s *segment, txn, offset int64) (fate Fate, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.txns.fate(txn, offset), offset >= p.bounds.Start && !s.retired
}

// reader is one Read in progress. Its Offset advances as it goes.
type reader struct {
	Query
	partition *Partition
	yield     func(batch.Frame, *batch.Record)
	limit     int64

	records, bytes, skipped int
	full                    bool
}

func (r *reader) readSegment(c *cursor) error {
	if r.OnlyIndexed && !c.state.Indexed {
		r.Offset = min(c.state.Next, r.limit)
		return nil
	}
	recordBytes := c.state.Bytes/(c.state.Next-c.state.Base) + 1
	c.mapped = (r.limit-r.Offset)*recordBytes <= hotBytes && r.limit <= c.state.Next
	c.readAhead = indexInterval + r.bytesWanted(recordBytes)
	err := c.seek(
		func(e entry) bool { return e.offset > r.Offset },
		func(f batch.Frame) bool { return f.NextOffset() > r.Offset })
	if err != nil {
		return err
	}
	for !r.full {
		header, err := c.header()
		if err != nil {
			return err
		}
		if header == nil || header.BaseOffset() >= r.limit {
			r.Offset = min(c.state.Next, r.limit)
			break
		}
		if err := r.readFrame(c, header); err != nil {
			return err
		}
		c.skip()
		c.readAhead = r.bytesWanted(recordBytes)
	}
	return nil
}

// bytesWanted estimates how much of the segment the rest of this read will take.
func (r *reader) bytesWanted(recordBytes int64) int {
	records := min(int64(r.MaxRecords-r.records), r.limit-r.Offset)
	return int(max(0, min(records*recordBytes, int64(r.MaxBytes-r.bytes), bulkReadBytes)))
}

func (r *reader) readFrame(c *cursor, header batch.Frame) error {
	kind := header.Kind()
	skip := header.IsMarker() || r.OnlyIndexed && !kind.Indexed
	if !skip && r.OnlyCommitted && kind.Txn != 0 {
		fate, known := r.partition.fateIn(c.segment, kind.Txn, max(header.BaseOffset(), r.Offset))
		if !known {
			return errGone
		}
		skip = fate == Aborted
	}
	if skip {
		r.Offset = header.NextOffset()
		r.skipped += header.Size()
		r.full = r.skipped >= maxSkippedBytes
		return nil
	}

	f, err := c.frame()
	if err != nil {
		return err
	}
	err = f.Records(r.Offset, func(record *batch.Record) bool {
		if r.bytes += record.Size(); r.bytes > r.MaxBytes && r.records > 0 {
			r.full = true
			return false
		}
		r.yield(f, record)
		r.records++
		r.Offset, r.full = record.Offset+1, r.records == r.MaxRecords
		return !r.full
	})
	if err != nil {
		return c.damage(err)
	}
	if !r.full {
		r.Offset = f.NextOffset()
	}
	return nil
}

// OffsetAt returns the first offset that arrived at or after t, or else the end.
func (p *Partition) OffsetAt(t time.Time) (int64, error) {
	ms := t.Add(time.Millisecond - 1).UnixMilli()
	for gone := (*segment)(nil); ; {
		end := p.Bounds().End
		c, start := p.cursorWhere(func(s *SegmentState) bool { return s.LastArrivalMs >= ms })
		if c == nil {
			return max(start, end), nil
		}
		c.readAhead = indexInterval
		err := c.seek(
			func(e entry) bool { return e.arrivalMs >= ms },
			func(f batch.Frame) bool { return f.ArrivalMs() >= ms })
		if !errors.Is(err, errGone) || c.segment == gone {
			return max(start, c.nextOffset), err
		}
		gone = c.segment
	}
}
