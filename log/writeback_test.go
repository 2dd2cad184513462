package log

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
)

// watchedFile records the ranges that it is asked to write back.
type watchedFile struct {
	disk.File
	started []Range
}

func (f *watchedFile) StartWriteback(position, length int64) {
	f.started = append(f.started, Range{position, position + length})
}

func TestEachWholeUnitIsWrittenBehindOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const unit = writebackBytes
		store := NewStore(Options{FS: simdisk.New(1), Dir: "/topics", MaxOpenFiles: 1})
		f := &file{cache: store.files, path: "/topics/0.log"}
		expect.NoError(t, f.write([]byte{1}, 0))
		watched := &watchedFile{File: f.handle}
		f.handle = watched

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go store.WriteBehind(ctx)
		ends := []int64{0, unit - 1, unit, unit + 1, 3*unit + 1, 4*unit - 1}
		for i, end := range ends[1:] {
			f.queueWriteback(ends[i], end)
		}
		synctest.Wait()
		if want := []Range{{0, unit}, {unit, 3 * unit}}; !slices.Equal(watched.started, want) {
			t.Errorf("wrote back %v, want %v", watched.started, want)
		}
	})
}
