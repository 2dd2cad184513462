package filesource

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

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
