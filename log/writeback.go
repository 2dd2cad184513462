package log

import (
	"context"

	"github.com/eventweir/weir/internal/disk"
)

const (
	// writebackBytes is how much of a segment is sent to the device at a time.
	writebackBytes = 256 << 10
	// maxQueuedWritebacks is where further ones are left to the next checkpoint.
	maxQueuedWritebacks = 256
)

// writeback is a part of a file that will not be written again.
type writeback struct {
	file     *file
	from, to int64
}

// queueWriteback queues the whole units that an append has completed. Call it
// after the journal's sync, which would otherwise wait behind them.
func (f *file) queueWriteback(from, to int64) {
	if from, to = from&^(writebackBytes-1), to&^(writebackBytes-1); from < to {
		select {
		case f.cache.writebacks <- writeback{f, from, to}:
		default:
		}
	}
}

// WriteBehind sends appends to the device as they accumulate, until ctx ends.
// Without it a checkpoint sends them all at once, and the journal's next sync,
// with every publisher behind it, waits for the lot.
func (s *Store) WriteBehind(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case w := <-s.files.writebacks:
			_ = w.file.use(false, func(handle disk.File) error { // a file that is gone needs none
				handle.StartWriteback(w.from, w.to-w.from)
				return nil
			})
		}
	}
}
