package log

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/disk"
)

const (
	// indexInterval is the least distance in a segment between two entries.
	indexInterval = 4 << 10
	entryBytes    = 24
	// entriesPerWrite is how many entries wait in memory before they are worth a write.
	entriesPerWrite = 128
	unknownEntries  = -1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// entry points at a frame. Offsets and arrivals both rise along a segment, so
// one index serves searches by either.
type entry struct {
	offset    int64
	arrivalMs int64
	position  int64
}

func (e entry) appendTo(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.offset))
	dst = binary.BigEndian.AppendUint64(dst, uint64(e.arrivalMs))
	dst = binary.BigEndian.AppendUint32(dst, uint32(e.position))
	return binary.BigEndian.AppendUint32(dst, crc32.Checksum(dst[len(dst)-(entryBytes-4):], castagnoli))
}

func encodeEntries(entries []entry) []byte {
	data := make([]byte, 0, len(entries)*entryBytes)
	for _, e := range entries {
		data = e.appendTo(data)
	}
	return data
}

func parseEntry(b []byte) (e entry, ok bool) {
	return entry{
		offset:    int64(binary.BigEndian.Uint64(b)),
		arrivalMs: int64(binary.BigEndian.Uint64(b[8:])),
		position:  int64(binary.BigEndian.Uint32(b[16:])),
	}, binary.BigEndian.Uint32(b[20:]) == crc32.Checksum(b[:20], castagnoli)
}

func indexBytes(segmentBytes int64) int64 { return (segmentBytes/indexInterval + 2) * entryBytes }

// index is a sparse list of a segment's frames: the older entries in a file,
// the newest in memory. It is only a hint, and so is never synced. A reader
// checks an entry against the frame it points at; if the index misleads it, the
// reader scans instead and has the next checkpoint rebuild the index.
type index struct {
	file   *file
	stored atomic.Int64 // entries in the file, or unknownEntries
	stale  atomic.Bool

	mu      sync.Mutex
	recent  []entry // only ever appended to or replaced, so a reader may keep a copy of the slice
	written int     // how many of recent are also in the file
}

// note records a frame, if it is far enough from the last one recorded.
func (x *index) note(f batch.Frame, position int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	var last int64 // the first frame needs no entry
	if n := len(x.recent); n > 0 {
		last = x.recent[n-1].position
	}
	if position-last >= indexInterval {
		x.recent = append(x.recent, entry{f.BaseOffset(), f.ArrivalMs(), position})
	}
}

// search returns the last entry that is not past the target, or else the zero
// entry, which stands for the start of the segment.
func (x *index) search(past func(entry) bool) entry {
	x.mu.Lock()
	recent := x.recent
	x.mu.Unlock()
	if i := sort.Search(len(recent), func(i int) bool { return past(recent[i]) }); i > 0 {
		return recent[i-1]
	}

	var found entry
	buf := make([]byte, entryBytes)
	for low, high := int64(0), x.storedEntries(); low < high; {
		middle := (low + high) / 2
		err := x.file.read(buf, middle*entryBytes, true)
		switch e, ok := parseEntry(buf); {
		case err != nil || !ok:
			x.distrust()
			return found
		case past(e):
			high = middle
		default:
			found, low = e, middle+1
		}
	}
	return found
}

func (x *index) storedEntries() int64 {
	if x.stored.Load() == unknownEntries {
		var size int64
		_ = x.file.use(false, func(f disk.File) (err error) { size, err = f.Size(); return err }) // no file, no entries
		x.stored.CompareAndSwap(unknownEntries, size/entryBytes)
	}
	return x.stored.Load()
}

func (x *index) distrust() {
	x.stale.Store(true)
	x.file.cache.staleIndex.Store(true)
}

func (x *index) needsWriting(whole bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	waiting := len(x.recent) - x.written
	return x.stale.Load() || waiting >= entriesPerWrite || whole && waiting > 0
}

// saveIndex brings the index file up to the given state of the segment.
func (s *segment) saveIndex(state SegmentState, whole bool) error {
	x := &s.index
	if !x.needsWriting(whole) {
		return nil
	}
	x.mu.Lock()
	covered := sort.Search(len(x.recent), func(i int) bool { return x.recent[i].position >= state.Bytes })
	entries, at := x.recent[min(x.written, covered):covered], int64(0)
	x.mu.Unlock()

	var damage error
	if x.stale.Swap(false) {
		entries, damage = s.scanEntries(state)
	} else {
		at = x.storedEntries()
	}
	if err := x.store(entries, at); err != nil {
		return err
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	if covered > 0 { // the last stays in memory, for readers at the tail
		x.recent, x.written = slices.Clone(x.recent[covered-1:]), 1
	}
	return damage
}

// store writes entries over those from number at on. Stray entries after them
// stay in the file, uncounted: shrinking it could fault a reader's map.
func (x *index) store(entries []entry, at int64) error {
	data := encodeEntries(entries)
	x.stored.Store(at)
	err := x.file.use(true, func(f disk.File) error {
		_, err := f.WriteAt(data, at*entryBytes)
		return err
	})
	if err == nil {
		x.stored.Store(at + int64(len(entries)))
	}
	return err
}

// scanEntries derives a segment's index from its frames, as far as they are intact.
func (s *segment) scanEntries(state SegmentState) ([]entry, error) {
	var fresh index
	c := newCursor(s, state, bulkReadBytes)
	for {
		f, err := c.header()
		if f == nil {
			if errors.Is(err, errGone) {
				err = nil
			}
			return fresh.recent, err
		}
		fresh.note(f, c.position)
		c.skip()
	}
}
