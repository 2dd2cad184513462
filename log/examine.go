package log

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/disk"
)

// Flaw is a damaged part of a segment or an index.
type Flaw struct {
	disk.Extent
	Err error
	// The offsets [First, Next) were there. An index holds none.
	First, Next int64
}

// examined is a segment, and what is left of it.
type examined struct {
	path     string
	state    SegmentState
	kept     SegmentState // describes the intact frames
	badIndex bool
	entries  []entry // for a new index, if it is bad
}

// Examine reads every byte of the saved segments and their indexes.
func (s *Salvage) Examine(ctx context.Context) (flaws []Flaw, err error) {
	for _, segment := range s.segments {
		var fresh index
		w := walk{path: segment.path, state: segment.state}
		w.visit = func(f batch.Frame, position int64) error {
			if segment.kept.Bytes == 0 {
				segment.kept.Base = f.BaseOffset()
			}
			segment.kept.add(f)
			fresh.note(f, position)
			return ctx.Err()
		}
		if err := w.run(s.fs); err != nil {
			return nil, err
		}
		for _, flaw := range w.flaws {
			s.lost = append(s.lost, Range{flaw.First, flaw.Next})
		}
		if flaws = append(flaws, w.flaws...); w.indexFlaw != nil && len(w.flaws) == 0 {
			flaws, segment.badIndex, segment.entries = append(flaws, *w.indexFlaw), true, fresh.recent
		}
	}
	return flaws, nil
}

func (x *examined) copyIntact(fs disk.FS, out io.Writer) error {
	var copied int64
	w := walk{path: x.path, state: x.state, visit: func(f batch.Frame, _ int64) error {
		copied += int64(len(f))
		_, err := out.Write(f)
		return err
	}}
	if err := w.run(fs); err != nil || copied == x.kept.Bytes {
		return err
	}
	return fmt.Errorf("%s reads differently each time; copy the directory to a sound disk and repair it there", x.path)
}

// walk visits the intact frames of a segment, and notes what lies between them.
type walk struct {
	path  string
	state SegmentState
	visit func(f batch.Frame, position int64) error

	flaws     []Flaw
	indexFlaw *Flaw

	window  window
	indexed map[int64]int64 // position → offset, by the index's intact entries
}

func (w *walk) run(fsys disk.FS) error {
	if err := w.readIndex(fsys); err != nil {
		return err
	}
	if err := w.window.open(fsys, w.path); errors.Is(err, fs.ErrNotExist) {
		w.lose(0, w.state.Bytes, w.state.Base, w.state.Next, errors.New("the file is missing"))
		return nil
	} else if err != nil {
		return err
	}
	defer w.window.close()
	end := min(w.state.Bytes, w.window.size)
	for position, offset := int64(0), w.state.Base; position < w.state.Bytes && w.window.err == nil; {
		f, err := w.header(position, offset)
		if errors.Is(err, errCutShort) {
			w.lose(position, w.state.Bytes, offset, w.state.Next, fmt.Errorf("%w: it has %d of its %d bytes", err, end, w.state.Bytes))
			break
		} else if err != nil {
			to, next := w.resync(position+1, end, offset)
			w.lose(position, to, offset, next, err)
			position, offset = to, next
			continue
		}
		size, base, next := int64(f.Size()), f.BaseOffset(), f.NextOffset()
		if f = w.window.at(position, size); int64(len(f)) < size {
			break // a read has failed
		}
		if err := f.CheckBody(); err != nil {
			w.lose(position, position+size, base, next, err)
		} else if err := w.visit(f, position); err != nil {
			return err
		}
		position, offset = position+size, next
	}
	return w.window.err
}

// header returns the header at a position, if its frame can follow an offset and is all in the file.
func (w *walk) header(position, offset int64) (batch.Frame, error) {
	f := batch.Frame(w.window.at(position, batch.HeaderBytes))
	if len(f) < batch.HeaderBytes {
		return nil, errCutShort
	}
	switch err := w.state.admits(f, offset); {
	case err != nil:
		return nil, err
	case position+int64(f.Size()) > w.state.Bytes:
		return nil, errOverrun
	case position+int64(f.Size()) > w.window.size:
		return nil, errCutShort
	}
	return f, nil
}

// resync finds the first frame after a damaged header. An event's value can look
// like a frame, so one is believed only if the index points at it or if an
// unbroken run of headers leads from it to the end.
func (w *walk) resync(from, end, offset int64) (position, base int64) {
	var brokenAt int64 // where the last run that was tried broke off
	for position = from; position+batch.HeaderBytes <= end && w.window.err == nil; position++ {
		f := batch.Frame(w.window.at(position, batch.HeaderBytes))
		if !f.LooksLikeHeader() || f.CheckHeader() != nil || f.BaseOffset() <= offset || f.NextOffset() > w.state.Next {
			continue
		}
		base = f.BaseOffset()
		if indexed, ok := w.indexed[position]; ok && indexed == base {
			return position, base
		}
		if position < brokenAt {
			continue
		}
		for at, next := position, base; ; {
			f, err := w.header(at, next)
			if err != nil {
				brokenAt = at
				break
			}
			if at, next = at+int64(f.Size()), f.NextOffset(); at == w.state.Bytes && next == w.state.Next {
				return position, base
			}
		}
	}
	return w.state.Bytes, w.state.Next
}

func (w *walk) lose(from, to, first, next int64, cause error) {
	if n := len(w.flaws); n > 0 && w.flaws[n-1].To == from {
		w.flaws[n-1].To, w.flaws[n-1].Next = to, next
		return
	}
	w.flaws = append(w.flaws, Flaw{Extent: disk.Extent{Path: w.path, From: from, To: to}, Err: cause, First: first, Next: next})
}

// readIndex accepts an index that is missing or lacks whole entries, as any crash leaves some.
func (w *walk) readIndex(fsys disk.FS) error {
	path := indexBeside(w.path)
	data, err := disk.ReadFile(fsys, path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	w.indexed = map[int64]int64{}
	for at := 0; at < len(data); at += entryBytes {
		if at+entryBytes <= len(data) {
			if e, ok := parseEntry(data[at:]); ok {
				w.indexed[e.position] = e.offset
				continue
			}
		}
		if w.indexFlaw == nil {
			extent := disk.Extent{Path: path, From: int64(at), To: int64(min(at+entryBytes, len(data)))}
			w.indexFlaw = &Flaw{Extent: extent, Err: errors.New("an index entry fails its checksum")}
		}
	}
	return nil
}

// IsSegment reports whether a file is named as a segment is.
func IsSegment(path string) bool { return strings.HasSuffix(path, segmentSuffix) }

// WrittenEnd tells which partition a segment's file belongs to, and the offset
// after the intact frames that begin at a position in it, or 0 if none does.
func WrittenEnd(fsys disk.FS, path string, position int64) (partition int32, end int64, err error) {
	if _, err := fmt.Sscanf(filepath.Base(path), "%d-", &partition); err != nil {
		return 0, 0, nil
	}
	var w window
	if err := w.open(fsys, path); err != nil {
		return 0, 0, err
	}
	defer w.close()
	for {
		f := batch.Frame(w.at(position, batch.HeaderBytes))
		if f.CheckHeader() != nil {
			return partition, end, w.err
		}
		position, end = position+int64(f.Size()), max(end, f.NextOffset())
	}
}
