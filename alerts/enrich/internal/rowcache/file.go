package rowcache

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
)

// The mark is a row of a table of its own.
const markTable, markKey = "\x00mark", "mark"

// file is a bbolt database with one bucket, a chain, for each table.
type file struct {
	path   string
	handle *os.File
	db     *bolt.DB
	// wrecked says that bbolt panicked, perhaps with its locks held.
	wrecked atomic.Bool
}

func (f *file) open(flag int) error {
	return f.guard(func() (err error) {
		f.db, err = bolt.Open(f.path, 0o600, &bolt.Options{
			Timeout: time.Second, FreelistType: bolt.FreelistMapType, NoStatistics: true,
			OpenFile: func(path string, _ int, mode os.FileMode) (_ *os.File, err error) {
				f.handle, err = os.OpenFile(path, flag, mode)
				return f.handle, err
			},
		})
		return err
	})
}

func openFile(path string) (f *file, mark []byte, err error) {
	f = &file{path: path}
	if err = f.open(os.O_RDWR); err == nil {
		mark, err = f.get(markTable, markKey)
	}
	if err != nil {
		f.close(false)
		return nil, nil, err
	}
	return f, mark, nil
}

func createFile(path string, tables []string) (*file, error) {
	if err := errors.Join(os.RemoveAll(path), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return nil, err
	}
	var empty Changes
	empty.Clear(markTable)
	for _, table := range tables {
		empty.Clear(table)
	}
	f := &file{path: path}
	err := f.open(os.O_RDWR | os.O_CREATE | os.O_EXCL)
	if err == nil {
		err = f.write(&empty, nil)
	}
	if err != nil {
		f.close(false)
		return nil, err
	}
	return f, nil
}

// close gives up a wrecked file's mapping for lost, but frees its blocks.
func (f *file) close(keep bool) {
	if f.wrecked.Load() {
		_ = f.handle.Truncate(0)
		_ = f.handle.Close()
	} else if f.db != nil {
		_ = f.db.Close() // every write has been synced
	}
	if !keep {
		_ = os.Remove(f.path) // or else the damage is found again
	}
}

func (f *file) damaged(cause any) error {
	return fmt.Errorf("the cache %s is unusable and will be restored: %v", f.path, cause)
}

// guard turns the panics and memory faults that damage causes in bbolt into errors.
func (f *file) guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			f.wrecked.Store(true)
			err = f.damaged(cause)
		}
	}()
	if f.wrecked.Load() {
		return f.damaged("it made bbolt panic")
	}
	if err := use(); err != nil {
		return f.damaged(err)
	}
	return nil
}

func (f *file) view(table string, read func(chain) error) error {
	return f.guard(func() error {
		return f.db.View(func(tx *bolt.Tx) error {
			c, err := openChain(tx, table, false)
			if err != nil {
				return err
			}
			return read(c)
		})
	})
}

func (f *file) get(table, key string) (row []byte, err error) {
	err = f.view(table, func(c chain) error {
		mapped, err := c.get([]byte(key))
		row = bytes.Clone(mapped)
		return err
	})
	return row, err
}

func (f *file) count(table string) (n int64, err error) {
	err = f.view(table, func(c chain) (err error) {
		n, err = c.count()
		return err
	})
	return n, err
}

func (f *file) write(changes *Changes, mark []byte) error {
	return f.guard(func() error {
		return f.db.Update(func(tx *bolt.Tx) error {
			for table, t := range changes.Tables {
				if err := writeTable(tx, table, t); err != nil {
					return err
				}
			}
			return writeTable(tx, markTable, &TableChanges{Rows: map[string][]byte{markKey: mark}})
		})
	})
}

func writeTable(tx *bolt.Tx, table string, t *TableChanges) error {
	c, err := openChain(tx, table, t.Cleared)
	if err != nil {
		return err
	}
	return c.apply(t.Rows)
}
