// Package archive writes topics to Parquet or NDJSON files in date folders.
//
// An event is first appended to a stage: a hidden file, whose length is stored with
// the acknowledgement. Bytes beyond that length do not count, and only the run that
// made a stage adds to it. A stage that is large or old enough is closed in three steps:
//
//  1. Its events are written and synced under a hidden name of this run's own.
//  2. A fenced commit records that this file, and no other, stands for the stage.
//  3. The file is renamed into view, and the stage is removed.
//
// A crash before the commit leaves the stage to be closed again, and one after it
// leaves a rename that anyone may repeat, since it can succeed only once. A former
// owner cannot make the commit. It can do no harm by tidying up either: the
// stages that a run removes are closed, its own, or listed before a commit of its own.
package archive

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/allowed"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/supervise"
)

const (
	// lingerBytes makes a sync worth its while.
	lingerBytes = 1 << 20
	// maxScatteredEvents bounds a batch in which each event may have a folder of its own.
	maxScatteredEvents = 2000
	// partingTimeout bounds the closing of files when a run is stopped.
	partingTimeout = 3 * time.Second
)

// Kind implements connector.Kind.
type Kind struct {
	connector.Env
	Dirs allowed.Dirs
}

// inDirectory calls use with the tree that holds a definition's directory, and its path there.
func (k Kind) inDirectory(d Definition, use func(tree disk.Tree, dir string) error) error {
	root, dir, err := k.Dirs.Open("directory", d.Directory)
	if err != nil {
		return err
	}
	return errors.Join(use(disk.Rooted{Root: root}, dir), root.Close())
}

// Admit creates the directory.
func (k Kind) Admit(ctx context.Context, name string, d Definition, previous *Definition) error {
	if previous != nil && filepath.Clean(previous.Directory) != filepath.Clean(d.Directory) {
		return supervise.Invalid("directory", "it is %q and cannot change; make another connector for the new one", previous.Directory)
	}
	if err := k.inDirectory(d, func(tree disk.Tree, dir string) error {
		if err := makeDir(tree, dir); err != nil {
			return connector.Unusable("directory", err)
		}
		return nil
	}); err != nil {
		return err
	}
	return sink.Admit(ctx, k.Env, name, d.Input, previous == nil)
}

// Declared subscribes, so that no event is missed while the directory cannot be used.
func (k Kind) Declared(ctx context.Context, name string, d Definition) error {
	return sink.Subscribe(ctx, k.Env, name, d.Input)
}

// Run archives until ctx ends, and then closes the files that it has time for.
func (k Kind) Run(ctx context.Context, job *connector.Job[Definition, Progress]) error {
	return k.inDirectory(job.Definition, func(tree disk.Tree, dir string) error { return k.run(ctx, job, tree, dir) })
}

func (k Kind) run(ctx context.Context, job *connector.Job[Definition, Progress], tree disk.Tree, dir string) error {
	d := job.Definition
	w := &writer{engine: k.Engine, owner: job.Owner, name: job.Name, definition: d, tree: tree, dir: dir}
	var totals connector.Totals
	var counts sink.Counts
	report := func(t connector.Totals, c sink.Counts) {
		if totals, counts = t, c; w.run != "" { // until then it has not seen its files
			job.Report(supervise.Streaming, totals, w.progress(counts))
		}
	}
	loop := sink.Loop{
		Env: k.Env, Name: job.Name, Input: d.Input, Destination: w, Warn: job.Warn,
		MinBytes: lingerBytes, Wait: min(d.maxAge()/4, time.Second), Report: report,
	}
	if d.DateBy == "time" {
		loop.MaxEvents = maxScatteredEvents
	}
	err := loop.Run(ctx)
	if ctx.Err() != nil {
		parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTimeout)
		defer cancel()
		if k.closeAll(parting, w) == nil && totals.Events > 0 { // or else the next run closes them
			report(totals, counts)
		}
	}
	return err
}

// closeAll starts again from what is stored, as a new run would, which closes every stage.
func (k Kind) closeAll(ctx context.Context, w *writer) error {
	memo, err := sink.Memo(ctx, k.Env, w.name)
	if err != nil {
		return err
	}
	w.run = ""
	return w.Settled(ctx, memo)
}

// Remove closes the last files, unless their stages are lost. The archive stays.
func (k Kind) Remove(ctx context.Context, name string, d Definition) error {
	owner, err := k.Engine.Own(ctx, broker.JobName("archive", name)) // it is lost together with the job's
	if err != nil {
		return err
	}
	defer owner.Release()
	w := &writer{engine: k.Engine, owner: owner, name: name, definition: d, isLast: true}
	if memo, err := sink.Memo(ctx, k.Env, name); err != nil {
		return err
	} else if err := k.inDirectory(d, func(tree disk.Tree, dir string) error {
		w.tree, w.dir = tree, dir
		if err := k.closeAll(ctx, w); unlessMissing(err) != nil {
			return err
		}
		return tree.Remove(w.stagePath(""))
	}); memo != nil && unlessMissing(err) != nil {
		return err
	}
	if err := sink.Remove(ctx, k.Env, name); err != nil {
		return err
	}
	_, err = k.Engine.Commit(ctx, broker.Commit{Owner: owner, State: []broker.State{{Key: registerKey(name)}}})
	return err
}
