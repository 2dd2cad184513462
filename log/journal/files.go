package journal

import (
	"errors"
	"fmt"
	"path/filepath"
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

// generations lists the journal's files, oldest first.
func (o Options) generations() ([]uint64, error) {
	entries, err := o.FS.List(o.Dir)
	if err != nil {
		return nil, err
	}
	var found []uint64
	for _, entry := range entries {
		digits, ok := strings.CutSuffix(entry.Name, suffix)
		if generation, err := strconv.ParseUint(digits, 10, 64); ok && err == nil {
			found = append(found, generation)
		}
	}
	return found, nil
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
	if j.spareCount() > 0 {
		return nil
	}
	blank := filepath.Join(j.opts.Dir, "blank"+disk.TempSuffix)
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
