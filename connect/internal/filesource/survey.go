package filesource

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

var errTooMany = fmt.Errorf("it waits, since %d files are being followed, the limit; move finished files away", maxFiles)

// survey lists the files, oldest first, and gives each the cursor that it continues.
func (s *source) survey(all patterns) ([]*file, error) {
	live, known := map[string]bool{}, map[*cursor]bool{}
	for _, c := range s.cursors {
		live[c.Path] = live[c.Path] || c.Gone.IsZero()
	}
	l := listing{seen: map[[2]uint64]*file{}}
	if err := l.add(all, func(path string) bool { return live[path] }); err != nil {
		return nil, err
	}
	byPath := map[string]*file{}
	for _, f := range l.files {
		byPath[f.path] = f
	}
	searched := map[string]bool{} // the directories in which a file has moved or changed
	var loose []*cursor
	for _, c := range s.cursors {
		if err := pairInPlace(c, byPath[c.Path]); err != nil {
			return nil, err
		} else if f := byPath[c.Path]; f == nil || f.cursor != c {
			loose = append(loose, c)
			if c.Gone.IsZero() {
				searched[filepath.Dir(c.Path)] = true
			}
		}
	}
	if len(searched) > 0 {
		if err := l.add(all, func(path string) bool { return searched[filepath.Dir(path)] }); err != nil {
			return nil, err
		}
	}
	if err := pairMoved(loose, l.files, byPath); err != nil {
		return nil, err
	}
	files := slices.DeleteFunc(l.files, func(f *file) bool { return f.cursor == nil && f.origin == "" })
	for _, f := range files {
		known[f.cursor] = true
	}
	unlinked, err := s.noteMissing(slices.DeleteFunc(loose, func(c *cursor) bool { return known[c] }), byPath)
	if err == nil {
		err = holdBack(files)
	}
	files = append(files, unlinked...)
	// The clock of files is coarse. Within a tick, app.log.2 comes before app.log.1, and that before app.log.
	slices.SortFunc(files, func(a, b *file) int {
		return cmp.Or(cmp.Compare(a.modified, b.modified), cmp.Compare(b.position(), a.position()), cmp.Compare(b.path, a.path))
	})
	return files, err
}

func (f *file) position() int64 {
	if f.cursor == nil {
		return 0
	}
	return f.cursor.Position
}

// pairInPlace pairs a cursor with f, the file at its path, if that is still the same one.
func pairInPlace(c *cursor, f *file) error {
	if f == nil || f.cursor != nil || !c.Gone.IsZero() || c.Replaced || f.inode != c.Inode {
		return nil
	}
	if f.version == c.fitted {
		f.cursor, c.missed = c, false
		return nil
	}
	if err := pairIfFits(c, f); err != nil || f.cursor != nil {
		return err
	}
	if f.problem != nil { // nothing says that it is another
		f.cursor = c
	} else {
		c.Replaced, c.changed = true, true
	}
	return nil
}

func pairIfFits(c *cursor, f *file) error {
	return f.inspect(func(handle *os.File) error {
		fits, err := c.fits(handle)
		if fits {
			c.moveTo(f)
			c.fitted = f.version
		}
		return err
	})
}

// kinships are the reasons, best first, to believe that a file that fits a cursor is
// its own. A few bytes can be alike by chance, so they need a name or an inode too.
var kinships = []func(*cursor, *file) bool{
	func(c *cursor, f *file) bool { return hasItsInode(c, f) && f.origin == "" }, // it is read no other way
	// Otherwise the name goes before the inode, which a copy may have been given.
	func(c *cursor, f *file) bool { return f.path == c.Path && c.Position >= headBytes },
	hasItsInode,
	hasItsName,
	func(c *cursor, f *file) bool { return f.path == c.Path || c.Position >= headBytes && f.origin != "" },
}

func hasItsInode(c *cursor, f *file) bool { return c.Gone.IsZero() && f.inode == c.Inode }

func hasItsName(c *cursor, f *file) bool {
	return c.Gone.IsZero() && (f.path == c.Path || isRotationOf(f.path, c.Origin))
}

// pairMoved finds the files that were renamed or copied, or that this machine numbers differently.
func pairMoved(loose []*cursor, files []*file, byPath map[string]*file) error {
	var free []*file
	for _, f := range files {
		if f.cursor != nil || f.problem != nil || f.size == 0 {
			continue
		}
		if f.origin == "" && !slices.ContainsFunc(loose, func(c *cursor) bool { return hasItsInode(c, f) || hasItsName(c, f) }) {
			continue
		}
		if err := f.inspect(func(handle *os.File) (err error) { f.head, _, err = marks(handle, min(f.size, headBytes)); return err }); err != nil {
			return err
		}
		free = append(free, f)
	}
	loose = slices.Clone(loose)
	pairAll := func(pair func(*cursor, *file) error) error {
		for _, f := range free {
			for i := 0; i < len(loose) && f.cursor == nil && f.problem == nil; i++ {
				if c := loose[i]; c.Replaced && f.path == c.Path {
					continue
				} else if err := pair(c, f); err != nil {
					return err
				}
				if f.cursor != nil {
					loose = slices.Delete(loose, i, i+1)
				}
			}
		}
		return nil
	}
	for _, isKin := range kinships {
		if err := pairAll(func(c *cursor, f *file) error {
			if !bytes.HasPrefix(f.head, c.Head) || !isKin(c, f) {
				return nil
			}
			return pairIfFits(c, f)
		}); err != nil {
			return err
		}
	}
	return pairAll(func(c *cursor, f *file) error { return pairWithShortCopy(c, f, byPath[c.Path]) })
}

// pairWithShortCopy covers lines that were read between the copy and the truncation
// of a copytruncate: the cursor is beyond the copy's end, and all of the copy is done.
func pairWithShortCopy(c *cursor, f, truncated *file) error {
	if truncated == nil || truncated.inode != c.Inode || !c.Gone.IsZero() ||
		f.size >= c.Position || !bytes.HasPrefix(c.Head, f.head) || !isRotationOf(f.path, c.Path) {
		return nil
	}
	return f.inspect(func(handle *os.File) error {
		head, tail, err := marks(handle, f.size)
		if err == nil {
			c.moveTo(f)
			c.Head, c.Tail, c.Position = head, xxh3.Hash(tail), f.size
		}
		return err
	})
}

// noteMissing returns the files of missing cursors that can still be finished. A
// listing can miss a file that is being renamed, so it takes two to give one up,
// and in between no file may be taken for a new one.
func (s *source) noteMissing(missing []*cursor, byPath map[string]*file) (unlinked []*file, err error) {
	for _, c := range missing {
		if f := byPath[c.Path]; f != nil && f.problem == nil && !c.Replaced {
			c.Replaced, c.changed = true, true
		}
		if !c.Gone.IsZero() {
			continue
		} else if !c.missed {
			c.missed, err = true, errChanged
		} else if f := c.remains(); f != nil {
			unlinked = append(unlinked, f)
		} else {
			if unread := c.fitted.size - c.Position; unread > 0 {
				s.job.Warn(fmt.Errorf("%s was deleted, truncated or moved away with at least %d bytes unread", c.Path, unread))
			}
			c.Gone, c.changed = time.Now(), true
			c.release()
		}
	}
	return unlinked, err
}

// remains returns the cursor's held file, if that has more to read.
func (c *cursor) remains() *file {
	if c.held == nil {
		return nil
	}
	info, err := c.held.Stat()
	if fits, _ := c.fits(c.held); err != nil || !fits || info.Size() == c.Position {
		return nil
	}
	return &file{version: versionOf(info), path: c.Path, cursor: c, unlinked: true}
}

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
		for i := 0; i < len(files) && f.problem == nil; i++ {
			if original := files[i]; original.problem == nil && isRotationOf(f.path, original.path) {
				if err := holdIfCopy(f, original); err != nil {
					return err
				}
			}
		}
		if f.problem == nil {
			room--
		}
	}
	return nil
}

// holdIfCopy catches a copytruncate half-way, when two files have the same lines.
func holdIfCopy(f, original *file) error {
	var head, tail []byte
	if err := f.inspect(func(handle *os.File) (err error) { head, tail, err = marks(handle, f.size); return err }); err != nil || f.problem != nil {
		return err
	}
	return original.inspect(func(handle *os.File) error {
		otherHead, otherTail, err := marks(handle, f.size)
		if err == nil && bytes.Equal(head, otherHead) && bytes.Equal(tail, otherTail) {
			f.problem = fmt.Errorf("it waits, since it is so far a copy of %s", original.path)
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		return original.confirm(handle) // or it may differ only because it has just been truncated
	})
}

// confirm fails with errChanged unless the file has the content that the survey found.
func (f *file) confirm(handle *os.File) error {
	c := f.cursor
	if c == nil {
		c = &cursor{Head: f.head, Tail: xxh3.Hash(f.head), place: place{Position: int64(len(f.head))}}
	}
	fits, err := c.fits(handle)
	if err == nil && !fits {
		c.fitted = version{}
		return errChanged
	}
	return err
}
