package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	mathrand "math/rand/v2"

	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log"
	"github.com/eventweir/weir/log/journal"
)

// restored is all that Restore writes.
var restored = []string{formatName, checkpointName, checkpointCopyName, journalName, topicsName}

// Restore makes a data directory from a backup, in a directory that is empty or
// new. It gets a new epoch, so that no cache of the original's is believed.
//
// The directory may be a mount point, and so cannot be renamed into place.
// Instead a file marks it as unfinished until all of it is durable.
func Restore(ctx context.Context, opts Options, archive io.Reader) (Archive, error) {
	return newEngine(opts, defaultTuning()).restore(ctx, archive)
}

func (e *Engine) restore(ctx context.Context, archive io.Reader) (_ Archive, err error) {
	fsys := e.opts.FS
	_, err = fsys.List(e.opts.Dir)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err := e.checkIsEmpty(); err != nil {
		return Archive{}, err
	}
	r, err := openArchive(ctx, archive)
	if err != nil {
		return Archive{}, err
	}
	defer r.close()

	if err := fsys.Mkdir(e.opts.Dir); err != nil {
		return Archive{}, err
	}
	if err := e.lockDirectory("Weir is using " + e.opts.Dir + "; restore into another directory"); err != nil {
		return Archive{}, err
	}
	defer func() { err = errors.Join(err, e.release()) }()
	if err := e.checkIsEmpty(); err != nil { // a server may have come and gone since
		return Archive{}, err
	}
	if err = e.unpack(r); err == nil {
		return describeArchive(r.label, r.saved), nil
	}
	failure := e.clearRestored()
	if failure == nil {
		failure = errors.Join(fsys.Remove(e.path(restoringName)), fsys.Remove(e.path(lockName)))
	}
	if left, _ := fsys.List(e.opts.Dir); failure == nil && isNew && len(left) == 0 {
		failure = fsys.Remove(e.opts.Dir)
	}
	return Archive{}, errors.Join(err, failure)
}

// checkIsEmpty lets pass what an interrupted Restore has left.
func (e *Engine) checkIsEmpty() error {
	entries, err := e.list(e.opts.Dir)
	if isRestoring(entries) {
		return err
	}
	for _, entry := range entries {
		if entry.Name != lockName && entry.Name != "lost+found" {
			return fmt.Errorf("%s is not empty: it holds %q; move it away, or name a new directory with --data", e.opts.Dir, entry.Name)
		}
	}
	return err
}

// clearRestored leaves the directory marked as unfinished, with nothing restored in it.
func (e *Engine) clearRestored() error {
	if err := disk.WriteSynced(e.opts.FS, e.path(restoringName), nil); err != nil {
		return err
	}
	err := e.opts.FS.SyncDir(e.opts.Dir)
	for _, name := range restored {
		if err == nil {
			err = errors.Join(e.opts.FS.Remove(e.path(name)), e.opts.FS.Remove(e.path(name+disk.TempSuffix)))
		}
	}
	if err != nil {
		return err
	}
	return e.opts.FS.SyncDir(e.opts.Dir)
}

func (e *Engine) unpack(r *archiveReader) error {
	if err := e.clearRestored(); err != nil {
		return err
	}
	need := describeArchive(r.label, r.saved).Bytes + e.tuning.journalFileBytes
	if free, err := e.opts.FS.Free(e.opts.Dir); err == nil && free < need {
		return fmt.Errorf("the backup needs %d bytes, and %s has %d free", need, e.opts.Dir, free)
	}
	err := r.readSegments(func(name string, fill func(io.Writer) error) error {
		return log.WriteSegment(e.opts.FS, e.path(name), fill)
	})
	if err != nil {
		return err
	}
	saved := r.saved
	e.salt = mathrand.Uint32()
	saved.Epoch, saved.Salt, saved.JournalFileBytes = rand.Text(), e.salt, e.tuning.journalFileBytes
	if saved.Journal, err = journal.Create(e.journalOptions()); err != nil {
		return err
	}
	if err := errors.Join(journal.Seal(e.journalOptions()), e.syncNames(saved), e.syncAncestors()); err != nil {
		return err
	}
	if err := errors.Join(e.writeCheckpoint(saved), e.writeFormat()); err != nil {
		return err
	}
	return errors.Join(e.opts.FS.Remove(e.path(restoringName)), e.opts.FS.SyncDir(e.opts.Dir))
}
