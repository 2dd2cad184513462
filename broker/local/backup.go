package local

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
)

const (
	maxBackups = 2
	// backupChunkBytes is what a backup's reader must take within tuning.backupPatience.
	backupChunkBytes = 256 << 10
)

// Backup writes an archive of the engine as it is between two commits, while
// later ones go on. Restore reads it. After an error the archive lacks its
// manifest, and so cannot pass for whole.
//
// Segments that are removed meanwhile stay on disk until they have been copied.
// The backup is given up if w stalls, or if publishers need that space.
func (e *Engine) Backup(ctx context.Context, w io.Writer) error {
	defer e.backups.Add(-1)
	if e.backups.Add(1) > maxBackups {
		return broker.Busyf("%d backups are under way, the limit; retry when one has ended", maxBackups)
	}
	var c cut
	if err := e.run(func() error { c = e.cut(); return nil }); err != nil {
		return err
	}
	return e.copyOut(ctx, w, c)
}

// BackupDirectory is Backup for a data directory that no server is using. If
// the last one crashed, it first recovers the directory, as a start would.
func BackupDirectory(ctx context.Context, opts Options, w io.Writer) error {
	e := newEngine(opts, defaultTuning())
	e.tuning.backupPatience = 0 // nothing is waiting for the disk
	if err := e.checkIsDataDirectory(); err != nil {
		return err
	}
	if err := e.recover(); err != nil {
		return errors.Join(e.openError(err), e.release())
	}
	return errors.Join(e.copyOut(ctx, w, e.cut()), e.seal(), e.release())
}

// cut is the moment that a backup holds.
type cut struct {
	taken    time.Time
	snapshot *snapshot
	hold     *log.Hold
}

// cut runs on the committer, or while there is none. It does no I/O.
func (e *Engine) cut() cut {
	s := e.capture(e.journal.End())
	return cut{taken: time.Now().UTC().Truncate(time.Millisecond), snapshot: s, hold: e.store.Hold(s.partitions)}
}

func (e *Engine) copyOut(ctx context.Context, w io.Writer, c cut) error {
	ctx, cancel := context.WithCancelCause(ctx)
	paced := &pacedWriter{ctx: ctx, out: w}
	// The hold is released from the side, since a Write may never return.
	var guard sync.WaitGroup
	guard.Go(func() {
		cancel(e.guardBackup(ctx, paced))
		c.hold.Release()
	})
	defer guard.Wait()
	defer cancel(nil)

	out := bufio.NewWriterSize(paced, backupChunkBytes)
	err := writeArchive(out, c.taken, e.describe(c.snapshot), c.hold)
	if err == nil {
		err = out.Flush()
	}
	_, damaged := errors.AsType[*disk.DamageError](err)
	switch {
	case err == nil:
		e.opts.Logger.Info("wrote a backup", "bytes", paced.written.Load(), "took", time.Since(c.taken).Round(time.Millisecond))
		return nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case e.closing.Err() != nil:
		err = errClosed
	case damaged:
		err = broker.Errorf(broker.CodeDataDamaged, "%w; %s", err, damageRemedy)
	}
	if !errors.Is(err, context.Canceled) { // as when the reader has gone
		e.opts.Logger.Error("a backup failed", "error", err)
	}
	return err
}

// guardBackup returns when a backup has ended, or with the reason why it must.
func (e *Engine) guardBackup(ctx context.Context, w *pacedWriter) error {
	patience := e.tuning.backupPatience
	if patience == 0 {
		<-ctx.Done()
		return nil
	}
	tick := time.NewTicker(min(patience/4, time.Second))
	defer tick.Stop()
	for written, moved := int64(0), time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-e.closing.Done():
			return errClosed
		case <-tick.C:
		}
		if now := w.written.Load(); now > written {
			written, moved = now, time.Now()
		} else if time.Since(moved) >= patience {
			return broker.Errorf(broker.CodeUnavailable, "the backup was given up, since it made no progress for %s", patience)
		}
		if held := e.store.HeldBytes(); held > 0 && e.committer.diskFull.Load() {
			return broker.Errorf(broker.CodeDiskFull,
				"the backup was given up, since it kept %d bytes of removed events on a disk that is full; free some space and retry", held)
		}
	}
}

// pacedWriter writes in chunks, so that progress shows and an end is noticed.
type pacedWriter struct {
	ctx     context.Context
	out     io.Writer
	written atomic.Int64
}

func (w *pacedWriter) Write(p []byte) (done int, err error) {
	for done < len(p) && err == nil {
		if err = context.Cause(w.ctx); err == nil {
			var n int
			n, err = w.out.Write(p[done:min(done+backupChunkBytes, len(p))])
			done += n
			w.written.Add(int64(n))
		}
	}
	return done, err
}
