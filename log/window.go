package log

import (
	"slices"

	"github.com/eventweir/weir/internal/disk"
)

// window gives access to any part of a file through one buffer. After a read
// has failed, the file seems empty and err is set.
type window struct {
	file disk.File
	size int64
	err  error

	buf  []byte
	from int64
}

func (w *window) open(fs disk.FS, path string) (err error) {
	if w.file, err = fs.Open(path); err != nil {
		return err
	}
	if w.size, err = w.file.Size(); err != nil {
		w.close()
	}
	return err
}

func (w *window) close() { _ = w.file.Close() } // nothing was written

// at returns n bytes, or as many as the file has. They are valid until the next call.
func (w *window) at(position, n int64) []byte {
	if n = min(n, w.size-position); n <= 0 || w.err != nil {
		return nil
	}
	if position < w.from || position+n > w.from+int64(len(w.buf)) {
		size := int(min(max(n, bulkReadBytes), w.size-position))
		w.buf, w.from = slices.Grow(w.buf[:0], size)[:size], position
		if _, w.err = w.file.ReadAt(w.buf, position); w.err != nil {
			return nil
		}
	}
	return w.buf[position-w.from:][:n]
}
