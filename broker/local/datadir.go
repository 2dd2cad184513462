package local

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/log/journal"
)

// The names in a data directory. See docs/disk-format.md.
const (
	formatName         = "format"
	lockName           = "lock"
	checkpointName     = "checkpoint"
	checkpointCopyName = "checkpoint.copy"
	restoringName      = "restoring"
	damagedName        = "damaged"
	journalName        = "journal"
	topicsName         = "topics"

	format     = 1
	formatLine = "weir 1\n"
)

func (e *Engine) path(name string) string { return filepath.Join(e.opts.Dir, name) }

func (e *Engine) topicDir(id broker.TopicID) string {
	return filepath.Join(e.path(topicsName), id.String())
}

// list takes a missing directory for an empty one.
func (e *Engine) list(dir string) ([]disk.Entry, error) {
	entries, err := e.opts.FS.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// eachTopicDir visits the topics' directories, whether or not the catalog knows them.
func (e *Engine) eachTopicDir(visit func(broker.TopicID, []disk.Entry) error) error {
	dirs, err := e.list(e.path(topicsName))
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		var id broker.TopicID
		if id.UnmarshalText([]byte(dir.Name)) != nil {
			continue
		}
		files, err := e.list(e.topicDir(id))
		if err == nil {
			err = visit(id, files)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// claimDirectory locks the data directory, and checks its format or, if it is
// new, gives it one.
func (e *Engine) claimDirectory() error {
	if err := e.opts.FS.Mkdir(e.opts.Dir); err != nil {
		return err
	}
	if _, err := e.ownEntries(); err != nil { // before the lock leaves a file in a stranger's directory
		return err
	}
	if err := e.lockDirectory("another Weir is using this directory; stop it, or choose another with --data"); err != nil {
		return err
	}
	if err := e.checkIsRestored(); err != nil {
		return err
	}
	// A process that was killed may have replaced the checkpoint and not synced
	// that. Recovery is about to remove what only the older one needs.
	if err := e.opts.FS.SyncDir(e.opts.Dir); err != nil {
		return err
	}

	names, err := e.ownEntries()
	switch {
	case err != nil:
		return err
	case slices.Contains(names, formatName):
		return e.checkFormat()
	case !slices.Contains(names, checkpointName):
		if err := e.initialize(); err != nil {
			return err
		}
	}
	return e.writeFormat()
}

func (e *Engine) lockDirectory(ifTaken string) (err error) {
	if e.lock, err = e.opts.FS.Lock(e.path(lockName)); errors.Is(err, disk.ErrLocked) {
		return fmt.Errorf("%w: %s", err, ifTaken)
	}
	return err
}

func (e *Engine) checkIsRestored() error {
	entries, err := e.list(e.opts.Dir)
	if isRestoring(entries) {
		return fmt.Errorf("a restore into %s was interrupted; run `weir restore` again", e.opts.Dir)
	}
	return err
}

func isRestoring(entries []disk.Entry) bool {
	return slices.ContainsFunc(entries, func(entry disk.Entry) bool { return entry.Name == restoringName })
}

func (e *Engine) writeFormat() error {
	return disk.ReplaceFile(e.opts.FS, e.path(formatName), []byte(formatLine))
}

// isTelling reports whether a name marks a directory as Weir's.
func isTelling(name string) bool {
	return name == formatName || name == checkpointName || name == restoringName
}

// checkIsDataDirectory is for the commands that must not make a new one.
func (e *Engine) checkIsDataDirectory() error {
	entries, err := e.list(e.opts.Dir)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(entries, func(entry disk.Entry) bool { return isTelling(entry.Name) }) {
		return fmt.Errorf("there is no Weir data directory at %s; name the one that `weir serve` uses with --data", e.opts.Dir)
	}
	return nil
}

// ownEntries lists the directory, and fails if it belongs to something else.
func (e *Engine) ownEntries() ([]string, error) {
	entries, err := e.opts.FS.List(e.opts.Dir)
	var names []string
	foreign := ""
	for _, entry := range entries {
		name := entry.Name
		names = append(names, name)
		harmless := name == lockName || name == journalName || name == "lost+found" ||
			strings.HasPrefix(name, ".") || strings.HasSuffix(name, disk.TempSuffix)
		if !harmless {
			foreign = name
		}
	}
	if foreign != "" && !slices.ContainsFunc(names, isTelling) {
		return nil, fmt.Errorf("it holds %q and is not a Weir data directory; name an empty or new directory with --data", foreign)
	}
	return names, err
}

func (e *Engine) checkFormat() error {
	found, err := disk.ReadFile(e.opts.FS, e.path(formatName))
	if err == nil && string(found) != formatLine {
		return fmt.Errorf("%s reads %.40q, but this Weir knows only %q; if a newer Weir wrote it, run that version, and otherwise `weir repair`",
			e.path(formatName), strings.TrimSpace(string(found)), strings.TrimSpace(formatLine))
	}
	return err
}

// initialize writes an empty journal and then the first checkpoint. A crash
// before that leaves a directory that still counts as new.
func (e *Engine) initialize() error {
	if err := e.syncAncestors(); err != nil {
		return err
	}
	e.epoch, e.salt = rand.Text(), mathrand.Uint32()
	start, err := journal.Create(e.journalOptions())
	if err != nil {
		return err
	}
	return e.writeCheckpoint(e.emptyCheckpoint(start))
}

// syncNames makes the names of a checkpoint's segments durable, and the journal's directory.
func (e *Engine) syncNames(c *checkpointFile) error {
	dirs := []string{e.path(topicsName), e.opts.Dir}
	for _, t := range c.Topics {
		dirs = append(dirs, e.topicDir(t.ID))
	}
	for _, dir := range dirs {
		if err := e.opts.FS.SyncDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) { // an empty topic has none
			return err
		}
	}
	return nil
}

// syncAncestors makes the directory's own name durable. Mkdir may have made any
// of its ancestors; one that cannot be opened or synced at all is not of those.
func (e *Engine) syncAncestors() error {
	for dir := filepath.Clean(e.opts.Dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if err := e.opts.FS.SyncDir(filepath.Dir(dir)); err != nil && !isUnsyncable(err) {
			return err
		}
	}
	return nil
}

// isUnsyncable tells a directory that takes no sync from one whose sync failed.
func isUnsyncable(err error) bool {
	return errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EROFS) ||
		errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
}

func (e *Engine) journalOptions() journal.Options {
	return journal.Options{
		FS: e.opts.FS, Dir: e.path(journalName), Salt: e.salt,
		FileBytes: e.tuning.journalFileBytes, Logger: e.opts.Logger,
	}
}
