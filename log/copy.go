package log

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/disk"
)

// SegmentPath is where a segment lies under a Store's directory, with slashes.
func SegmentPath(topic string, partition int32, s SegmentState) string {
	return path.Join(topic, segmentName(partition, s)+segmentSuffix)
}

func indexBeside(segmentPath string) string {
	return strings.TrimSuffix(segmentPath, segmentSuffix) + indexSuffix
}

// admits checks a frame's header, and that the frame can follow one that ended at an offset.
func (s SegmentState) admits(f batch.Frame, offset int64) error {
	if err := f.CheckHeader(); err != nil {
		return err
	}
	if gap := f.BaseOffset() - offset; gap < 0 || gap > 0 && s.Revision == 0 || f.NextOffset() > s.Next {
		return fmt.Errorf("found offset %d where %d belongs", f.BaseOffset(), offset)
	}
	return nil
}

var (
	errCutShort = errors.New("the file is cut short")
	errOverrun  = errors.New("the frame runs past the end of the segment")
)

// CopySegment copies a segment from r to w, one checked frame in each Write.
// Damage is a *disk.DamageError in the file of the given name.
func CopySegment(w io.Writer, r io.Reader, name string, state SegmentState) error {
	in := bufio.NewReaderSize(r, int(min(state.Bytes, bulkReadBytes)))
	var f batch.Frame
	for position, offset := int64(0), state.Base; position < state.Bytes; position, offset = position+int64(len(f)), f.NextOffset() {
		damage := func(err error) error { return &disk.DamageError{Path: name, Position: position, Err: err} }
		fill := func(size int) error {
			if int64(size) > state.Bytes-position {
				return damage(errOverrun)
			}
			have := len(f)
			f = slices.Grow(f, size-have)[:size]
			_, err := io.ReadFull(in, f[have:])
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return damage(errCutShort)
			}
			return err
		}
		f = f[:0]
		if err := fill(batch.HeaderBytes); err != nil {
			return err
		}
		if err := state.admits(f, offset); err != nil {
			return damage(err)
		}
		if err := fill(f.Size()); err != nil {
			return err
		}
		if err := f.CheckBody(); err != nil {
			return damage(err)
		}
		if _, err := w.Write(f); err != nil {
			return err
		}
	}
	return nil
}

// WriteSegment creates a segment's file and its index, and syncs them but not
// their names. Fill must pass one checked frame in each Write.
func WriteSegment(fs disk.FS, path string, fill func(io.Writer) error) error {
	if err := fs.Mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	var w indexingWriter
	err := disk.WriteStream(fs, path, func(out io.Writer) error {
		w.out = out
		return fill(&w)
	})
	if err != nil {
		return err
	}
	return writeIndex(fs, path, w.index.recent)
}

func writeIndex(fs disk.FS, segmentPath string, entries []entry) error {
	if len(entries) == 0 {
		return fs.Remove(indexBeside(segmentPath))
	}
	return disk.WriteSynced(fs, indexBeside(segmentPath), encodeEntries(entries))
}

type indexingWriter struct {
	out      io.Writer
	index    index
	position int64
}

func (w *indexingWriter) Write(frame []byte) (int, error) {
	w.index.note(frame, w.position)
	w.position += int64(len(frame))
	return w.out.Write(frame)
}
