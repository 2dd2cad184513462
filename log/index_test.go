package log

import (
	"bytes"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

const (
	records   = 3000
	indexPath = "topics/t/0-00000000000000000000-0.index"
)

var wide = Policy{SegmentBytes: 1 << 30, SegmentAge: time.Hour}

// countingFS counts the bytes that are read from segments.
type countingFS struct {
	*simdisk.Disk
	read int
}

type countingFile struct {
	disk.File
	fs *countingFS
}

func (c *countingFS) Open(path string) (disk.File, error) {
	f, err := c.Disk.Open(path)
	return countingFile{f, c}, err
}

func (f countingFile) ReadAt(p []byte, position int64) (int, error) {
	f.fs.read += len(p)
	return f.File.ReadAt(p, position)
}

func (countingFile) Map(int64) (disk.Mapping, error) { return nil, errors.ErrUnsupported }

func reopen(t *testing.T, fs disk.FS, state State) (*Store, *Partition) {
	t.Helper()
	s := NewStore(Options{FS: fs, Dir: "topics", MaxOpenFiles: 8, Logger: slog.New(slog.DiscardHandler)})
	if err := s.Recover(map[string][]State{"t": {state}}); err != nil {
		t.Fatal(err)
	}
	return s, s.Open("t", 0, state, wide)
}

// fill writes 3 MB in one segment, in which record n arrives at millisecond n/2.
func fill(t *testing.T, fs disk.FS) State {
	t.Helper()
	s, p := reopen(t, fs, State{})
	for n := range int64(records) {
		var b batch.Builder
		b.Add(batch.Kind{}, &batch.Record{Value: make([]byte, 1000)})
		frames := b.Flush()
		p.Place(frames, n, time.UnixMilli(n/2))
		if err := p.Stage(frames, wide); err != nil {
			t.Fatal(err)
		}
		if p.Publish(); n%700 == 0 {
			syncOne(t, s, p, false)
		}
	}
	return syncOne(t, s, p, true)
}

func syncOne(t *testing.T, s *Store, p *Partition, final bool) State {
	t.Helper()
	snapshot := p.Snapshot()
	if err := s.Sync([]Snapshot{snapshot}, 1, final); err != nil {
		t.Fatal(err)
	}
	return snapshot.State
}

// lookUp finds records by offset and by time, and returns the most bytes that took.
func lookUp(t *testing.T, fs *countingFS, p *Partition) (most int) {
	t.Helper()
	for _, offset := range []int64{0, 1, 698, 1501, 2222, records - 1} {
		fs.read = 0
		var got int64
		_, _, err := p.Read(Query{Offset: offset, MaxRecords: 1, MaxBytes: 1}, func(_ batch.Frame, r *batch.Record) { got = r.Offset })
		byTime, timeErr := p.OffsetAt(time.UnixMilli(offset / 2))
		if err != nil || timeErr != nil || got != offset || byTime != offset&^1 {
			t.Fatalf("offset %d: read %d, %v; by time %d, %v", offset, got, err, byTime, timeErr)
		}
		most = max(most, fs.read)
	}
	return most
}

func TestIndexIsOnlyAHintAndIsRebuilt(t *testing.T) {
	const quick = 32 << 10
	for name, spoil := range map[string]func(index []byte) []byte{
		"intact":    nil,
		"empty":     func([]byte) []byte { return nil },
		"cut short": func(index []byte) []byte { return index[:100] },
		"zeroed":    func(index []byte) []byte { return make([]byte, len(index)) },
		"misleading": func(index []byte) (wrong []byte) {
			for ; len(index) > 0; index = index[entryBytes:] {
				e, _ := parseEntry(index)
				e.offset -= 2
				wrong = e.appendTo(wrong)
			}
			return wrong
		},
	} {
		t.Run(name, func(t *testing.T) {
			fs := &countingFS{Disk: simdisk.New(1)}
			state := fill(t, fs)
			intact, err := disk.ReadFile(fs, indexPath)
			if err == nil && spoil != nil {
				err = disk.WriteSynced(fs, indexPath, spoil(intact))
			}
			if err != nil {
				t.Fatal(err)
			}

			s, p := reopen(t, fs, state)
			if slow := lookUp(t, fs, p) > quick; slow != (spoil != nil) || s.NeedsSync() != slow {
				t.Fatalf("slow: %v, and it should be rebuilt if so", slow)
			}
			syncOne(t, s, p, false)
			if rebuilt, _ := disk.ReadFile(fs, indexPath); !bytes.Equal(rebuilt, intact) || lookUp(t, fs, p) > quick {
				t.Fatalf("the rebuilt index has %d bytes and differs from the first, of %d, or is slow", len(rebuilt), len(intact))
			}
		})
	}
}
