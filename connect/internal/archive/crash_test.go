package archive

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/units"
)

var seeds = flag.Uint64("seeds", 8, "how many random histories to try")

func TestEveryEventIsInOneWholeFileThroughPowerCuts(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, tree := rand.New(rand.NewPCG(seed, 0)), simdisk.New(seed)
			r := newRig(t, Definition{
				Format: []string{formatParquet, formatNDJSON}[seed%2], DateBy: "time", MaxBytes: minFileBytes, MaxAge: units.Duration(minAge),
			})
			for range 15 {
				r.publishSome(1+random.IntN(60), 2)
				failure := []error{simdisk.ErrOff, simdisk.ErrOff, syscall.ENOSPC}[random.IntN(3)]
				tree.FailAt(random.IntN(70), failure)
				if err := r.runUntil(tree, r.isArchived); err != nil && !errors.Is(err, failure) {
					t.Fatal(err)
				}
				if random.IntN(4) == 0 {
					tree = tree.Restart()
				} else {
					tree = tree.Reboot()
				}
				r.survey(tree)
			}
			expect.NoError(t, r.runUntil(tree, r.isArchived))
			r.expectAll(tree)
			if ids, _, _ := r.survey(tree.Reboot()); len(ids) != len(r.ids) {
				t.Fatalf("%d events of %d outlast a last power cut", len(ids), len(r.ids))
			}
		})
	}
}

// pausing is a tree whose user stands still before its n-th call, while something else happens.
type pausing struct {
	disk.Tree
	n         int
	meanwhile func()
}

func (p *pausing) next() disk.Tree {
	if p.n--; p.n == -1 {
		p.meanwhile()
	}
	return p.Tree
}

func (p *pausing) Create(path string) (disk.File, error) { return p.next().Create(path) }
func (p *pausing) Open(path string) (disk.File, error)   { return p.next().Open(path) }
func (p *pausing) List(dir string) ([]disk.Entry, error) { return p.next().List(dir) }
func (p *pausing) Rename(from, to string) error          { return p.next().Rename(from, to) }
func (p *pausing) Remove(path string) error              { return p.next().Remove(path) }
func (p *pausing) SyncDir(dir string) error              { return p.next().SyncDir(dir) }

// stage is a run that acknowledges all events and dies with them staged.
func (r *rig) stage(tree disk.Tree) {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	w := &writer{engine: r.Engine, owner: r.own(), name: "a", definition: r.definition, tree: tree, dir: "out"}
	loop := sink.Loop{Env: r.Env, Name: "a", Input: r.definition.Input, Destination: w, Warn: func(error) {}}
	loop.Report = func(totals connector.Totals, _ sink.Counts) {
		if totals.Events == int64(len(r.ids)) {
			cancel()
		}
	}
	if err := loop.Run(ctx); ctx.Err() == nil {
		r.t.Fatal(err)
	}
}

func TestAnOwnerPausedAtAnyStepAddsAndRemovesNothing(t *testing.T) {
	t.Parallel()
	r, tree := newRig(t, Definition{Format: formatNDJSON, MaxAge: units.Duration(time.Hour)}), simdisk.New(0)
	for step, paused := 0, true; paused; step++ {
		r.publishSome(3, 1)
		r.stage(tree)
		paused = false
		former := &writer{engine: r.Engine, owner: r.own(), name: "a", definition: r.definition, dir: "out"}
		former.tree = &pausing{Tree: tree, n: step, meanwhile: func() {
			paused = true
			r.publishSome(2, 1)
			r.stage(tree)
		}}
		if err := r.closeAll(t.Context(), former); err != nil && !paused {
			t.Fatal(err)
		}
		if !paused && step < 10 {
			t.Fatalf("closing took only %d steps", step)
		}
		expect.NoError(t, r.closeAll(t.Context(), &writer{engine: r.Engine, owner: r.own(), name: "a", definition: r.definition, tree: tree, dir: "out"}))
		r.expectAll(tree)
	}
}

func TestABatchWhoseAcknowledgementIsRefusedIsNotArchived(t *testing.T) {
	t.Parallel()
	r, tree := newRig(t, Definition{DateBy: "time"}), simdisk.New(0)
	w := &writer{engine: r.Engine, owner: r.own(), name: "a", definition: r.definition, tree: tree, dir: "out"}
	var memo json.RawMessage
	write := func(acknowledged bool, ids ...string) {
		b := &sink.Batch{}
		for day, id := range ids {
			b.Events = append(b.Events, groups.Event{Topic: "orders", Record: broker.Record{Event: broker.Event{ID: id, Time: time.Unix(int64(day)*86400, 0)}}})
		}
		expect.NoError(t, w.Settled(t.Context(), memo))
		if expect.NoError(t, w.Write(t.Context(), b)); acknowledged {
			memo, r.ids = b.Memo, append(r.ids, ids...)
		}
	}
	write(true, "a")
	write(false, "refused, in the same folder", "refused, in another")
	write(true, "b")
	w.run = ""
	expect.NoError(t, w.Settled(t.Context(), memo))
	r.expectAll(tree)
}

func TestFilesCloseBySizeAndNumberAndWhenTheRunStops(t *testing.T) {
	t.Parallel()
	r, tree := newRig(t, Definition{Format: formatNDJSON, DateBy: "time", MaxBytes: minFileBytes, MaxAge: units.Duration(time.Hour)}), simdisk.New(0)
	r.publishSome(200, 1)
	expect.NoError(t, r.runUntil(tree, func(_ connector.Totals, p Progress) bool { return p.Files == 3 }))
	if files := r.expectAll(tree); files != 4 {
		t.Fatalf("200 KB are in %d files", files)
	}
	r.publishSome(maxOpenStages+5, maxOpenStages+5)
	expect.NoError(t, r.runUntil(tree, func(_ connector.Totals, p Progress) bool { return p.Files == 4+5 && p.Staged == maxOpenStages }))
	r.expectAll(tree)
}

func TestAnotherDirectoryIsNotTakenForTheArchive(t *testing.T) {
	t.Parallel()
	r, tree := newRig(t, Definition{}), simdisk.New(0)
	r.publishSome(3, 1)
	r.stage(tree)
	if err := r.runUntil(simdisk.New(1), r.isArchived); err == nil || !strings.Contains(err.Error(), "must mount the same directory") {
		t.Fatalf("got %v", err)
	}
	expect.NoError(t, r.runUntil(tree, r.isArchived))
	r.expectAll(tree)
}

func TestRemovalClosesTheStagesThatAreLeft(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := newRig(t, Definition{Directory: dir + "/out", DateBy: "time", MaxAge: units.Duration(time.Hour)})
	r.Dirs.Paths = []string{dir}
	r.publishSome(3, 3)
	expect.NoError(t, r.inDirectory(r.definition, func(tree disk.Tree, _ string) error { r.stage(tree); return nil }))
	stages, err := filepath.Glob(dir + "/out/.weir-*/*")
	if err != nil || len(stages) != 3 {
		t.Fatalf("the stages are %q: %v", stages, err)
	}
	expect.NoError(t, os.Remove(stages[1]))
	expect.NoError(t, r.Remove(t.Context(), "a", r.definition))
	if files, err := filepath.Glob(dir + "/out/topic=orders/*/*.parquet"); err != nil || len(files) != 2 {
		t.Fatalf("the files are %q: %v", files, err)
	}
}

func TestAStageThatClosedAfterABackupIsNotMissed(t *testing.T) {
	t.Parallel()
	r, tree := newRig(t, Definition{MaxAge: units.Duration(time.Hour)}), simdisk.New(0)
	r.publishSome(3, 1)
	r.stage(tree)
	backup, err := r.Engine.State(t.Context(), registerKey("a"))
	expect.NoError(t, err)
	for range 2 {
		_, err = r.Engine.Commit(t.Context(), broker.Commit{State: backup})
		expect.NoError(t, err)
		expect.NoError(t, r.closeAll(t.Context(), &writer{engine: r.Engine, owner: r.own(), name: "a", definition: r.definition, tree: tree, dir: "out"}))
		r.expectAll(tree)
	}
}

func FuzzStagedEventsParse(f *testing.F) {
	f.Add(appendEvent(nil, &groups.Event{Record: broker.Record{Event: broker.Event{ID: "a", Key: []byte{}, Headers: []broker.Header{{Name: "h"}}}}})[frameBytes:])
	f.Fuzz(func(t *testing.T, body []byte) {
		var first, second groups.Event
		if parseEvent(body, &first) != nil {
			return
		}
		if err := parseEvent(appendEvent(nil, &first)[frameBytes:], &second); err != nil || fmt.Sprintf("%#v", first) != fmt.Sprintf("%#v", second) {
			t.Fatalf("%+v became %+v: %v", first, second, err)
		}
	})
}
