package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/eventweir/weir/internal/disk"
)

const (
	suffix    = ".journal"
	maxSpares = 12
)

func (o Options) path(generation uint64) string {
	return filepath.Join(o.Dir, fmt.Sprintf("%020d%s", generation, suffix))
}

func (o Options) blankPath() string { return filepath.Join(o.Dir, "blank"+disk.TempSuffix) }

func (o Options) sealPath() string { return filepath.Join(o.Dir, "sealed") }

// list returns the journal's files, oldest first, and whether it is sealed.
func (o Options) list() (generations []uint64, sizes map[uint64]int64, sealed bool, err error) {
	entries, err := o.FS.List(o.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, false, err
	}
	sizes = map[uint64]int64{}
	for _, entry := range entries {
		digits, ok := strings.CutSuffix(entry.Name, suffix)
		if generation, err := strconv.ParseUint(digits, 10, 64); ok && err == nil {
			generations, sizes[generation] = append(generations, generation), entry.Size
		}
		sealed = sealed || entry.Name == filepath.Base(o.sealPath())
	}
	return generations, sizes, sealed, nil
}

// Seal notes, until the next Open, that no entry follows the last checkpoint,
// so that no damage to the journal can have cost one.
func Seal(opts Options) error {
	if err := disk.WriteSynced(opts.FS, opts.sealPath(), nil); err != nil {
		return err
	}
	return opts.FS.SyncDir(opts.Dir)
}

// IsSealed reports whether a Seal is in force.
func IsSealed(opts Options) (bool, error) {
	_, _, sealed, err := opts.list()
	return sealed, err
}

// Succeed begins an empty journal after the files of a damaged one, which began
// at a position. To that one the new file is only a spare, until DropBefore.
func Succeed(opts Options, old Position) (Position, error) {
	generations, _, _, err := opts.list()
	if err != nil {
		return Position{}, err
	}
	start := Position{Generation: slices.Max(append(generations, old.Generation)) + 1, Sequence: 1}
	if err := opts.FS.Mkdir(opts.Dir); err != nil {
		return Position{}, err
	}
	blank := opts.blankPath()
	if err := opts.writeBlank(blank); err != nil {
		return Position{}, err
	}
	return start, errors.Join(opts.FS.Rename(blank, opts.path(start.Generation)), opts.FS.SyncDir(opts.Dir))
}

// DropBefore ends what Succeed began, once a checkpoint at start is durable.
func DropBefore(opts Options, start Position) error {
	generations, _, _, err := opts.list()
	for _, generation := range generations {
		if generation < start.Generation {
			err = errors.Join(err, opts.FS.Remove(opts.path(generation)))
		}
	}
	return errors.Join(err, Seal(opts))
}

// writeBlank writes real zeros: space that is only allocated would still need
// the file system's metadata synced on first use.
func (o Options) writeBlank(path string) error {
	f, err := o.FS.Create(path)
	if err == nil {
		err = f.Close()
	}
	if err == nil {
		f, err = o.FS.OpenDirect(path)
	}
	if err != nil {
		return err
	}
	zeros := make([]byte, min(o.FileBytes, 256<<10))
	for position := int64(0); position < o.FileBytes && err == nil; position += int64(len(zeros)) {
		_, err = f.WriteAt(zeros, position)
	}
	if err == nil {
		err = f.SyncData()
	}
	return errors.Join(err, f.Close())
}

// addSpare has place put a file under the next generation's name, and makes
// that name durable before an entry can depend on it. The caller holds j.mu.
func (j *Journal) addSpare(place func(path string) error) error {
	last := j.used[len(j.used)-1]
	if n := len(j.spares); n > 0 {
		last = j.spares[n-1]
	}
	if err := place(j.opts.path(last + 1)); err != nil {
		return err
	}
	if err := j.opts.FS.SyncDir(j.opts.Dir); err != nil {
		return err
	}
	j.spares = append(j.spares, last+1)
	return nil
}

func (j *Journal) adopt(from string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.addSpare(func(path string) error { return j.opts.FS.Rename(from, path) })
}

func (j *Journal) spareCount() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.spares)
}

// Prepare writes a spare file if there is none, to keep that off the commit path.
func (j *Journal) Prepare() error {
	j.preparing.Lock()
	defer j.preparing.Unlock()
	if j.spareCount() > 0 {
		return nil
	}
	blank := j.opts.blankPath()
	if err := j.opts.writeBlank(blank); err != nil {
		return errors.Join(err, j.opts.FS.Remove(blank))
	}
	return j.adopt(blank)
}

// Release recycles the files that lie wholly before a position. Call it only
// once a checkpoint at that position is durable.
func (j *Journal) Release(before Position) error {
	for {
		j.mu.Lock()
		oldest := j.used[0]
		if oldest >= before.Generation {
			j.mu.Unlock()
			return nil
		}
		j.used = j.used[1:] // if recycling fails, the next Open finds the file again
		j.mu.Unlock()

		recycle := j.adopt
		if j.spareCount() >= maxSpares {
			recycle = j.opts.FS.Remove
		}
		if err := recycle(j.opts.path(oldest)); err != nil {
			return err
		}
	}
}

// Shrink gives the spare files back to a disk that is full.
func (j *Journal) Shrink() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for ; len(j.spares) > 0; j.spares = j.spares[:len(j.spares)-1] {
		if err := j.opts.FS.Remove(j.opts.path(j.spares[len(j.spares)-1])); err != nil {
			return err
		}
	}
	return nil
}
