package disk

import (
	"io/fs"
	"os"
)

// Tree is the part of FS that writes files for others to read.
type Tree interface {
	Create(path string) (File, error)
	Open(path string) (File, error)
	Mkdir(path string) error
	List(dir string) ([]Entry, error)
	Rename(from, to string) error
	Remove(path string) error
	SyncDir(dir string) error
}

// Rooted is a Tree whose paths are within a directory, which no symbolic link can
// lead it out of. The user's group may read what it creates.
type Rooted struct{ Root *os.Root }

const sharedFilePermissions, sharedDirPermissions = 0o640, 0o750

// Create implements Tree.
func (r Rooted) Create(path string) (File, error) { return r.open(path, os.O_CREATE|os.O_TRUNC) }

// Open implements Tree.
func (r Rooted) Open(path string) (File, error) { return r.open(path, 0) }

func (r Rooted) open(path string, flags int) (File, error) {
	f, err := r.Root.OpenFile(path, os.O_RDWR|flags, sharedFilePermissions)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

// Mkdir implements Tree.
func (r Rooted) Mkdir(path string) error { return r.Root.MkdirAll(path, sharedDirPermissions) }

// List implements Tree.
func (r Rooted) List(dir string) ([]Entry, error) { return entriesOf(fs.ReadDir(r.Root.FS(), dir)) }

// Rename implements Tree.
func (r Rooted) Rename(from, to string) error { return r.Root.Rename(from, to) }

// Remove implements Tree.
func (r Rooted) Remove(path string) error { return r.Root.RemoveAll(path) }

// SyncDir implements Tree.
func (r Rooted) SyncDir(dir string) error { return syncDir(r.Root.Open, dir) }
