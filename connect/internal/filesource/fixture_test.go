package filesource

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/connect/internal/allowed"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testengine"
)

const testMaxEventBytes = 2000

// rig is a source whose rounds the test makes, on real files and, locally, a simulated engine's disk.
type rig struct {
	t          *testing.T
	dir        string
	definition Definition
	disk       *simdisk.Disk
	engine     broker.Engine
	source     *source
	progress   Progress
}

func newRig(t *testing.T, seed uint64, d Definition, globs ...string) *rig {
	r := &rig{t: t, dir: t.TempDir(), definition: d}
	for _, glob := range globs {
		r.definition.Paths = append(r.definition.Paths, r.path(glob))
	}
	r.definition.Topic = "lines"
	expect.NoError(t, r.definition.Validate())
	if !testengine.Clustered() {
		r.disk = simdisk.New(seed)
	}
	r.openEngine()
	r.restart()
	t.Cleanup(func() { r.source.close(); _ = r.engine.Close() }) // its disk may be off
	r.drain()
	return r
}

func (r *rig) openEngine() {
	opts := local.Options{Dir: r.dir, JournalFileBytes: 64 << 10}
	if r.disk != nil {
		opts.FS = r.disk
	}
	r.engine = testengine.Open(r.t, opts)
}

func (r *rig) kind() Kind {
	topic := r.engine.TopicDefaults()
	topic.Partitions, topic.MaxEventBytes = 1, testMaxEventBytes
	return Kind{Env: connector.Env{Engine: r.engine, TopicDefaults: topic}, Dirs: allowed.Dirs{Flag: "--file-allow", Paths: []string{r.dir}}}
}

// start begins a run, which fences the last.
func (r *rig) start() *source {
	owner, err := r.engine.Own(r.t.Context(), broker.JobName("connector", "logs"))
	expect.NoError(r.t, err)
	s, err := r.kind().open(r.t.Context(), &connector.Job[Definition, Progress]{
		Name: "logs", Definition: r.definition, Owner: owner, Warn: func(error) {},
		Report: func(_ supervise.State, _ connector.Totals, p Progress) { r.progress = p },
	})
	expect.NoError(r.t, err)
	return s
}

func (r *rig) restart() {
	if r.source != nil {
		r.source.close()
	}
	r.source = r.start()
}

// cutPower loses it at the n-th change to the disk of the next rounds, or after them.
func (r *rig) cutPower(n int) {
	if r.disk != nil {
		r.disk.FailAt(n, simdisk.ErrOff)
		for err := error(nil); n >= 0 && (err == nil || errors.Is(err, errChanged)); n-- {
			_, err = r.source.round(r.t.Context())
		}
		r.disk = r.disk.Reboot()
		_ = r.engine.Close() // its disk is off
		r.openEngine()
	}
	r.restart()
}

func (r *rig) drain() {
	r.t.Helper()
	for range 1000 {
		if more, err := r.source.round(r.t.Context()); !errors.Is(err, errChanged) {
			if expect.NoError(r.t, err); !more {
				return
			}
		}
	}
	r.t.Fatal("the source does not come to rest")
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) append(name, text string) {
	f, err := os.OpenFile(r.path(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	expect.NoError(r.t, err)
	_, err = f.WriteString(text)
	expect.NoError(r.t, errors.Join(err, f.Close()))
}

func (r *rig) rename(from, to string) { expect.NoError(r.t, os.Rename(r.path(from), r.path(to))) }
func (r *rig) truncate(name string)   { expect.NoError(r.t, os.Truncate(r.path(name), 0)) }
func (r *rig) remove(name string)     { expect.NoError(r.t, os.Remove(r.path(name))) }

func (r *rig) contents(name string) string {
	data, err := os.ReadFile(r.path(name))
	expect.NoError(r.t, err)
	return string(data)
}

// renumber gives every file another inode, as another machine's mount may.
func (r *rig) renumber() {
	entries, err := os.ReadDir(r.dir)
	expect.NoError(r.t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		expect.NoError(r.t, err)
		r.append(".copy", r.contents(entry.Name()))
		expect.NoError(r.t, os.Chtimes(r.path(".copy"), info.ModTime(), info.ModTime()))
		old, err := os.Open(r.path(entry.Name())) // so that its number is not used again
		expect.NoError(r.t, err)
		r.t.Cleanup(func() { expect.NoError(r.t, old.Close()) })
		r.rename(".copy", entry.Name())
	}
}

func (r *rig) records(name string) (records []broker.Record) {
	topic, err := r.engine.Topic(r.t.Context(), name)
	expect.NoError(r.t, err)
	for fetch := (broker.Fetch{Partition: broker.Partition{Topic: topic.ID}, MaxRecords: 10_000, MaxBytes: 1 << 24}); ; {
		fetched, err := r.engine.Fetch(r.t.Context(), fetch)
		expect.NoError(r.t, err)
		if records, fetch.Offset = append(records, fetched.Records...), fetched.Next; fetched.Next >= fetched.Bounds.End {
			return records
		}
	}
}

// expect drains the source, and compares the values of all its events.
func (r *rig) expect(want ...string) {
	r.t.Helper()
	r.drain()
	var got []string
	for _, record := range r.records("lines") {
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		r.t.Fatalf("after %d lines, got %.400s, want %.400s", same, fmt.Sprintf("%q", got[same:]), fmt.Sprintf("%q", want[same:]))
	}
}

func (r *rig) expectProblem(name, text string) {
	r.t.Helper()
	if !slices.ContainsFunc(r.progress.Files, func(f FileProgress) bool { return f.Path == r.path(name) && strings.Contains(f.Problem, text) }) {
		r.t.Errorf("%s has no problem with %q in %+v", name, text, r.progress.Files)
	}
}
