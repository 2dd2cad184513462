package cdc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testpg"
)

// These tests change the database behind a source's back.

func (f *fixture) awaitError(words string) {
	f.t.Helper()
	f.await("the error "+words, func() bool { return strings.Contains(f.status().LastError, words) })
}

func (f *fixture) setPaused(paused bool) {
	f.t.Helper()
	f.must(f.service.Amend(f.t.Context(), "db", func(d *Definition) { d.Paused = paused }))
	f.await("the slot to be idle", func() bool {
		return !paused || f.count("pg_replication_slots WHERE active AND database = current_database()") == 0
	})
}

func (f *fixture) expectRetainedWALToGrow() {
	f.t.Helper()
	f.exec("CREATE TABLE noise AS SELECT repeat('x', 100) FROM generate_series(1, 2000)")
	retained := testpg.Value[int64](f.t, f.dsn, "SELECT (pg_current_wal_lsn() - restart_lsn)::bigint FROM pg_replication_slots WHERE slot_name = '"+f.slot+"'")
	f.await("the retained WAL to show", func() bool { return f.status().Progress.RetainedWALBytes >= retained })
}

func TestAHiddenColumnThatIsGoneStaysHiddenInTheBacklog(t *testing.T) {
	t.Parallel()
	for name, removal := range map[string]string{
		"column dropped":    "ALTER TABLE items DROP v",
		"table unpublished": "ALTER PUBLICATION p DROP TABLE items",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, itemsSQL+"CREATE PUBLICATION p FOR TABLE items")
			f.capture(Definition{Publication: "p", Topic: "all", Columns: map[string]Columns{"items": {Exclude: []string{"v"}}}})
			f.whilePaused("INSERT INTO items VALUES (1, 'secret')", removal)
			f.awaitState(supervise.Retrying)
			f.capture(Definition{Publication: "p", Topic: "all"})
			f.expect("all", `create public.items:1 null {"id":1,"v":"***"}`)
		})
	}
}

func TestAColumnThatIsStillThereCanBeUncovered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL)
	f.capture(Definition{Tables: []string{"items"}, Topic: "all", Columns: map[string]Columns{"items": {Mask: []string{"v"}}}})
	f.capture(ordered("items"))
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.expect("all", `create public.items:1 null {"id":1,"v":"a"}`)
}

func TestATableThatWasUnpublishedForAWhileIsReadAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL+"INSERT INTO items VALUES (1, 'a')")
	f.capture(ordered("items"))
	f.whilePaused("ALTER PUBLICATION SLOT DROP TABLE items", "UPDATE items SET v = 'unseen'", "ALTER PUBLICATION SLOT ADD TABLE items")
	f.expect("all",
		`read public.items:1 null {"id":1,"v":"a"}`,
		`truncate public.items: null null`,
		`read public.items:1 null {"id":1,"v":"unseen"}`)
}

func TestTablesAreBackfilledHoweverTheyJoinAPublication(t *testing.T) {
	t.Parallel()
	for addition, setup := range map[string]string{
		"TABLES IN SCHEMA s": "CREATE TABLE s.late (id int PRIMARY KEY)",
		"TABLE s.root":       "CREATE TABLE s.root (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE s.late PARTITION OF s.root DEFAULT",
	} {
		t.Run(addition, func(t *testing.T) {
			f := newFixture(t, "CREATE PUBLICATION p; CREATE SCHEMA s;"+setup+"; INSERT INTO s.late VALUES (1)")
			f.capture(Definition{Publication: "p", Topic: "all"})
			f.exec("ALTER PUBLICATION p ADD " + addition)
			f.await("the backfill", func() bool { return f.status().Progress.Events > 0 })
			f.catchUp()
			f.whilePaused() // and only once
			f.expect("all", `read s.late:1 null {"id":1}`)
		})
	}
}

func TestARenamedTableIsReadAgainUnderItsNewName(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL+"INSERT INTO items VALUES (1, 'a')")
	f.capture(ordered("items"))
	f.exec("ALTER TABLE items RENAME TO goods")
	f.awaitError("public.items does not exist")
	f.expectRetainedWALToGrow()
	f.capture(ordered("goods"))
	f.expect("all",
		`read public.items:1 null {"id":1,"v":"a"}`,
		`truncate public.goods: null null`,
		`read public.goods:1 null {"id":1,"v":"a"}`)
}

func TestATableThatTurnsUnfitDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL+keyedTable)
	f.capture(ordered("items", "t"))
	f.whilePaused("ALTER TABLE t DROP CONSTRAINT t_pkey", "INSERT INTO items VALUES (1, 'a')")
	f.expect("all", `create public.items:1 null {"id":1,"v":"a"}`)
}

func TestChangesFlowWhileABackfillCannotStart(t *testing.T) {
	t.Parallel()
	f := newFixtureOn(t, testpg.Start(t, "max_replication_slots=2"), itemsSQL+keyedTable+"INSERT INTO t VALUES (1, 1); CREATE PUBLICATION p FOR TABLE items")
	role, dsn := f.newRole("REPLICATION")
	f.exec("GRANT SELECT ON items TO " + role)
	f.capture(Definition{Postgres: dsn, Publication: "p"})
	f.exec("SELECT pg_create_physical_replication_slot('last')")
	f.exec("ALTER PUBLICATION p ADD TABLE t")
	f.awaitError("raise max_replication_slots")
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.await("the change", func() bool { return len(f.events("db.public.items")) == 1 })

	f.exec("SELECT pg_drop_replication_slot('last')")
	f.must(f.service.Restart(t.Context(), "db", nil))
	f.awaitError("grant it SELECT")
	f.exec("GRANT SELECT ON t TO " + role)
	f.expect("db.public.t", `read 1 null {"id":1,"v":1}`)
}

func TestASlotThatMovesWhileASnapshotLeavesItIdleIsReported(t *testing.T) {
	t.Parallel()
	f := newFixtureOn(t, testpg.Start(t), itemsSQL) // an open transaction holds up every new slot on its server
	f.capture(ordered("items"))
	writer, err := pgx.Connect(t.Context(), f.dsn)
	f.must(err)
	defer hangUp(writer)
	_, err = writer.Exec(t.Context(), "BEGIN; SELECT txid_current()")
	f.must(err)
	f.must(f.service.Snapshot(t.Context(), "db", nil))
	f.await("the snapshot to wait for the writer", func() bool {
		return f.count("pg_replication_slots WHERE temporary") == 1 && f.count("pg_replication_slots WHERE active") == 1
	})
	f.exec("INSERT INTO items VALUES (1, 'taken by another reader')")
	f.expectRetainedWALToGrow()
	f.exec(fmt.Sprintf("SELECT pg_replication_slot_advance('%s', pg_current_wal_lsn())", f.slot))
	hangUp(writer)
	f.awaitState(supervise.Failed)
	f.awaitError("something else has read")
}

func TestASnapshotRequestIsNoConsentToALaterLoss(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL)
	f.capture(ordered("items"))
	f.setPaused(true)
	f.must(f.service.Snapshot(t.Context(), "db", nil))
	f.whilePaused("SELECT pg_drop_replication_slot('SLOT')")
	f.awaitState(supervise.Failed)
}
