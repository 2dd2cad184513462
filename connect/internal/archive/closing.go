package archive

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
)

// maxOpenStages bounds the memo. Beyond it, the oldest close early.
const maxOpenStages = 256

const startOver = "to give the stage up, remove it, delete the connector, create it again and seek its group to where the archive ends"

// register is the archive's own state, which only its owner can store.
type register struct {
	// ID keeps its stages apart from those of another Weir's archive of the same name.
	ID       string `json:"id"`
	Files    int64  `json:"files"`
	LastFile string `json:"last_file,omitempty"`
	// Closed has the stages that are closed and may still be in the memo.
	Closed []closed `json:"closed,omitempty"`
}

// closed names the file that stands for a stage, before and after it comes into view.
type closed struct {
	Stage  string `json:"stage"`
	Folder string `json:"folder"`
	// Run is the one that wrote the file.
	Run  string `json:"run"`
	Name string `json:"name"`
}

func (c closed) hidden() string { return "." + c.Stage + "." + c.Run + disk.TempSuffix }

func registerKey(name string) string { return "archive/" + name + "/" }

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// Settled closes the stages that are due.
func (w *writer) Settled(ctx context.Context, memo json.RawMessage) error {
	var stages []stage
	if memo != nil {
		if err := json.Unmarshal(memo, &stages); err != nil {
			return fmt.Errorf("read the archive's stages: %w", err)
		}
	}
	if w.run == "" {
		if err := w.takeOver(ctx, stages); err != nil {
			return err
		}
	}
	for _, s := range w.written { // by a Write whose acknowledgement was refused
		if !has(stages, s.ID) {
			if err := w.tree.Remove(w.stagePath(s.ID)); err != nil {
				return err
			}
		}
	}
	w.register.Closed = slices.DeleteFunc(w.register.Closed, func(c closed) bool { return !has(stages, c.Stage) })
	stages = slices.DeleteFunc(stages, func(s stage) bool {
		return slices.ContainsFunc(w.register.Closed, func(c closed) bool { return c.Stage == s.ID })
	})
	var due, open []stage
	for i, s := range stages {
		isInherited, isCrowdedOut := !strings.HasPrefix(s.ID, w.run), len(stages)-i > maxOpenStages
		if isInherited || isCrowdedOut || s.Bytes >= w.definition.maxBytes() || time.Since(s.Opened) >= w.definition.maxAge() {
			due = append(due, s)
		} else {
			open = append(open, s)
		}
	}
	if err := w.close(ctx, due); err != nil {
		return err
	}
	w.open, w.written = open, open
	return nil
}

func has(stages []stage, id string) bool {
	return slices.ContainsFunc(stages, func(s stage) bool { return s.ID == id })
}

// takeOver finishes what earlier runs had committed to, and removes what they had not.
func (w *writer) takeOver(ctx context.Context, stages []stage) error {
	w.register, w.written = register{ID: newID()}, nil
	stored, err := w.engine.State(ctx, registerKey(w.name))
	if err == nil && len(stored) > 0 {
		err = json.Unmarshal(stored[0].Value, &w.register)
	}
	if err != nil {
		return fmt.Errorf("read the archive's register: %w", err)
	}
	litter, err := w.list(w.stagePath(""), func(id string) bool { return !has(stages, id) })
	if errors.Is(err, fs.ErrNotExist) && len(stages) > 0 {
		return errMissing(err)
	} else if unlessMissing(err) != nil {
		return err
	}
	if err := w.commit(ctx, w.register); err != nil {
		return err
	}
	if err := errors.Join(w.reveal(w.register.Closed), w.remove(litter)); err != nil {
		return err
	}
	w.run = newID()
	return makeDir(w.tree, w.stagePath(""))
}

func errMissing(err error) error {
	return fmt.Errorf("staged events are missing (%w); every gateway must mount the same directory; %s", err, startOver)
}

// list returns the paths of the chosen names in a directory.
func (w *writer) list(dir string, choose func(name string) bool) (paths []string, _ error) {
	entries, err := w.tree.List(dir)
	for _, entry := range entries {
		if choose(entry.Name) {
			paths = append(paths, filepath.Join(dir, entry.Name))
		}
	}
	return paths, err
}

func (w *writer) commit(ctx context.Context, next register) error {
	value, err := json.Marshal(next)
	if err == nil {
		_, err = w.engine.Commit(ctx, broker.Commit{Owner: w.owner, State: []broker.State{{Key: registerKey(w.name), Value: value}}})
	}
	if err == nil {
		w.register = next
	}
	return err
}

// close takes the three steps of the package's comment.
func (w *writer) close(ctx context.Context, stages []stage) (err error) {
	var files []closed
	for i := 0; i < len(stages) && err == nil; i++ {
		s := stages[i]
		c := closed{
			Stage: s.ID, Folder: s.Folder, Run: w.run,
			Name: s.Opened.UTC().Format("20060102T150405.000Z") + "-" + s.ID + "." + w.definition.format(),
		}
		if err = w.encode(ctx, s, c); w.isLast && errors.Is(err, fs.ErrNotExist) {
			err = nil
		} else {
			files = append(files, c)
		}
	}
	if len(files) == 0 {
		return nil
	}
	isVoid := err != nil
	if err == nil {
		last := files[len(files)-1]
		err = w.commit(ctx, register{
			ID: w.register.ID, Closed: slices.Concat(w.register.Closed, files),
			Files: w.register.Files + int64(len(files)), LastFile: filepath.Join(last.Folder, last.Name),
		})
		isVoid = broker.CodeOf(err) == broker.CodeFenced
	}
	if isVoid {
		for _, c := range files {
			_ = w.tree.Remove(filepath.Join(w.dir, c.Folder, c.hidden())) // no reader sees one that stays
		}
	}
	if err != nil {
		return err
	}
	return w.reveal(files)
}

// encode writes a stage's events durably, under the hidden name.
func (w *writer) encode(ctx context.Context, s stage, c closed) error {
	folder := filepath.Join(w.dir, s.Folder)
	staged, err := w.tree.Open(w.stagePath(s.ID))
	if errors.Is(err, fs.ErrNotExist) {
		// Weir may have been restored from a backup, since which the stage was closed.
		if found, _ := w.list(folder, func(name string) bool { return name == c.Name }); len(found) > 0 {
			return nil
		}
		return errMissing(err)
	} else if err != nil {
		return err
	}
	defer func() { _ = staged.Close() }() // it was only read
	if err := makeDir(w.tree, folder); err != nil {
		return err
	}
	if err := disk.WriteStream(w.tree, filepath.Join(folder, c.hidden()), func(out io.Writer) error {
		format := newEncoder(w.definition.format(), out)
		if err := readStage(ctx, staged, w.stagePath(s.ID), s.Bytes, format.add); err != nil {
			return err
		}
		return format.finish()
	}); err != nil {
		return err
	}
	return w.tree.SyncDir(folder)
}

// reveal renames closed files into view, unless that is done, and removes their stages.
func (w *writer) reveal(files []closed) error {
	for _, c := range files {
		folder := filepath.Join(w.dir, c.Folder)
		err := unlessMissing(w.tree.Rename(filepath.Join(folder, c.hidden()), filepath.Join(folder, c.Name)))
		if err == nil && !strings.HasPrefix(c.Stage, c.Run) { // earlier runs may have tried to close it
			var attempts []string
			if attempts, err = w.list(folder, func(name string) bool { return strings.HasPrefix(name, "."+c.Stage+".") && name != c.hidden() }); err == nil {
				err = w.remove(attempts)
			}
		}
		if err == nil {
			err = w.tree.SyncDir(folder)
		}
		if unlessMissing(err) != nil { // an old folder may have been moved away
			return err
		}
		if err := w.tree.Remove(w.stagePath(c.Stage)); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) remove(paths []string) (err error) {
	for _, path := range paths {
		err = errors.Join(err, w.tree.Remove(path))
	}
	return err
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
