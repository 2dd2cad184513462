package disk

import (
	"errors"
	"syscall"
)

// Lenient is a file system on which a block that the device cannot read holds
// zeros, so that the rest of its file can be saved.
type Lenient struct {
	FS
	// Unreadable is told of each such read.
	Unreadable func(Extent)
}

// Open implements FS.
func (l Lenient) Open(path string) (File, error) {
	f, err := l.FS.Open(path)
	if err != nil {
		return nil, err
	}
	return lenientFile{File: f, path: path, unreadable: l.Unreadable}, nil
}

type lenientFile struct {
	File
	path       string
	unreadable func(Extent)
}

func (f lenientFile) ReadAt(p []byte, position int64) (int, error) {
	if n, err := f.File.ReadAt(p, position); !errors.Is(err, syscall.EIO) {
		return n, err
	}
	for done := 0; done < len(p); {
		at := position + int64(done)
		block := p[done:min(len(p), done+BlockBytes-int(at%BlockBytes))]
		if n, err := f.File.ReadAt(block, at); errors.Is(err, syscall.EIO) {
			clear(block)
			f.unreadable(Extent{Path: f.path, From: at - at%BlockBytes, To: at - at%BlockBytes + BlockBytes})
		} else if err != nil {
			return done + n, err
		}
		done += len(block)
	}
	return len(p), nil
}
