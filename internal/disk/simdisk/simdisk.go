// Package simdisk is a disk in memory that is as unkind as POSIX allows.
//
// When the power fails, each unsynced sector and each unsynced change to a
// directory is kept or lost on its own, as the seed decides. A failed sync
// forgets that the sectors were dirty, as Linux does.
package simdisk

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/eventweir/weir/internal/disk"
)

// ErrOff is returned by every call once the power is cut.
var ErrOff = errors.New("simulated disk has no power")

// Op is a kind of call that changes the disk.
type Op string

// The calls that change the disk.
const (
	OpCreate   Op = "create"
	OpMkdir    Op = "mkdir"
	OpWrite    Op = "write"
	OpTruncate Op = "truncate"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
	OpSync     Op = "sync"
	OpSyncDir  Op = "syncdir"
)

// Fault decides the fate of a call: nil lets it through, ErrOff cuts the power
// before it, ErrSkip drops it and reports success, and any other error fails
// it. A Fault runs with the disk locked and must not call it.
type Fault func(op Op, path string) error

// ErrSkip is the Fault of a disk that lies. It lets a test prove that it
// notices a missing sync.
var ErrSkip = errors.New("skip the call")

// Disk implements disk.FS.
type Disk struct {
	mu     sync.Mutex
	random *rand.Rand
	root   *node
	fault  Fault
	free   int64
	locked map[string]bool
	off    bool
}

// New returns an empty disk whose losses are decided by seed.
func New(seed uint64) *Disk {
	return newDisk(rand.New(rand.NewPCG(seed, 0)), newDir())
}

func newDisk(random *rand.Rand, root *node) *Disk {
	return &Disk{random: random, root: root, free: 1 << 40, locked: map[string]bool{}}
}

// Inject makes fault decide every later call that changes the disk.
func (d *Disk) Inject(fault Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = fault
}

// FailAt makes the n-th call from now that changes the disk, counting from 0,
// end in err. See Fault.
func (d *Disk) FailAt(n int, err error) {
	d.Inject(func(Op, string) error {
		if n--; n == -1 {
			return err
		}
		return nil
	})
}

// FailSyncs makes every later sync of a file fail.
func (d *Disk) FailSyncs() {
	d.Inject(func(op Op, _ string) error {
		if op == OpSync {
			return syscall.EIO
		}
		return nil
	})
}

// SetFree sets what Free reports.
func (d *Disk) SetFree(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.free = bytes
}

// Off reports whether the power has been cut.
func (d *Disk) Off() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.off
}

// Reboot cuts the power, if it is still on, and returns what survived.
func (d *Disk) Reboot() *Disk {
	return d.succeed(func() *node { return d.root.afterPowerCut(d.random) })
}

// Restart is kill -9: this Disk stops working, and the one returned has all
// its contents, with the unsynced parts still unsynced.
func (d *Disk) Restart() *Disk {
	return d.succeed(func() *node { return d.root })
}

func (d *Disk) succeed(root func() *node) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.off = true
	return newDisk(rand.New(rand.NewPCG(d.random.Uint64(), 0)), root())
}

// change runs a call that changes the disk, unless a fault gets in its way.
func (d *Disk) change(op Op, path string, apply func() error) error {
	return d.look(string(op), path, func() error {
		if d.fault == nil {
			return apply()
		}
		switch err := d.fault(op, path); {
		case err == nil:
			return apply()
		case errors.Is(err, ErrSkip):
			return nil
		default:
			d.off = errors.Is(err, ErrOff)
			return err
		}
	})
}

func (d *Disk) look(op, path string, read func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := ErrOff
	if !d.off {
		err = read()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

func split(path string) []string {
	return slices.DeleteFunc(strings.Split(filepath.Clean(path), "/"), func(name string) bool {
		return name == "" || name == "."
	})
}

// find runs use on the node at path.
func (d *Disk) find(path string, use func(*node) error) error {
	n := d.root
	for _, name := range split(path) {
		if n = n.entries[name]; n == nil {
			return fs.ErrNotExist
		}
	}
	return use(n)
}

// Create implements disk.FS.
func (d *Disk) Create(path string) (disk.File, error) {
	f := &file{disk: d, path: path}
	err := d.change(OpCreate, path, func() error {
		return d.find(filepath.Dir(path), func(dir *node) error {
			if f.node = dir.entries[filepath.Base(path)]; f.node == nil {
				f.node = &node{}
				dir.link(link{name: filepath.Base(path), node: f.node})
			}
			f.node.truncate(0)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Open implements disk.FS.
func (d *Disk) Open(path string) (disk.File, error) {
	f := &file{disk: d, path: path}
	err := d.look("open", path, func() error {
		return d.find(path, func(n *node) error { f.node = n; return nil })
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// OpenDirect implements disk.FS. A drive has a volatile cache of its own, so
// direct writes are no safer than others.
func (d *Disk) OpenDirect(path string) (disk.File, error) { return d.Open(path) }

// Mkdir implements disk.FS.
func (d *Disk) Mkdir(path string) error {
	return d.change(OpMkdir, path, func() error {
		dir := d.root
		for _, name := range split(path) {
			if dir.entries[name] == nil {
				dir.link(link{name: name, node: newDir()})
			}
			dir = dir.entries[name]
		}
		return nil
	})
}

// List implements disk.FS.
func (d *Disk) List(dir string) (entries []disk.Entry, err error) {
	err = d.look("list", dir, func() error {
		return d.find(dir, func(n *node) error {
			for _, name := range slices.Sorted(maps.Keys(n.entries)) {
				entries = append(entries, disk.Entry{Name: name, Size: int64(len(n.entries[name].data))})
			}
			return nil
		})
	})
	return entries, err
}

// Rename implements disk.FS.
func (d *Disk) Rename(from, to string) error {
	return d.change(OpRename, to, func() error {
		if filepath.Dir(from) != filepath.Dir(to) {
			return syscall.EXDEV
		}
		return d.find(from, func(n *node) error {
			return d.find(filepath.Dir(to), func(dir *node) error {
				dir.link(link{unlink: filepath.Base(from), name: filepath.Base(to), node: n})
				return nil
			})
		})
	})
}

// Remove implements disk.FS.
func (d *Disk) Remove(path string) error {
	return d.change(OpRemove, path, func() error {
		_ = d.find(filepath.Dir(path), func(dir *node) error { // a missing path is no error
			dir.link(link{unlink: filepath.Base(path)})
			return nil
		})
		return nil
	})
}

// SyncDir implements disk.FS.
func (d *Disk) SyncDir(dir string) error {
	err := d.change(OpSyncDir, dir, func() error {
		return d.find(dir, func(n *node) error { n.syncDir(); return nil })
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &disk.SyncError{Path: dir, Err: err}
	}
	return err
}

// Lock implements disk.FS.
func (d *Disk) Lock(path string) (io.Closer, error) {
	err := d.look("lock", path, func() error {
		if d.locked[path] {
			return disk.ErrLocked
		}
		d.locked[path] = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	return lock{d, path}, nil
}

type lock struct {
	disk *Disk
	path string
}

func (l lock) Close() error {
	return l.disk.look("unlock", l.path, func() error { delete(l.disk.locked, l.path); return nil })
}

// Free implements disk.FS.
func (d *Disk) Free(dir string) (free int64, err error) {
	err = d.look("statfs", dir, func() error { free = d.free; return nil })
	return free, err
}
