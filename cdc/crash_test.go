package cdc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testpg"
)

// cutPowerAfter runs start, and cuts the power at the commit that follows so
// many bytes of events of one type.
func (f *fixture) cutPowerAfter(bytes int, eventType string, start func()) {
	f.t.Helper()
	lit := &fuse{eventType: eventType}
	lit.bytes.Store(int64(bytes))
	f.fuse.Store(lit)
	start()
	f.await("the power to fail", f.disk.Off)
	f.cutPower()
}

// fuse is the bytes of events left until the power fails.
type fuse struct {
	eventType string
	bytes     atomic.Int64
}

// fusedEngine cuts the power during a commit, once its fuse has burnt down.
type fusedEngine struct {
	broker.Engine
	fuse *atomic.Pointer[fuse]
	disk *simdisk.Disk
}

func (e fusedEngine) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	placements, err := e.Engine.Commit(ctx, c)
	lit := e.fuse.Load()
	for i := 0; lit != nil && i < len(c.Appends); i++ {
		if event := &c.Appends[i].Event; event.Type == lit.eventType && lit.bytes.Add(-int64(event.Size())) <= 0 {
			e.fuse.Store(nil)
			e.disk.FailAt(rand.N(3), simdisk.ErrOff)
			break
		}
	}
	return placements, err
}

// counter is a row whose n rises by one with each update.
type counter struct{ ID, N int }

const counterRows = 6000

func countersSQL(table string) string {
	return fmt.Sprintf(`CREATE TABLE %[1]s (id int PRIMARY KEY, n int, pad text DEFAULT repeat('x', 500));
		INSERT INTO %[1]s SELECT generate_series(1, %d), 0;`, table, counterRows)
}

// write changes the tables from several connections until stop is called.
func (f *fixture) write(tables ...string) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var writers sync.WaitGroup
	for range 3 {
		writers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				conn, err := pgx.Connect(ctx, f.dsn)
				if err != nil {
					continue // Postgres is restarting
				}
				for ; ctx.Err() == nil && !conn.IsClosed(); time.Sleep(2 * time.Millisecond) {
					_, _ = conn.Exec(context.Background(), randomTransaction(tables)) // some break the key, and roll back
				}
				hangUp(conn)
			}
		})
	}
	stop = func() { cancel(); writers.Wait() }
	f.t.Cleanup(stop)
	return stop
}

func randomTransaction(tables []string) string {
	statements := []string{
		"UPDATE %[1]s SET n = n + 1 WHERE id = %[2]d;",
		"UPDATE %[1]s SET n = n + 1 WHERE id = %[2]d;",
		"INSERT INTO %[1]s VALUES (%[2]d, 0) ON CONFLICT DO NOTHING;",
		"DELETE FROM %[1]s WHERE id = %[2]d;",
		"UPDATE %[1]s SET id = id + 1 WHERE id = %[2]d;",
	}
	var sql strings.Builder
	for range 1 + rand.N(3) {
		fmt.Fprintf(&sql, statements[rand.N(len(statements))], tables[rand.N(len(tables))], counterRows-100+rand.N(200))
	}
	return sql.String()
}

// checkReplay rebuilds a table from its topic. From the last truncate on, each
// event must fit the row as it stands, which none lost or repeated would allow.
func (f *fixture) checkReplay(topic, table string) {
	f.t.Helper()
	events := f.events(topic)
	f.checkOrderAndIDs(events)
	since := map[int32]int64{}
	events = slices.DeleteFunc(events, func(e event) bool { return e.Source.Table != table })
	for _, e := range events {
		if e.Op == "t" {
			since[e.Partition] = e.Offset + 1
		}
	}
	rows := map[int]int{}
	for _, e := range events {
		if e.Offset < since[e.Partition] {
			continue
		}
		var row counter
		f.must(errors.Join(json.Unmarshal(e.Before, &row), json.Unmarshal(e.After, &row)))
		n, exists := rows[row.ID]
		if exists != (e.Op == "u" || e.Op == "d") || e.Op == "u" && row.N != n+1 {
			f.t.Fatalf("%s of %+v meets n = %d, exists = %t", e.Type, row, n, exists)
		}
		if rows[row.ID] = row.N; e.Op == "d" {
			delete(rows, row.ID)
		}
	}
	if want := testpg.Value[map[int]int](f.t, f.dsn, "SELECT json_object_agg(id, n) FROM "+table); !maps.Equal(rows, want) {
		f.t.Fatalf("the replay of %s has %d rows and differs from the table, which has %d", table, len(rows), len(want))
	}
}

func (f *fixture) awaitMoreEvents() {
	f.t.Helper()
	f.awaitState(supervise.Streaming)
	target := f.status().Progress.Events + 100
	f.await("more events", func() bool { return f.status().Progress.Events >= target })
}

func TestReplayRebuildsTheTablesWhateverStops(t *testing.T) {
	t.Parallel()
	server := testpg.Start(t)
	f := newFixtureOn(t, server, countersSQL("a")+countersSQL("b"))
	f.simulateDisk()
	stop := f.write("a", "b")
	f.cutPowerAfter(loadBytes/2, "read", func() { f.must(f.put(Definition{Tables: []string{"a", "b"}})) })
	for range 4 {
		f.awaitMoreEvents()
		f.cutPowerAfter(8_000, "update", func() {})
	}
	f.awaitMoreEvents()
	server.Restart()
	f.awaitMoreEvents()
	server.Stop(testpg.Immediate)
	server.Restart()
	f.awaitMoreEvents()
	stop()
	f.catchUp()
	f.checkReplay("db.public.a", "a")
	f.checkReplay("db.public.b", "b")
	if !slices.ContainsFunc(f.events("db.public.a"), func(e event) bool { return e.Op == "t" }) {
		t.Error("the snapshot was not interrupted, or began again with no truncate")
	}
}

func TestATableAddedLaterIsBackfilledWhileTheOthersMissNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, countersSQL("a")+countersSQL("b"))
	f.simulateDisk()
	stop := f.write("a", "b")
	f.capture(ordered("a"))
	f.awaitMoreEvents()
	f.cutPowerAfter(loadBytes/2, "read", func() { f.must(f.put(ordered("a", "b"))) })
	f.awaitMoreEvents()
	stop()
	f.catchUp()
	f.checkReplay("all", "a")
	f.checkReplay("all", "b")
	if slices.ContainsFunc(f.events("all"), func(e event) bool { return e.Op == "t" && e.Source.Table == "a" }) {
		t.Error("the first table was read again")
	}
}
