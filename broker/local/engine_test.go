package local

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/enginetest"
	"github.com/eventweir/weir/internal/expect"
)

func TestConformanceOnTheRealDisk(t *testing.T) {
	enginetest.Run(t, func(t *testing.T) func() broker.Engine {
		dir := t.TempDir()
		return func() broker.Engine { return openSmall(t, Options{Dir: dir}) }
	})
}

// Each reopening follows a power cut, so a clean stop must leave nothing unsynced.
func TestConformanceOnTheSimulatedDisk(t *testing.T) {
	enginetest.Run(t, func(t *testing.T) func() broker.Engine {
		d := simdisk.New(1)
		return func() broker.Engine {
			d = d.Reboot()
			return openSmall(t, on(d))
		}
	})
}

func on(fs disk.FS) Options { return Options{Dir: "/var/weir", FS: fs} }

var must, wantCode = expect.NoError, expect.Code

// smallTuning makes rolls and evictions common, and leaves checkpoints,
// retention and compaction for the test to call, so that a seed replays the same calls.
func smallTuning() tuning {
	t := defaultTuning()
	t.journalFileBytes, t.maxOpenFiles, t.syncWorkers = 32<<10, 4, 1
	t.maintainEvery, t.maxCompactionKeys = time.Hour, 3
	t.eagerTargets = 2
	return t
}

func openSmall(t *testing.T, opts Options) *Engine {
	t.Helper()
	return openTuned(t, opts, smallTuning())
}

func openTuned(t *testing.T, opts Options, tuning tuning) *Engine {
	t.Helper()
	e, err := open(opts, tuning)
	must(t, err)
	t.Cleanup(func() { _ = e.Close() }) // its disk may be long dead
	return e
}

func createTopic(t *testing.T, e *Engine, change func(*broker.TopicConfig)) broker.Partition {
	t.Helper()
	config := broker.DefaultTopicConfig()
	config.Partitions = 1
	if change != nil {
		change(&config)
	}
	topic, err := e.CreateTopic(t.Context(), "t", config)
	if err != nil {
		t.Fatal(err)
	}
	return broker.Partition{Topic: topic.ID}
}

// numbered returns a commit of one event of about 300 bytes.
func numbered(p broker.Partition, n int) broker.Commit {
	event := broker.Event{ID: fmt.Sprint(n), Time: time.UnixMilli(1), Value: fmt.Appendf(nil, "%0300d", n)}
	return broker.Commit{Appends: []broker.Append{{Partition: p, Event: event}}}
}

func publishNumbered(t *testing.T, e *Engine, p broker.Partition, from, to int) {
	t.Helper()
	for n := from; n < to; n++ {
		if _, err := e.Commit(t.Context(), numbered(p, n)); err != nil {
			t.Fatal(err)
		}
	}
}

func readAll(e *Engine, query broker.Fetch) ([]broker.Record, broker.Bounds, error) {
	query.MaxRecords, query.MaxBytes = 50, 1<<20
	var records []broker.Record
	for {
		fetched, err := e.Fetch(context.Background(), query)
		records = append(records, fetched.Records...)
		if query.Offset = fetched.Next; err != nil || query.Offset >= fetched.Bounds.Limit(query.Isolation) {
			return records, fetched.Bounds, err
		}
	}
}

func wantNumbered(t *testing.T, e *Engine, p broker.Partition, from, to int) {
	t.Helper()
	records, _, err := readAll(e, broker.Fetch{Partition: p})
	if err != nil || len(records) != to-from {
		t.Fatalf("read %d events, %v; want %d", len(records), err, to-from)
	}
	for i, r := range records {
		if r.ID != fmt.Sprint(from+i) || r.Offset != int64(from+i) {
			t.Fatalf("offset %d holds event %s, want %d", r.Offset, r.ID, from+i)
		}
	}
}
