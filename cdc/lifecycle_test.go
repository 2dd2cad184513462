package cdc

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/catalog"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testpg"
)

// whilePaused runs sql, in which SLOT stands for the slot, while nothing reads it.
func (f *fixture) whilePaused(sql ...string) {
	f.t.Helper()
	f.setPaused(true)
	for _, statement := range sql {
		f.exec(strings.ReplaceAll(statement, "SLOT", f.slot))
	}
	f.setPaused(false)
}

func (f *fixture) count(from string) int {
	return testpg.Value[int](f.t, f.dsn, "SELECT count(*) FROM "+from)
}

func (f *fixture) slotsAndPublications() int {
	return f.count("pg_replication_slots WHERE database = current_database()") + f.count("pg_publication")
}

func TestAUselessSlotFailsTheSourceUntilASnapshotIsAskedFor(t *testing.T) {
	t.Parallel()
	const insert, drop = "INSERT INTO items VALUES (1, 'missed')", "SELECT pg_drop_replication_slot('SLOT')"
	for flaw, sql := range map[string][]string{
		"has been dropped":        {insert, drop},
		"something else has read": {insert, "SELECT pg_replication_slot_advance('SLOT', pg_current_wal_lsn())"},
		"did not exist":           {"DROP PUBLICATION SLOT", insert},
	} {
		t.Run(flaw, func(t *testing.T) {
			f := newFixture(t, itemsSQL+"INSERT INTO items VALUES (0, 'a')")
			f.capture(ordered("items"))
			// A snapshot of a healthy slot is no consent to replace it later.
			f.must(f.service.Snapshot(t.Context(), "db", nil))
			f.catchUp()
			f.whilePaused(sql...)
			for range 2 {
				f.awaitState(supervise.Failed)
				if got := f.status().LastError; !strings.Contains(got, flaw) || !strings.Contains(got, "POST /v1/sources/db/snapshot") {
					t.Fatalf("the error is %q", got)
				}
				f.must(f.service.Restart(t.Context(), "db", nil))
			}
			f.must(f.service.Snapshot(t.Context(), "db", nil))
			f.awaitState(supervise.Streaming)
			f.exec("DELETE FROM items WHERE id = 0")
			f.catchUp()
			events := f.events("all")
			if tail := events[len(events)-4:]; tail[0].Op+tail[1].Op+tail[2].Op+tail[3].Op != "trrd" {
				t.Errorf("the topic ends in %+v", tail)
			}
			if missed := f.status().Progress.Missed; missed == nil || missed.FromLSN == "" || missed.ToLSN == "" {
				t.Errorf("the missed interval is %+v", missed)
			}
		})
	}
}

func TestAnInvalidatedSlotAndAnotherDatabaseAreReported(t *testing.T) {
	t.Parallel()
	server := testpg.Start(t, "max_slot_wal_keep_size=0")
	f := newFixtureOn(t, server, itemsSQL)
	f.capture(ordered("items"))
	const write, next = "INSERT INTO items VALUES (txid_current())", "SELECT pg_switch_wal()"
	f.whilePaused(write, next, write, next, write, next, "CHECKPOINT")
	if f.awaitState(supervise.Failed); !strings.Contains(f.status().LastError, "invalidated") {
		t.Fatal(f.status().LastError)
	}
	f.must(f.service.Snapshot(t.Context(), "db", nil))
	if f.catchUp(); len(f.events("all")) != 3 {
		t.Errorf("got %d events of 3", len(f.events("all")))
	}

	f.must(f.service.Amend(t.Context(), "db", func(d *Definition) { d.Postgres = server.DSN("postgres") }))
	if f.awaitState(supervise.Failed); !strings.Contains(f.status().LastError, "belongs to database") {
		t.Fatal(f.status().LastError)
	}
	if err := f.service.Delete(t.Context(), "db"); broker.CodeOf(err) != supervise.CodeUnusable {
		t.Fatalf("a delete that cannot reach the slot gave %v", err)
	}
	f.must(f.service.Amend(t.Context(), "db", func(d *Definition) { d.Paused = true }))
	f.must(f.service.Delete(t.Context(), "db"))
}

func TestASecondSnapshotSkipsNoChangeBeforeIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL+"CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1); INSERT INTO items VALUES (1, 'old')")
	f.simulateDisk()
	d := ordered("items", "other")
	d.Snapshot.Tables = []string{"other"}
	f.capture(d)
	f.must(f.service.Amend(t.Context(), "db", func(d *Definition) { d.Paused = true }))
	f.exec("INSERT INTO items VALUES (2, 'new')")
	if err := f.service.Snapshot(t.Context(), "db", []string{"nothing"}); broker.CodeOf(err) != supervise.CodeUnusable {
		t.Fatalf("a snapshot of an unknown table gave %v", err)
	}
	f.must(f.service.Snapshot(t.Context(), "db", []string{"items"}))
	f.capture(d)
	f.cutPower()
	f.expect("all",
		`read public.other:1 null {"id":1}`,
		`create public.items:2 null {"id":2,"v":"new"}`,
		`truncate public.items: null null`,
		`read public.items:1 null {"id":1,"v":"old"}`,
		`read public.items:2 null {"id":2,"v":"new"}`)
}

func TestATableRewrittenUnderASnapshotIsNotReadAsEmpty(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL+"INSERT INTO items VALUES (1, 'a')")
	conn, err := catalog.Connect(t.Context(), f.dsn)
	f.must(err)
	defer hangUp(conn)
	tx, err := conn.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	f.must(err)
	table, err := catalog.InspectOID(t.Context(), tx.Conn(), testpg.Value[uint32](t, f.dsn, "SELECT 'items'::regclass::oid"))
	f.must(err)
	f.exec("ALTER TABLE items ALTER id TYPE bigint")
	if _, err := lockTable(t.Context(), conn, table); err == nil || !strings.Contains(err.Error(), "rewritten") {
		t.Errorf("got %v", err)
	}
}

func TestADBAsSlotAndPublicationAreFollowedAndLeftAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL+`CREATE TABLE late (id int PRIMARY KEY, private text); INSERT INTO late VALUES (1, 'x'), (2, 'x');
		CREATE PUBLICATION "It's" FOR TABLE items; CREATE ROLE follower LOGIN REPLICATION; GRANT SELECT ON items, late TO follower`)
	f.exec(fmt.Sprintf("SELECT pg_create_logical_replication_slot('%s', 'pgoutput')", f.slot))
	f.exec("INSERT INTO items VALUES (1, 'a')")
	f.capture(Definition{Postgres: strings.Replace(f.dsn, "//postgres@", "//follower@", 1), Publication: "It's", Topic: "all"})
	f.exec(`ALTER PUBLICATION "It's" ADD TABLE late (id) WHERE (id > 1)`)
	f.await("the backfill", func() bool { return len(f.events("all")) == 5 })
	f.expect("all",
		`create public.items:1 null {"id":1,"v":"a"}`,
		`truncate public.items: null null`,
		`read public.items:1 null {"id":1,"v":"a"}`,
		`truncate public.late: null null`,
		`read public.late:2 null {"id":2}`)
	if f.must(f.service.Delete(t.Context(), "db")); f.slotsAndPublications() != 2 {
		t.Error("the slot or the publication is gone")
	}
}

func TestDryRunMakesNothingAndDeleteLeavesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL)
	sql, err := f.service.DryRun(t.Context(), "db", f.complete(ordered("items")))
	if topics, _ := f.engine.Topics(t.Context()); err != nil || len(sql) < 2 || f.slotsAndPublications()+len(topics) != 0 {
		t.Fatalf("got %q, %v and topics %v", sql, err, topics)
	}
	f.capture(ordered("items"))
	if _, err := f.service.Put(t.Context(), "twin", f.complete(ordered("items"))); broker.CodeOf(err) != supervise.CodeUnusable {
		t.Errorf("a second source on the slot gave %v", err)
	}
	if err := f.put(Definition{Tables: []string{"items"}, Slot: "other"}); broker.CodeOf(err) != broker.CodeInvalidConfig {
		t.Errorf("a change of slot gave %v", err)
	}
	if f.service.CheckTopic("all", broker.DefaultTopicConfig()) == nil {
		t.Error("the shared topic may grow")
	}
	f.must(f.service.Delete(t.Context(), "db"))
	if states, _ := f.engine.State(t.Context(), ""); f.slotsAndPublications()+len(states) != 0 {
		t.Errorf("something is left; the state is %v", states)
	}
}

func TestDefinitionsThatDoNotFitTheTablesAreRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, itemsSQL)
	f.createTopic("wide", 2, false)
	for want, d := range map[string]Definition{
		"no column":             {Columns: map[string]Columns{"items": {Mask: []string{"typo"}}}},
		"every event's key":     {Columns: map[string]Columns{"items": {Mask: []string{"id"}}}},
		"REPLICA IDENTITY FULL": {Columns: map[string]Columns{"items": {Key: []string{"v"}}}},
		"one partition":         {Topic: "wide"},
	} {
		d.Tables = []string{"items"}
		if err := f.put(d); broker.CodeOf(err) != supervise.CodeUnusable || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMistakesInADefinitionNameTheirField(t *testing.T) {
	for fields, path := range map[string]string{
		`"tables": ["a"], "postgres": ""`:                         "postgres",
		`"tables": []`:                                            "tables",
		`"tables": ["a"], "publication": "p"`:                     "publication",
		`"tables": ["a", "public.A"]`:                             "tables[1]",
		`"tables": ["\"a b\"", "a_b"]`:                            "tables",
		`"tables": ["a"], "snapshot": ["b"]`:                      "snapshot[0]",
		`"tables": ["a"], "slot": "Big"`:                          "slot",
		`"tables": ["a"], "topic": "a b"`:                         "topic",
		`"tables": ["a"], "columns": {"b": {}}`:                   "columns.b",
		`"tables": ["a"], "columns": {"a": {"mask": ["x", "x"]}}`: "columns.a",
	} {
		d := Definition{Postgres: "dbname=unused"}
		if err := json.Unmarshal([]byte("{"+fields+"}"), &d); err != nil {
			t.Fatal(err)
		}
		if field, _ := errors.AsType[*supervise.FieldError](d.Validate()); field == nil || field.Path != path {
			t.Errorf("%s: got %v, want a mistake in %s", fields, d.Validate(), path)
		}
	}
}
