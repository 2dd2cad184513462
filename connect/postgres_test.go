package connect_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/testengine"
	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

func newDatabase(t *testing.T, schema string) string {
	dsn := testpg.Shared(t).NewDatabase(t)
	testpg.Exec(t, dsn, schema)
	return dsn
}

// capture streams tables to topics named "db.SCHEMA.TABLE", unless fields says otherwise.
func (w *weir) capture(dsn, fields string) {
	w.t.Helper()
	_, err := w.Sources().Set(w.t.Context(), "db", fmt.Appendf(nil, `{"postgres": %q, "slot": "slot_%d", %s}`, dsn, rand.Uint32(), fields))
	check(w.t, err)
	eventually(w.t, func() error {
		s, _ := w.Sources().Get(w.t.Context(), "db")
		return differs("the source's state "+s.LastError, s.State, "streaming")
	})
}

func rowsOf(t *testing.T, dsn, table string) string {
	return testpg.Value[string](t, dsn, "SELECT coalesce(string_agg(r::text, ' ' ORDER BY r::text), '') FROM "+table+" r")
}

func (w *weir) awaitRows(name, dsn, table, want string) {
	w.t.Helper()
	eventually(w.t, func() error {
		c, _ := w.Connectors().Get(w.t.Context(), name)
		return differs(fmt.Sprintf("%s, with lag %d after %q", table, c.Lag, c.LastError), rowsOf(w.t, dsn, table), want)
	})
}

const accounts = `
	CREATE TABLE accounts (id int PRIMARY KEY, code int UNIQUE, balance numeric NOT NULL, history text NOT NULL);
	ALTER TABLE accounts ALTER history SET STORAGE EXTERNAL;`

// churn changes accounts in every way until stop is called. Unique codes pass from row
// to row, and keys change beside an unchanged large value, so order across partitions matters.
func churn(t *testing.T, dsn string) (stop func()) {
	conn := must(pgx.Connect(t.Context(), dsn))
	var stopped atomic.Bool
	var writing sync.WaitGroup
	writing.Go(func() {
		for n := 0; !stopped.Load(); n++ {
			sql := fmt.Sprintf(`
				INSERT INTO accounts SELECT i, NULL, random(), repeat(md5(random()::text), 80) FROM generate_series(%[1]d, %[1]d + 5) i ON CONFLICT DO NOTHING;
				UPDATE accounts SET balance = balance + 0.01 WHERE id %% 20 = %[2]d %% 20;
				UPDATE accounts SET code = NULL WHERE code = %[1]d %% 7;
				UPDATE accounts SET code = %[1]d %% 7 WHERE id = %[2]d;
				DELETE FROM accounts WHERE id = %[3]d;
				UPDATE accounts SET id = %[3]d WHERE id = %[1]d`, rand.N(200), rand.N(200), rand.N(200))
			if n%100 == 10 {
				sql = "TRUNCATE accounts;" + sql
			}
			if _, err := conn.Exec(t.Context(), sql); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(40 * time.Millisecond)
		}
	})
	return sync.OnceFunc(func() { stopped.Store(true); writing.Wait(); conn.Close(t.Context()) })
}

// replicate checks that a second Postgres ends identical, and has each event once, whatever disturb does.
func replicate(t *testing.T, w *weir, disturb func(second *testpg.Server, awaitProgress func())) {
	second := testpg.Start(t)
	from, to := newDatabase(t, accounts+"INSERT INTO accounts SELECT i, NULL, i, 'old' FROM generate_series(1, 300) i"), second.NewDatabase(t)
	testpg.Exec(t, to, accounts+"CREATE TABLE journal (p int, o bigint)")
	const topic = "db.public.accounts"
	w.create(topic, 4)
	w.capture(from, `"tables": ["accounts"]`)
	check(t, w.setSink("copy", "postgres", to, `"topics": ["db.public.accounts"], "table": "accounts"`))
	check(t, w.setSink("journal", "postgres", to,
		`"topics": ["db.public.accounts"], "table": "journal", "mode": "append", "columns": {"p": "partition", "o": "offset"}`))
	stop := churn(t, from)
	defer stop()
	var carried int64
	disturb(second, func() {
		eventually(t, func() error {
			c, err := w.Connectors().Get(t.Context(), "copy")
			if c.Events <= carried+100 {
				return fmt.Errorf("no progress: %+v, %w", c, err)
			}
			carried = c.Events
			return nil
		})
	})
	stop()
	testpg.Exec(t, from, "INSERT INTO accounts VALUES (-1, -1, 0, 'last')")
	const digest = "(SELECT id, code, balance, md5(history) FROM accounts)"
	w.awaitRows("copy", to, digest, rowsOf(t, from, digest))
	total := int64(len(slices.Concat(must(w.read(topic))...)))
	w.awaitSink("copy", total, 0)
	w.awaitSink("journal", total, 0)
	check(t, differs("appended, and distinct", rowsOf(t, to, "(SELECT count(*) a, count(DISTINCT (p, o)) b FROM journal)"), fmt.Sprintf("(%d,%[1]d)", total)))
	t.Logf("%d events", total)
}

func TestSecondPostgresEndsIdenticalUnderRandomKills(t *testing.T) {
	t.Parallel()
	w := startWeir(t)
	replicate(t, w, func(second *testpg.Server, awaitProgress func()) {
		for range *kills {
			awaitProgress()
			time.Sleep(rand.N(100 * time.Millisecond))
			w.server.Restart()
		}
		awaitProgress()
		second.Stop(testpg.Immediate)
		eventually(t, func() error { return differs("state", must(w.Connectors().Get(t.Context(), "copy")).State, "retrying") })
		second.Restart()
		awaitProgress()
	})
}

func TestSecondPostgresEndsIdenticalAsGatewaysPauseAndDie(t *testing.T) {
	t.Parallel()
	w, gateways := startGateways(t)
	replicate(t, w, func(_ *testpg.Server, awaitProgress func()) {
		awaitProgress()
		owner := slices.IndexFunc(gateways, func(g *testweir.Server) bool { return metric(g, "weir_connector_events_total", "copy") > 0 })
		other := gateways[1-owner]
		resume := gateways[owner].Pause()
		eventually(t, func() error {
			return differs("taken over", metric(other, "weir_connector_events_total", "copy") > 0, true)
		})
		resume()
		awaitProgress()
		other.Kill()
		awaitProgress()
	})
}

func TestBacklogIsAppliedInCommitOrder(t *testing.T) {
	t.Parallel()
	from, to, w := newDatabase(t, accounts), newDatabase(t, accounts), startWeir(t)
	const topic, digest = "db.public.accounts", "(SELECT id, code, balance, md5(history) FROM accounts)"
	w.create(topic, 3)
	w.capture(from, `"tables": ["accounts"]`)
	const fill = "INSERT INTO accounts SELECT i, i, 0, repeat(md5(i::text), 3000) FROM generate_series(1, 120) i;" // more bytes than a batch holds
	testpg.Exec(t, from, fill+"TRUNCATE accounts;"+fill+"UPDATE accounts SET id = -id")
	w.create(topic, 8)
	testpg.Exec(t, from, "UPDATE accounts SET balance = 1; UPDATE accounts SET id = id - 1000 WHERE code < 60; DELETE FROM accounts WHERE code % 9 = 0")
	testpg.Exec(t, from, "INSERT INTO accounts VALUES (0, 9, 0, 'last')")
	check(t, w.setSink("s", "postgres", to, `"topics": ["db.public.accounts"], "table": "accounts"`))
	w.awaitRows("s", to, digest, rowsOf(t, from, digest))
	check(t, differs("the last error", must(w.Connectors().Get(t.Context(), "s")).LastError, ""))
	if batches := testpg.Value[int](t, to, "SELECT turn FROM weir_sinks"); batches > 40 {
		t.Errorf("it took %d batches, so the partitions were not read evenly", batches)
	}
}

func TestKeyChangeThatSpansBatchesKeepsUnchangedValues(t *testing.T) {
	t.Parallel()
	to, w := newDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, big text NOT NULL)"), startWeir(t)
	w.create("t", 1)
	const batch = 10_000
	w.send(slices.Repeat([]string{`1 {"op":"u","after":{"id":1,"big":"kept"}}`}, batch-1)...)
	check(t, w.publish("t", []client.Event{
		{Type: "delete", Value: []byte(`{"op":"d","before":{"id":1},"source":{"txId":1,"lsn":8,"seq":0}}`)},
		{Headers: []client.Header{{Name: "weir_delete", Value: []byte(`{"op":"d","before":{"id":1},"source":{"txId":1,"lsn":8,"seq":0}}`)}}},
		{Type: "create", Value: []byte(`{"op":"c","after":{"id":2},"unchanged":["big"],"moved":true,"source":{"txId":1,"lsn":8,"seq":1}}`)},
	}, nil))
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t"`))
	w.awaitSink("s", batch+2, 0)
	check(t, differs("rows", rowsOf(t, to, "t"), "(2,kept)"))
	check(t, differs("the claim and the batches", testpg.Value[int](t, to, "SELECT turn FROM weir_sinks"), 3))
}

func TestEveryTypeSurvivesTheRoundTrip(t *testing.T) {
	t.Parallel()
	const table = `"Odd ""Schema"."a b"`
	const schema = `CREATE SCHEMA "Odd ""Schema"; CREATE TYPE mood AS ENUM ('so so', 'NULL'); CREATE TYPE pair AS (a int, b text);
		CREATE DOMAIN short AS varchar(3); CREATE DOMAIN blob AS bytea; CREATE DOMAIN ints AS int[];
		CREATE TABLE other (id int PRIMARY KEY);
		CREATE TABLE ` + table + ` (id int GENERATED ALWAYS AS IDENTITY, "Select ""k" bytea DEFAULT '\x00ff', serial bigint GENERATED ALWAYS AS IDENTITY,
			twice int GENERATED ALWAYS AS (id * 2) STORED, n numeric, f float8, r real, m money, ok bool, t text, c char(4), bits bit(3), b blob,
			j json, jb jsonb, at timestamptz, ts timestamp, d date, span interval, e mood, s short, p pair, u uuid, rng tstzrange, v tsvector,
			texts text[], grid int[], blobs bytea[], docs jsonb[], moods mood[], boxes box[], nested ints[], ats timestamptz[], PRIMARY KEY ("Select ""k", id));`
	const fill = `INSERT INTO ` + table + ` (n, f, r, m, ok, t, c, bits, b, j, jb, at, ts, d, span, e, s, p, u, rng, v, texts, grid, blobs, docs, moods, boxes, nested, ats) VALUES
		(12345678901234567890.1234567890100, 0.1 + 0.2::float8, 1e-45, '-92233720368547758.08', true, E'q" \\ \\N \t\r\n\\.\n é😀', 'ab', B'101', '\x00fbff5c',
			'{"a":1,"a":"\u0000","n":1e999}', 'null', '2025-01-01 02:00:00.123456+05:30', 'infinity', '0044-03-15 BC', '-1 mon 2 days -03:00:00.5', 'so so', 'abc',
			(1, 'x,"y'), gen_random_uuid(), '[2020-01-01,infinity)', 'a:1 b', ARRAY['x,y', NULL, 'NULL', '', 'q"\', '{b}'], '{{1,NULL},{3,4}}', ARRAY['\x00'::bytea, '', NULL],
			ARRAY['[1, 2]'::jsonb, 'null', NULL, '"s"'], '{"so so","NULL"}', '{(1,1),(0,0);(3,3),(2,2)}', ARRAY['{1,2}'::ints, '{3}'::ints], '{-infinity,2020-01-01}'),
		('NaN', '-Infinity', '-0', 0, false, '', '', NULL, '', 'null', '"null"', '12025-01-01Z', '2025-03-30 02:30', '-infinity', '0', 'NULL', '',
			(NULL, ''), NULL, 'empty', '', '{}', '[0:1]={5,6}', '{}', '{{1},{2}}', NULL, NULL, '{}', NULL);
		INSERT INTO ` + table + ` DEFAULT VALUES;`
	from, to, w := newDatabase(t, schema+fill), newDatabase(t, schema), startWeir(t)
	testpg.Exec(t, to, `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET array_nulls = off', current_database()); END $$`)
	quoted := must(json.Marshal(table))
	w.capture(from, fmt.Sprintf(`"tables": [%s, "other"], "topic": "all"`, quoted))
	check(t, w.setSink("s", "postgres", to, fmt.Sprintf(`"topics": ["all"], "table": %s`, quoted)))
	w.awaitRows("s", to, table, rowsOf(t, from, table)) // the snapshot is copied in
	for _, sql := range []string{
		fill + "INSERT INTO other VALUES (1); TRUNCATE other",
		"UPDATE " + table + " SET ok = NOT ok",
		"UPDATE " + table + " SET id = DEFAULT WHERE id < 3; DELETE FROM " + table + " WHERE id = 3",
	} {
		testpg.Exec(t, from, sql)
		w.awaitRows("s", to, table, rowsOf(t, from, table))
	}
	check(t, differs("the last error", must(w.Connectors().Get(t.Context(), "s")).LastError, ""))
}

func TestRefusedRecordIsDeadLetteredAndStopsNothing(t *testing.T) {
	t.Parallel()
	to, w := newDatabase(t, `CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);
		CREATE TABLE t (id int PRIMARY KEY, name varchar(3), parent int REFERENCES parents DEFERRABLE INITIALLY DEFERRED, own text DEFAULT 'own')`), startWeir(t)
	w.create("t", 1)
	w.send(
		`1 {"op": "c", "after": {"id": 1, "name": "a", "extra": 1}}`,
		`2 {"op": "c", "after": {"id": 2, "name": "too long"}}`,
		`3 not JSON`,
		`4 {"op": "c", "after": {"name": "b"}}`,
		`5 {"op": "c", "after": {"id": 5, "parent": 2}}`,
		`6 {"op": "u", "after": {"id": 6}, "unchanged": ["name"]}`,
		`7 {"op": "c", "after": {"id": 7, "name": "\u0000"}}`,
		`8 {"op": "c", "after": {"id": 8}}`, `8`,
		`9 {"op": "u", "after": {"id": 9, "name": "';-"}}`)
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t"`))
	c := w.awaitSink("s", 4, 6)
	check(t, differs("rows", rowsOf(t, to, "t"), `(1,a,,own) (9,';-,,own)`))
	check(t, differs("ignored", c.Postgres.IgnoredFields, []string{"extra"}))
	w.expectDead("too long", "not a change event", `key column "id"`, "foreign key", "unchanged values", "22021")
	if shown := w.run(nil, "connectors", "describe", "s"); !strings.Contains(shown, "Dead letters") || !strings.Contains(shown, "extra") {
		t.Errorf("the command shows\n%s", shown)
	}

	testpg.Exec(t, to, "ALTER TABLE t ALTER name TYPE text; INSERT INTO parents VALUES (2)")
	must(w.RedriveGroup(t.Context(), "connector.s", 0))
	w.awaitSink("s", 6, 10)
	check(t, differs("rows", rowsOf(t, to, "t"), `(1,a,,own) (2,"too long",,own) (5,,2,own) (9,';-,,own)`))
}

func TestRowThatAPolicyOrATypeRefusesIsDeadLettered(t *testing.T) {
	t.Parallel()
	role := fmt.Sprint("role_", rand.Uint32())
	to, w := newDatabase(t, fmt.Sprintf(`CREATE ROLE %s LOGIN; GRANT CREATE ON SCHEMA public TO %[1]s; CREATE TABLE audit (id int);
		CREATE TABLE t (id int PRIMARY KEY); GRANT ALL ON t TO %[1]s; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
		CREATE FUNCTION judge() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF NEW.id = 3 THEN PERFORM pg_describe_object(1, 1, 0); END IF; -- which is an internal error
			IF NEW.id = 4 THEN RAISE 'not four' USING ERRCODE = 'U0004'; END IF;
			IF NEW.id = 6 THEN INSERT INTO audit VALUES (6); END IF;
			RETURN NEW; END $$;
		CREATE TRIGGER judge BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION judge();
		CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_describe_object(2, 1, 0); END'`, role)), startWeir(t)
	set := func() error {
		return w.setSink("s", "postgres", to+"&user="+role, `"topics": ["t"], "table": "t", "mode": "append"`)
	}
	if err := set(); err == nil || !strings.Contains(err.Error(), "CREATE POLICY") {
		t.Fatalf("a table with no policy gave %v", err)
	}
	testpg.Exec(t, to, "CREATE POLICY p ON t TO "+role+" USING (id <> 2)")
	w.create("t", 1)
	w.send(`k {"id": 1}`, `k {"id": 2}`, `k {"id": 3}`, `k {"id": 4}`, `k {"id": 5}`)
	check(t, set())
	w.awaitSink("s", 2, 3)
	w.expectDead("row-level security", "XX000", "not four")

	// The same codes are retried when the row is not at fault.
	awaitRetry := func(code string) {
		eventually(t, func() error {
			c := must(w.Connectors().Get(t.Context(), "s"))
			return differs(c.LastError, c.State == "retrying" && strings.Contains(c.LastError, code), true)
		})
	}
	w.send(`k {"id": 6}`)
	awaitRetry("42501")
	testpg.Exec(t, to, "CREATE TRIGGER fail BEFORE INSERT ON t EXECUTE FUNCTION fail(); GRANT ALL ON audit TO "+role)
	must(w.Connectors().Retry(t.Context(), "s"))
	awaitRetry("XX000")
	testpg.Exec(t, to, "DROP TRIGGER fail ON t")
	must(w.Connectors().Retry(t.Context(), "s"))
	w.awaitSink("s", 3, 3)
	check(t, differs("rows", rowsOf(t, to, "t"), "(1) (5) (6)"))
}

func TestRedrivenChangeUndoesNoLaterOne(t *testing.T) {
	t.Parallel()
	to, w := newDatabase(t, `CREATE TABLE t (id int PRIMARY KEY, name text CONSTRAINT picky CHECK (name <> 'bad'), n int);
		INSERT INTO t VALUES (6), (7); CREATE TABLE child AS SELECT id FROM t; ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t`), startWeir(t)
	bad := func(id, lsn int) string {
		return change(fmt.Sprint(id), "c", lsn, fmt.Sprintf(`"after":{"id":%d,"name":"bad","n":0}`, id))
	}
	w.create("t", 1)
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t", "filter": "key != 'filtered'"`))
	w.send(bad(1, 1), bad(2, 2), bad(3, 3), bad(4, 4), bad(5, 5), change("6", "d", 6, `"before":{"id":6}`), "6", change("7", "d", 7, `"before":{"id":7}`))
	w.awaitSink("s", 1, 7)
	w.create("t", 4) // so that some later changes are in other partitions
	w.send(
		change("1", "u", 11, `"after":{"id":1,"name":"later","n":1}`),
		change("2", "d", 12, `"before":{"id":2}`),
		change("3", "u", 13, `"after":{"id":3,"n":3},"unchanged":["name"]`),
		change("filtered", "d", 14, `"before":{"id":4}`),
		change("7", "c", 15, `"after":{"id":7,"name":"again","n":7}`))
	w.awaitSink("s", 4, 8)
	testpg.Exec(t, to, "ALTER TABLE t DROP CONSTRAINT picky; DROP TABLE child")
	must(w.RedriveGroup(t.Context(), "connector.s", 7))
	w.awaitSink("s", 11, 8)
	const rows = "(1,later,1) (3,bad,3) (4,bad,0) (5,bad,0) (7,again,7)"
	check(t, differs("rows", rowsOf(t, to, "t"), rows))

	check(t, w.DeleteTopic(t.Context(), "t"))
	must(w.RedriveGroup(t.Context(), "connector.s", 0))
	if c := w.awaitSink("s", 11, 9); !strings.Contains(c.LastError, "no longer in its topic") {
		t.Errorf("the last error is %q", c.LastError)
	}
}

func TestLoneTombstoneFollowsItsRowFromAnotherPartition(t *testing.T) {
	t.Parallel()
	to, w := newDatabase(t, "CREATE TABLE t (id int PRIMARY KEY)"), startWeir(t)
	w.create("t", 1)
	w.send(change("1", "c", 1, `"after":{"id":1}`), change("2", "c", 2, `"after":{"id":2}`), change("3", "c", 3, `"after":{"id":3}`))
	w.create("t", 8)
	w.send(tombstone("1", 4, `{"id":1}`), tombstone("2", 5, `{"id":2}`))
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t"`))
	w.awaitSink("s", 5, 0)
	check(t, differs("rows", rowsOf(t, to, "t"), "(3)"))
}

func TestTombstoneDeletesNoOtherRow(t *testing.T) {
	t.Parallel()
	to, w := newDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE); INSERT INTO t VALUES (8, 9)"), startWeir(t)
	w.create("t", 1)
	w.send("9", // the events' keys are ids
		change("1", "c", 1, `"after":{"id":1,"code":2}`), change("2", "c", 2, `"after":{"id":2,"code":3}`), change("2", "d", 3, `"before":{"id":2,"code":3}`))
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t", "key": ["code"]`))
	w.awaitSink("s", 3, 1)
	w.send("2", "9")
	w.awaitSink("s", 4, 2)
	check(t, differs("rows", rowsOf(t, to, "t"), "(1,2) (8,9)"))
	w.expectDead("could name another row", "could name another row")
}

func TestTombstoneDeletesNoOtherRowAfterACrash(t *testing.T) {
	testengine.LocalOnly(t, "data directory")
	t.Parallel()
	to, w := newDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE); INSERT INTO t VALUES (1, 2), (2, 3), (4, 5)"), startWeir(t)
	w.create("t", 1)
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t"`))
	must(w.Connectors().SetPaused(t.Context(), "s", true))
	w.send(change("2", "d", 1, `"before":{"id":1,"code":2}`)) // the events' keys are codes

	// The delete is written, and Weir forgets its acknowledgement.
	w.server.Kill()
	data, earlier := filepath.Join(w.server.Dir, "weir-data"), filepath.Join(w.server.Dir, "earlier")
	check(t, os.CopyFS(earlier, os.DirFS(data)))
	w.server.Restart()
	must(w.Connectors().SetPaused(t.Context(), "s", false))
	w.awaitSink("s", 1, 0)
	w.server.Kill()
	check(t, os.RemoveAll(data))
	check(t, os.Rename(earlier, data))
	w.server.Restart()

	// Its own tombstone follows, then two whose deletes compaction has taken.
	w.send(tombstone("2", 1, `{"code":2}`), tombstone("2", 2, `{"code":2}`), tombstone("2", 3, `{"id":4}`))
	must(w.Connectors().SetPaused(t.Context(), "s", false))
	w.awaitSink("s", 3, 1)
	check(t, differs("rows", rowsOf(t, to, "t"), "(2,3)"))
	w.expectDead("could name another row")
}

func TestOffsetsInTheDatabaseAreTheTruth(t *testing.T) {
	testengine.LocalOnly(t, "data directory")
	t.Parallel()
	to, w := newDatabase(t, "CREATE TABLE t (n int)"), startWeir(t)
	w.create("t", 1)
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t", "mode": "append"`))
	expect := func(events, dead int64, rows string) {
		t.Helper()
		w.awaitSink("s", events, dead)
		check(t, differs("rows", rowsOf(t, to, "t"), rows))
	}

	// Weir forgets an acknowledgement, as in a crash just after the database's commit.
	must(w.Connectors().SetPaused(t.Context(), "s", true))
	w.send(`k {"n": 1}`, `k {"n": "one"}`, `k {"n": 2}`)
	w.server.Kill()
	data, earlier := filepath.Join(w.server.Dir, "weir-data"), filepath.Join(w.server.Dir, "earlier")
	check(t, os.CopyFS(earlier, os.DirFS(data)))
	w.server.Restart()
	must(w.Connectors().SetPaused(t.Context(), "s", false))
	expect(2, 1, "(1) (2)")
	w.server.Kill()
	check(t, os.RemoveAll(data))
	check(t, os.Rename(earlier, data))
	w.server.Restart()
	must(w.Connectors().SetPaused(t.Context(), "s", false))
	expect(2, 1, "(1) (2)")
	w.expectDead("invalid input syntax")

	// The database forgets a transaction, as in a failover. The sink's next write is then fenced.
	testpg.Exec(t, to, "CREATE TABLE backup AS TABLE weir_sinks")
	w.send(`k {"n": 3}`)
	expect(3, 1, "(1) (2) (3)")
	testpg.Exec(t, to, "DELETE FROM t WHERE n = 3; DELETE FROM weir_sinks; INSERT INTO weir_sinks TABLE backup")
	w.send(`k {"n": 4}`)
	expect(5, 1, "(1) (2) (3) (4)")

	w.seekSink(4)
	expect(6, 1, "(1) (2) (3) (4) (4)")

	check(t, w.DeleteTopic(t.Context(), "t"))
	w.send(`k {"n": 5}`)
	expect(7, 1, "(1) (2) (3) (4) (4) (5)")
}

func TestSeekOrRestoreRepeatsNoAppendUnasked(t *testing.T) {
	testengine.LocalOnly(t, "backups")
	t.Parallel()
	to, w := newDatabase(t, "CREATE TABLE t (n int)"), startWeir(t)
	w.create("t", 2)
	send := func(partition int32, numbers ...int) {
		var events []client.Event
		for _, n := range numbers {
			events = append(events, client.Event{ToPartition: &partition, Value: fmt.Appendf(nil, `{"n": %d}`, n)})
		}
		check(t, w.publish("t", events, nil))
	}
	send(0, 1)
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t", "mode": "append"`))
	w.awaitSink("s", 1, 0)

	// One partition is sought back while a batch of the other waits for a lock.
	locker := must(pgx.Connect(t.Context(), to))
	defer locker.Close(t.Context())
	must(locker.Exec(t.Context(), "BEGIN; LOCK t IN SHARE MODE"))
	send(1, 2, 3)
	eventually(t, func() error {
		return differs("waiting", testpg.Value[bool](t, to, "SELECT EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE NOT granted AND datname = current_database())"), true)
	})
	w.seekSink(0)
	must(locker.Exec(t.Context(), "COMMIT"))
	w.awaitSink("s", 4, 0)
	check(t, differs("rows", rowsOf(t, to, "t"), "(1) (1) (2) (3)"))

	// The backup has 4, which is written after it, and lacks 5, whose offset then goes to 6.
	must(w.Connectors().SetPaused(t.Context(), "s", true))
	send(0, 4)
	w.run(nil, "backup", "backup.tar")
	must(w.Connectors().SetPaused(t.Context(), "s", false))
	send(0, 5)
	w.awaitSink("s", 6, 0)
	w.server.Kill()
	check(t, os.RemoveAll(filepath.Join(w.server.Dir, "weir-data")))
	w.run(nil, "restore", "backup.tar", "--data", "weir-data")
	w.server.Restart()
	send(0, 6)
	must(w.Connectors().SetPaused(t.Context(), "s", false))
	w.awaitSink("s", 6, 0)
	check(t, differs("rows", rowsOf(t, to, "t"), "(1) (1) (2) (3) (4) (5) (6)"))

	// A new sink of the same name owes nothing to the old one's checkpoint.
	check(t, w.Connectors().Delete(t.Context(), "s"))
	testpg.Exec(t, to, "DELETE FROM t")
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t", "mode": "append"`))
	w.awaitRows("s", to, "t", "(1) (2) (3) (4) (6)")
}

func TestPauseDuringACommitLeavesTheGroupInStep(t *testing.T) {
	t.Parallel()
	to, w := newDatabase(t, `CREATE TABLE t (n int);
		CREATE FUNCTION put_off() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN SET CONSTRAINTS ALL DEFERRED; RETURN NEW; END';
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.7); RETURN NULL; END';
		CREATE TRIGGER put_off BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION put_off();
		CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON t DEFERRABLE FOR EACH ROW EXECUTE FUNCTION dawdle()`), startWeir(t)
	w.create("t", 1)
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t", "mode": "append"`))
	w.send(`k {"n": 1}`)
	eventually(t, func() error {
		return differs("committing", testpg.Value[bool](t, to,
			"SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND query = 'COMMIT') OR EXISTS (TABLE t)"), true)
	})
	must(w.Connectors().SetPaused(t.Context(), "s", true))
	eventually(t, func() error {
		return differs("acknowledged, and rows", fmt.Sprint(must(w.offsets("connector.s", "t"))[0] > 0, rowsOf(t, to, "t")), "true(1)")
	})
}

func TestRedrivenTruncateSparesLaterRows(t *testing.T) {
	t.Parallel()
	to, w := newDatabase(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE TABLE child AS SELECT 1 AS id; ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t"), startWeir(t)
	w.create("t", 1)
	w.send(`k {"op": "t"}`, `2 {"op": "c", "after": {"id": 2}}`, `3 {"op": "c", "after": {"id": "`+strings.Repeat("z", 100_000)+`"}}`)
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "t"`))
	w.awaitSink("s", 1, 2)
	testpg.Exec(t, to, "DROP TABLE child")
	must(w.RedriveGroup(t.Context(), "connector.s", 1))
	w.awaitSink("s", 1, 3)
	check(t, differs("rows", rowsOf(t, to, "t"), "(1) (2)"))
	w.expectDead("foreign key", "invalid input", "snapshot the source table again")

	must(w.RedriveGroup(t.Context(), "connector.s", 1))
	if shown := w.awaitSink("s", 1, 4).LastError; len(shown) > 2000 || !strings.Contains(shown, "zzz") {
		t.Errorf("the last error has %d bytes: %.100s", len(shown), shown)
	}
}

func TestUnfitDatabaseIsRefusedWithTheRemedy(t *testing.T) {
	t.Parallel()
	role := fmt.Sprint("role_", rand.Uint32())
	to, w := newDatabase(t, fmt.Sprintf(`CREATE ROLE %s LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE VIEW v AS SELECT 1; CREATE TABLE keyless (n int);
		CREATE TABLE closed (n int PRIMARY KEY); CREATE TABLE open (n int PRIMARY KEY); GRANT ALL ON open, keyless TO %[1]s`, role)), startWeir(t)
	to += "&password=hunter2&user=" + role
	for fields, remedy := range map[string]string{
		`"table": "absent"`:                "create it",
		`"table": "v"`:                     "not a table",
		`"table": "closed"`:                `GRANT SELECT, INSERT, UPDATE, DELETE ON "public"."closed"`,
		`"table": "keyless"`:               "no primary key",
		`"table": "keyless", "key": ["n"]`: "CREATE UNIQUE INDEX",
		`"table": "open"`:                  "CREATE TABLE IF NOT EXISTS",
		`"table": "open", "mode": "append", "columns": {"x": "id"}`: `no column "x"`,
	} {
		err := w.setSink("s", "postgres", to, `"topics": ["t"], `+fields)
		if problem, ok := errors.AsType[*client.Error](err); !ok || problem.Status != 422 || !strings.Contains(err.Error(), remedy) {
			t.Errorf("%s gave %v, want 422 and %q", fields, err, remedy)
		}
	}
	problem, _ := errors.AsType[*client.Error](w.setSink("s", "postgres", to, `"topics": ["t"], "table": "open"`))
	_, remedy, _ := strings.Cut(problem.Detail, "run: ")
	testpg.Exec(t, strings.Split(to, "&password")[0], remedy)
	check(t, w.setSink("s", "postgres", to, `"topics": ["t"], "table": "open"`))
	w.send(`1 {"op": "c", "after": {"n": 1}}`)
	if shown := must(json.Marshal(w.awaitSink("s", 1, 0))); strings.Contains(string(shown), "hunter2") {
		t.Errorf("the password is in %s", shown)
	}
}

// This follows "Append" in docs/sinks.md.
func TestDeclaredSinkAppendsWholeValues(t *testing.T) {
	t.Parallel()
	to, file := newDatabase(t, "CREATE TABLE events (id text, at timestamptz, topic text, body jsonb)"), filepath.Join(t.TempDir(), "weir.yaml")
	_, example, _ := strings.Cut(string(must(os.ReadFile("../docs/sinks.md"))), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	check(t, os.WriteFile(file, []byte(strings.Replace(example, "${AUDIT_POSTGRES}", to, 1)), 0o600))
	w := startWeir(t, "--config", file)
	check(t, w.publish("logins", []client.Event{{ID: "a", Time: time.UnixMilli(1500), Value: []byte(`[1]`)}, {Value: []byte("not JSON")}}, nil))
	w.awaitSink("audit", 1, 1)
	check(t, differs("rows", rowsOf(t, to, "(SELECT id, extract(epoch FROM at), topic, body FROM events)"), "(a,1.500000,logins,[1])"))
}
