package archive

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testengine"
)

type rig struct {
	Kind
	t          *testing.T
	definition Definition
	topic      broker.Topic
	ids        []string
}

func newRig(t *testing.T, d Definition) *rig {
	opts := local.Options{Dir: t.TempDir(), JournalFileBytes: 256 << 10}
	if !testengine.Clustered() {
		opts.FS = simdisk.New(0)
	}
	d.Topics = []string{"orders"}
	r := &rig{t: t, definition: d}
	r.Engine = testengine.Open(t, opts)
	var err error
	r.Groups, err = groups.Open(t.Context(), r.Engine, groups.Options{})
	expect.NoError(t, err)
	t.Cleanup(func() { r.Groups.Close(); expect.NoError(t, r.Engine.Close()) })
	r.topic, err = r.Engine.CreateTopic(t.Context(), "orders", r.Engine.TopicDefaults())
	expect.NoError(t, err)
	expect.NoError(t, sink.Admit(t.Context(), r.Env, "a", d.Input, true))
	return r
}

func (r *rig) publish(events ...broker.Event) {
	var c broker.Commit
	for _, e := range events {
		c.Appends = append(c.Appends, broker.Append{Partition: broker.Partition{Topic: r.topic.ID, Index: int32(len(r.ids) % 2)}, Event: e})
		r.ids = append(r.ids, e.ID)
	}
	_, err := r.Engine.Commit(r.t.Context(), c)
	expect.NoError(r.t, err)
}

// publishSome adds events of 1 KB that are spread over some days.
func (r *rig) publishSome(count, days int) {
	var events []broker.Event
	for n := len(r.ids); len(events) < count; n++ {
		events = append(events, broker.Event{ID: fmt.Sprint("e", n), Time: time.Now().AddDate(0, 0, -n%days), Value: bytes.Repeat([]byte("x"), 1000)})
	}
	r.publish(events...)
}

func (r *rig) own() broker.Owner {
	owner, err := r.Engine.Own(r.t.Context(), broker.JobName("connector", "a"))
	expect.NoError(r.t, err)
	return owner
}

// runUntil runs the archive until it fails, or reports progress that is enough.
func (r *rig) runUntil(tree disk.Tree, enough func(connector.Totals, Progress) bool) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), 90*time.Second)
	defer cancel()
	err := r.run(ctx, &connector.Job[Definition, Progress]{
		Name: "a", Definition: r.definition, Owner: r.own(), Warn: func(error) {},
		Report: func(_ supervise.State, totals connector.Totals, p Progress) {
			if enough(totals, p) {
				cancel()
			}
		},
	}, tree, "out")
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	return err
}

func (r *rig) isStaged(totals connector.Totals, p Progress) bool {
	return totals.Events+p.DeadLetters == int64(len(r.ids))
}

func (r *rig) isArchived(totals connector.Totals, p Progress) bool {
	return r.isStaged(totals, p) && p.Staged == 0
}

// survey reads every file in view, which must be whole, and counts the others.
func (r *rig) survey(tree disk.FS) (ids []string, files, hidden int) {
	var walk func(dir string)
	walk = func(dir string) {
		entries, err := tree.List(dir)
		if !errors.Is(err, fs.ErrNotExist) {
			expect.NoError(r.t, err)
		}
		for _, entry := range entries {
			switch path := filepath.Join(dir, entry.Name); {
			case strings.Contains(entry.Name, "=") || strings.HasPrefix(entry.Name, ".weir-"):
				walk(path)
			case strings.Contains(path, "/."):
				hidden++
			default:
				data, err := disk.ReadFile(tree, path)
				expect.NoError(r.t, err)
				ids, files = append(ids, r.idsIn(path, data)...), files+1
			}
		}
	}
	walk("out")
	slices.Sort(ids)
	if unique := slices.Compact(slices.Clone(ids)); len(unique) < len(ids) {
		r.t.Fatalf("%d events are there twice", len(ids)-len(unique))
	}
	return ids, files, hidden
}

func (r *rig) idsIn(path string, data []byte) (ids []string) {
	type row struct {
		ID string `parquet:"id"`
	}
	var rows []row
	var err error
	if strings.HasSuffix(path, ".parquet") {
		rows, err = parquet.Read[row](bytes.NewReader(data), int64(len(data)))
	} else {
		err = json.Unmarshal(slices.Concat([]byte("["), bytes.ReplaceAll(bytes.TrimSuffix(data, []byte("\n")), []byte("\n"), []byte(",")), []byte("]")), &rows)
	}
	if err != nil || len(rows) == 0 {
		r.t.Fatalf("%s is not whole: %v", path, err)
	}
	for _, row := range rows {
		ids = append(ids, row.ID)
	}
	return ids
}

// expectAll returns how many files hold the events.
func (r *rig) expectAll(tree disk.FS) int {
	r.t.Helper()
	ids, files, hidden := r.survey(tree)
	if !slices.Equal(ids, slices.Sorted(slices.Values(r.ids))) || hidden > 0 {
		r.t.Fatalf("%d events of %d are archived, and %d files are hidden", len(ids), len(r.ids), hidden)
	}
	return files
}
