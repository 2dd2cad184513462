package filesource

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// truncationWithin is how long after its copy a file may still be truncated by a copytruncate.
const truncationWithin = time.Minute

var errTooMany = fmt.Errorf("it waits, since %d files are being followed, the limit; move finished files away", maxFiles)

// holdBack gives a problem to each new file that must not be read, or not yet.
func holdBack(files []*file) error {
	room := maxFiles
	for _, f := range files {
		if f.cursor != nil {
			room--
		}
	}
	for _, f := range files {
		if f.cursor != nil || f.problem != nil || f.size == 0 {
			continue
		}
		if f.problem = checkFormat(f.head); f.problem == nil && room <= 0 {
			f.problem = errTooMany
		}
		if f.problem == nil {
			if err := holdIfTwin(f, files); err != nil {
				return err
			}
		}
		if f.problem == nil {
			room--
		}
	}
	return nil
}

// holdIfTwin catches a copytruncate half-way, when two files have the same lines.
// The new one is the copy, unless that was given the original's inode and so its cursor.
func holdIfTwin(f *file, files []*file) error {
	if original, err := originalOf(f, files); err != nil {
		return err
	} else if original != nil {
		f.problem = fmt.Errorf("it waits, since it is so far a copy of %s", original.path)
	}
	for _, rotated := range files {
		if rotated.cursor == nil || time.Since(time.Unix(0, rotated.modified)) >= truncationWithin {
			continue
		}
		if original, err := originalOf(rotated, []*file{f}); err != nil {
			return err
		} else if original != nil {
			f.problem = fmt.Errorf("it waits for up to a minute, since %s may be its copy", rotated.path)
		}
	}
	return nil
}

// originalOf returns the one of some files that f is named as a rotation of, and that begins with all of f.
func originalOf(f *file, files []*file) (*file, error) {
	for _, original := range files {
		if f.problem != nil || original.problem != nil || !isRotationOf(f.path, original.path) {
			continue
		}
		if isCopy, err := isCopyOf(f, original); err != nil {
			return nil, err
		} else if isCopy {
			return original, nil
		}
	}
	return nil, nil
}

func isCopyOf(f, original *file) (isCopy bool, err error) {
	var head, tail []byte
	if err := f.inspect(func(handle *os.File) (err error) { head, tail, err = marks(handle, f.size); return err }); err != nil || f.problem != nil {
		return false, err
	}
	err = original.inspect(func(handle *os.File) error {
		otherHead, otherTail, err := marks(handle, f.size)
		if isCopy = err == nil && bytes.Equal(head, otherHead) && bytes.Equal(tail, otherTail); isCopy {
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		return original.confirm(handle) // or it may differ only because it has just been truncated
	})
	return isCopy, err
}
