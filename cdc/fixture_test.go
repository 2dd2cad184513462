package cdc

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testengine"
	"github.com/eventweir/weir/internal/testpg"
)

func TestMain(m *testing.M) { os.Exit(testpg.Main(m)) }

// fixture is a database, and a Service on an engine of its own.
type fixture struct {
	t   *testing.T
	dsn string
	dir string
	// disk is nil until simulateDisk.
	disk    *simdisk.Disk
	engine  broker.Engine
	service *Service
	tuning  tuning
	// fuse is nil unless the power is about to fail.
	fuse atomic.Pointer[fuse]
	// slot is unique on the shared server. put gives it to a definition that names none.
	slot string
}

var slots atomic.Int64

// newFixture runs setup in a new database on the shared server.
func newFixture(t *testing.T, setup string) *fixture {
	t.Helper()
	return newFixtureOn(t, testpg.Shared(t), setup)
}

func newFixtureOn(t *testing.T, server *testpg.Server, setup string) *fixture {
	t.Helper()
	n := slots.Add(1)
	f := &fixture{t: t, dsn: server.NewDatabase(t), dir: t.TempDir(), slot: "test_" + strconv.FormatInt(n, 10), tuning: defaultTuning()}
	f.tuning.statusEvery, f.tuning.monitorEvery = 50*time.Millisecond, 250*time.Millisecond
	f.exec(setup)
	f.start()
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) start() {
	f.t.Helper()
	var err error
	opts := local.Options{Dir: f.dir, JournalFileBytes: 1 << 20}
	if f.disk != nil {
		opts = local.Options{Dir: "/data", FS: f.disk, JournalFileBytes: 1 << 20}
	}
	f.engine = testengine.Open(f.t, opts)
	f.service, err = open(context.Background(), Options{Engine: fusedEngine{f.engine, &f.fuse, f.disk}, Shared: testengine.Clustered(), Logger: slog.New(slog.NewTextHandler(f.t.Output(), nil))}, f.tuning)
	f.must(err)
}

func (f *fixture) stop() {
	f.service.Close()
	_ = f.engine.Close() // it fails after a power cut
}

// simulateDisk starts afresh on a disk whose power can be cut. Only tests that do
// so use one, since it is slow under the race detector.
func (f *fixture) simulateDisk() {
	f.t.Helper()
	f.stop()
	f.disk = simdisk.New(uint64(slots.Add(1)))
	f.start()
}

// cutPower loses whatever is not synced, and starts again.
func (f *fixture) cutPower() {
	f.t.Helper()
	f.disk = f.disk.Reboot()
	f.stop()
	f.start()
}

func (f *fixture) must(err error) { f.t.Helper(); expect.NoError(f.t, err) }

func (f *fixture) exec(sql string) {
	f.t.Helper()
	testpg.Exec(f.t, f.dsn, sql)
}

// complete fills in a definition's database and slot.
func (f *fixture) complete(d Definition) Definition {
	if d.Postgres == "" {
		d.Postgres = f.dsn
	}
	if d.Slot == "" {
		d.Slot = f.slot
	}
	return d
}

// put defines the source "db".
func (f *fixture) put(d Definition) error {
	_, err := f.service.Put(f.t.Context(), "db", f.complete(d))
	return err
}

// capture defines the source "db" and waits until it streams.
func (f *fixture) capture(d Definition) {
	f.t.Helper()
	f.must(f.put(d))
	f.awaitState(supervise.Streaming)
}

func (f *fixture) status() supervise.Status[Definition, Progress] {
	status, _ := f.service.Status("db")
	return status
}

func (f *fixture) await(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			status := f.status()
			f.t.Fatalf("waited in vain for %s; the source is %s at %+v, last error %q", what, status.State, status.Progress, status.LastError)
		}
	}
}

func (f *fixture) awaitState(state supervise.State) {
	f.t.Helper()
	f.await("state "+string(state), func() bool { return f.status().State == state })
}

// catchUp waits until everything committed so far is stored.
func (f *fixture) catchUp() {
	f.t.Helper()
	f.exec("SELECT txid_current()") // its commit flushes the WAL
	end := testpg.Value[int64](f.t, f.dsn, "SELECT (pg_current_wal_flush_lsn() - '0/0')::bigint")
	f.await("the source to catch up", func() bool {
		at, err := loadPosition(f.t.Context(), f.engine, "db")
		return err == nil && int64(at.LSN) >= end && f.status().State == supervise.Streaming
	})
}

// event is a record with its envelope decoded. A tombstone has no Op.
type event struct {
	broker.Record `json:"-"`
	Partition     int32 `json:"-"`

	Op            string
	Before, After json.RawMessage
	Unchanged     []string
	Moved         bool
	Source        struct {
		Schema, Table string
		LSN, Seq      uint64
	}
}

// events returns what a reader sees in a topic now, partition by partition.
func (f *fixture) events(name string) (events []event) {
	f.t.Helper()
	topic, err := f.engine.Topic(f.t.Context(), name)
	f.must(err)
	for i := range topic.Config.Partitions {
		fetch := broker.Fetch{Partition: broker.Partition{Topic: topic.ID, Index: i}, MaxRecords: 10_000, MaxBytes: 8 << 20}
		for more := true; more; {
			fetched, err := f.engine.Fetch(f.t.Context(), fetch)
			f.must(err)
			for _, record := range fetched.Records {
				e := event{Record: record, Partition: i}
				if record.Value != nil {
					f.must(json.Unmarshal(record.Value, &e))
				}
				events = append(events, e)
			}
			fetch.Offset, more = fetched.Next, fetched.Next < fetched.Bounds.Stable
		}
	}
	return events
}
