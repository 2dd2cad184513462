package filesource

import (
	"bytes"
	"cmp"
	"os"
	"slices"

	"github.com/zeebo/xxh3"
)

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

// wasTruncated is given a cursor that has lost its file, and what is at its path now.
func wasTruncated(c *cursor, f *file) bool { return f != nil && hasItsInode(c, f) }

func hasItsName(c *cursor, f *file) bool {
	return c.Gone.IsZero() && (f.path == c.Path || isRotationOf(f.path, c.Origin))
}

// pairMoved finds the files that were renamed or copied, or that this machine numbers differently.
func pairMoved(loose []*cursor, files []*file, byPath map[string]*file) error {
	var free, inPlace []*file
	for _, f := range files {
		if f.cursor != nil {
			inPlace = append(inPlace, f)
		}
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
	// A file that fits two cursors is more likely to be that of the one with more bytes to show.
	loose = slices.SortedStableFunc(slices.Values(loose), func(a, b *cursor) int { return cmp.Compare(b.Position, a.Position) })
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
	// The copy of a truncated file may have the inode of one that was deleted, and begin as that did.
	isItsCopy := func(c *cursor, f *file) bool {
		return wasTruncated(c, byPath[c.Path]) && isRotationOf(f.path, c.Path) &&
			slices.ContainsFunc(loose, func(other *cursor) bool { return hasItsInode(other, f) && other.Position < c.Position })
	}
	for _, isKin := range append([]func(*cursor, *file) bool{isItsCopy}, kinships...) {
		if err := pairAll(func(c *cursor, f *file) error {
			if !bytes.HasPrefix(f.head, c.Head) || !isKin(c, f) {
				return nil
			}
			if f.size > c.Position {
				// What it has beyond the cursor may have been read from the file that is being copied.
				if original, err := originalOf(f, inPlace); original != nil || err != nil {
					return err
				}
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
	if !wasTruncated(c, truncated) || f.size >= c.Position || !bytes.HasPrefix(c.Head, f.head) || !isRotationOf(f.path, c.Path) {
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
