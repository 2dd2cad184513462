package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/disk"
)

// writer is one run's sink.Destination and sink.Settler.
type writer struct {
	engine     broker.Engine
	owner      broker.Owner
	name       string
	definition Definition
	tree       disk.Tree
	dir        string
	// isLast says that the archive is being removed, so a lost stage must not hold up the others.
	isLast bool

	// run is random, and empty until the first call of Settled.
	run      string
	made     int // how many stages
	register register
	// open is the stages of the stored memo that are not closed, oldest first.
	open []stage
	// written is the stages of the last Write.
	written []stage
}

// stagePath returns the path of a stage or, for "", of their directory.
func (w *writer) stagePath(id string) string {
	return filepath.Join(w.dir, ".weir-"+w.name+"-"+w.register.ID, id)
}

func (w *writer) progress(counts sink.Counts) Progress {
	p := Progress{Counts: counts, Files: w.register.Files, LastFile: w.register.LastFile}
	for _, s := range w.written {
		p.Staged += s.Events
	}
	return p
}

// Write appends a batch to the stages of its folders.
func (w *writer) Write(_ context.Context, b *sink.Batch) (err error) {
	stages := slices.Clone(w.open)
	added := map[int][]byte{} // by index in stages
	current := map[shelf]int{}
	for i := range b.Events {
		e := &b.Events[i]
		if err := checkText(e); err != nil {
			b.Reject(i, err)
			continue
		}
		shelf := w.definition.shelfOf(e)
		n, known := current[shelf]
		if !known || stages[n].Bytes >= w.definition.maxBytes() {
			stages, n = w.stageFor(stages, w.definition.folderOf(shelf))
			current[shelf] = n
		}
		before := len(added[n])
		added[n] = appendEvent(added[n], e)
		stages[n].Bytes += int64(len(added[n]) - before)
		stages[n].Events++
	}
	for n, s := range stages {
		if err := w.extend(s, added[n]); err != nil {
			return err
		}
	}
	if len(stages) > len(w.open) {
		if err := w.tree.SyncDir(w.stagePath("")); err != nil {
			return err
		}
	}
	w.written = stages
	b.Memo, err = json.Marshal(stages)
	return err
}

// checkText refuses what would make a whole file unreadable, or be changed in it.
func checkText(e *groups.Event) error {
	if !utf8.ValidString(e.ID) || !utf8.ValidString(e.Type) || slices.ContainsFunc(e.Headers, func(h broker.Header) bool { return !utf8.ValidString(h.Name) }) {
		return errors.New("its id, its type or the name of a header is not UTF-8, which an archive needs")
	}
	return nil
}

// stageFor finds or adds a stage of a folder that has room.
func (w *writer) stageFor(stages []stage, folder string) ([]stage, int) {
	if n := slices.IndexFunc(stages, func(s stage) bool { return s.Folder == folder && s.Bytes < w.definition.maxBytes() }); n >= 0 {
		return stages, n
	}
	w.made++
	return append(stages, stage{ID: fmt.Sprintf("%s-%06d", w.run, w.made), Folder: folder, Opened: time.Now()}), len(stages)
}

// extend makes data the durable end of a stage.
func (w *writer) extend(s stage, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	open, position := w.tree.Open, s.Bytes-int64(len(data))
	if position == 0 {
		open = w.tree.Create
	}
	f, err := open(w.stagePath(s.ID))
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, position); err == nil {
		err = f.SyncData()
	}
	return errors.Join(err, f.Close())
}

// makeDir durably makes a directory and its parents, even if a crashed run made them already.
func makeDir(tree disk.Tree, dir string) error {
	err := tree.Mkdir(dir)
	for err == nil && dir != "." {
		dir = filepath.Dir(dir)
		err = tree.SyncDir(dir)
	}
	return err
}
