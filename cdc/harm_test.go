package cdc

import (
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testpg"
)

const (
	keyedTable       = "CREATE TABLE t (id int PRIMARY KEY, v int);"
	partitionedTable = "CREATE TABLE t (id int, v int) PARTITION BY LIST (id); CREATE TABLE leaf PARTITION OF t DEFAULT;"
	// applicationWrites works on any table t with the columns id and v.
	applicationWrites = "INSERT INTO t (id, v) VALUES (1, 1); UPDATE t SET v = 2; DELETE FROM t"
)

func tableT() Definition { return Definition{Tables: []string{"t"}} }

// footprint lists the database's publications, their tables and its slots.
func (f *fixture) footprint() string {
	f.t.Helper()
	return testpg.Value[string](f.t, f.dsn, `
		SELECT coalesce(string_agg(name, ' ' ORDER BY name COLLATE "C"), '') FROM (
			SELECT pubname::text FROM pg_publication
			UNION ALL SELECT pubname || ':' || tablename FROM pg_publication_tables
			UNION ALL SELECT 'slot:' || slot_name FROM pg_replication_slots WHERE database = current_database()
		) things (name)`)
}

func (f *fixture) expectFootprint(want string) {
	f.t.Helper()
	if got := f.footprint(); got != want {
		f.t.Fatalf("the database has %q, want %q", got, want)
	}
}

// expectRefusal checks that d is refused in the given words and leaves no trace.
// It returns the statements that the refusal prescribes.
func (f *fixture) expectRefusal(d Definition, words ...string) (remedy string) {
	f.t.Helper()
	before := f.footprint()
	err := f.put(d)
	if broker.CodeOf(err) != supervise.CodeUnusable {
		f.t.Fatalf("put gave %v, want a refusal", err)
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			f.t.Fatalf("the refusal lacks %q: %v", w, err)
		}
	}
	f.expectFootprint(before)
	for line := range strings.Lines(err.Error()) {
		_, sql, _ := strings.Cut(line, ". Run: ")
		remedy += sql
	}
	return remedy
}

// newRole creates a role, and returns its name and a DSN for it.
func (f *fixture) newRole(attributes string) (name, dsn string) {
	f.t.Helper()
	name = "role_" + f.slot
	f.exec("CREATE ROLE " + name + " LOGIN " + attributes)
	u, err := url.Parse(f.dsn)
	f.must(err)
	u.User = url.User(name)
	return name, u.String()
}

// writesFailAfter reports whether sql would break the application. It keeps nothing.
func (f *fixture) writesFailAfter(sql string) bool {
	f.t.Helper()
	ctx := f.t.Context()
	conn, err := pgx.Connect(ctx, f.dsn)
	f.must(err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, "BEGIN;"+sql)
	f.must(err)
	_, err = conn.Exec(ctx, applicationWrites)
	return err != nil
}

func TestUnfitTablesAreRefusedWithARemedyThatWorks(t *testing.T) {
	for _, c := range []struct {
		name, setup, words string
		// harmful is whether publishing it breaks writes, and not just capture.
		harmful bool
	}{
		{"no key", "CREATE TABLE t (id int, v int)", "no primary key", true},
		{"nullable unique column", "CREATE TABLE t (id int UNIQUE, v int)", "REPLICA IDENTITY FULL", true},
		{"required unique column", "CREATE TABLE t (id int NOT NULL UNIQUE, v int)", `USING INDEX "t_id_key"`, true},
		{"deferrable key", "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v int)", "deferrable", true},
		{"identity nothing", keyedTable + "ALTER TABLE t REPLICA IDENTITY NOTHING", "REPLICA IDENTITY DEFAULT", true},
		{"identity index dropped", keyedTable + "CREATE UNIQUE INDEX i ON t (id); ALTER TABLE t REPLICA IDENTITY USING INDEX i; DROP INDEX i", "lost the index", true},
		{"keyless root", partitionedTable, `"leaf" REPLICA IDENTITY FULL`, true},
		{"keyless partition", partitionedTable + "ALTER TABLE t REPLICA IDENTITY FULL", "partition public.leaf", true},
		{"partition with identity nothing", partitionedTable + "ALTER TABLE t ADD PRIMARY KEY (id); ALTER TABLE leaf REPLICA IDENTITY NOTHING", "partition public.leaf", true},
		{"partition logs less than its root", partitionedTable + "ALTER TABLE t ADD PRIMARY KEY (id), REPLICA IDENTITY FULL", "logs less", false},
		{"unlogged partition", partitionedTable + "ALTER TABLE t ADD PRIMARY KEY (id); ALTER TABLE leaf SET UNLOGGED", "SET LOGGED", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, c.setup)
			if got := f.writesFailAfter("CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)"); got != c.harmful {
				t.Fatalf("publishing it breaks writes: %v, want %v", got, c.harmful)
			}
			remedy := f.expectRefusal(tableT(), c.words)
			f.exec(applicationWrites)

			f.exec(remedy)
			f.capture(tableT())
			f.exec(applicationWrites)
			f.catchUp()
			if events := f.events("db.public.t"); len(events) < 3 || events[len(events)-1].Op != "d" {
				t.Errorf("after the remedy: %+v", events)
			}
		})
	}
}

func TestPublicationIsRefusedExactlyIfItBreaksWrites(t *testing.T) {
	const (
		full        = keyedTable + "ALTER TABLE t REPLICA IDENTITY FULL;"
		keyedLeaves = partitionedTable + "ALTER TABLE t ADD PRIMARY KEY (id);"
		keyless     = "CREATE TABLE t (id int, v int);"
	)
	for _, c := range []struct{ name, table, publishes, words string }{
		{"keyless table", keyless, "TABLE t", "no primary key"},
		{"keyless table among all", keyless, "ALL TABLES", "no primary key"},
		{"keyless partition by its own name", partitionedTable, "TABLE t", "public.leaf"},
		{"column list without the key", keyedTable, "TABLE t (v)", "column list"},
		{"column list under full", full, "TABLE t (id, v)", "column list"},
		{"column list with a full partition", keyedLeaves + "ALTER TABLE leaf REPLICA IDENTITY FULL;", "TABLE t (id) WITH (publish_via_partition_root)", "column list"},
		{"filter outside the key", keyedTable, "TABLE t WHERE (v > 0)", "row filter"},
		{"filter outside the key of partitions", keyedLeaves, "TABLE t WHERE (v > 0) WITH (publish_via_partition_root)", "row filter"},
		{"filter outside the key with a column list", keyedTable, "TABLE t (id, v) WHERE (v > 0)", "row filter"},
		{"inserts alone", keyless, "TABLE t (v) WHERE (v > 0) WITH (publish = 'insert')", ""},
		{"filter and column list on the key", keyedTable, "TABLE t (id) WHERE (id > 0)", ""},
		{"any filter under full", full, "TABLE t WHERE (v > 0)", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, c.table+"CREATE PUBLICATION p FOR "+c.publishes)
			d := Definition{Publication: "p"}
			if f.writesFailAfter("") {
				f.exec(f.expectRefusal(d, c.words))
			} else if c.words != "" {
				t.Fatal("the publication breaks no writes")
			}
			_, err := f.service.DryRun(t.Context(), "db", f.complete(d))
			f.must(err)
			f.exec(applicationWrites)
		})
	}
}

func TestKeylessHeirOfACapturedTableIsLeftAlone(t *testing.T) {
	f := newFixture(t, keyedTable+"CREATE TABLE heir () INHERITS (t)")
	f.capture(tableT())
	f.exec("INSERT INTO heir VALUES (1, 1); UPDATE heir SET v = 2")
}

func TestUnfitTableIsNotAddedToARunningSource(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int, v int); CREATE TABLE good (id int PRIMARY KEY)")
	f.capture(Definition{Tables: []string{"good"}})
	f.expectRefusal(Definition{Tables: []string{"good", "t"}}, "no primary key")
	f.exec(applicationWrites)
}

func TestWhatCannotBeCapturedIsNamedAllAtOnce(t *testing.T) {
	f := newFixture(t, partitionedTable+`ALTER TABLE t ADD PRIMARY KEY (id);
		CREATE VIEW report AS TABLE t;
		CREATE TABLE computed (a int, id int GENERATED ALWAYS AS (a) STORED PRIMARY KEY)`)
	f.expectRefusal(Definition{Tables: []string{"absent", "report", "t", "leaf", "computed"}},
		"public.absent does not exist", "public.report is not a table", "public.leaf is a partition of public.t", "generated column id")
	f.expectRefusal(Definition{Publication: "absent"}, "publication absent does not exist", "CREATE PUBLICATION")
}

func TestUnfitServerGetsItsRemedies(t *testing.T) {
	server := testpg.Start(t, "wal_level=replica", "max_replication_slots=0", "max_wal_senders=0")
	f := newFixtureOn(t, server, keyedTable)
	f.expectRefusal(tableT(), "SET wal_level = logical", "SET max_replication_slots", "SET max_wal_senders", "restart")

	f.exec("CREATE DATABASE legacy ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
	f.dsn = server.DSN("legacy")
	f.expectRefusal(tableT(), "SQL_ASCII", "ENCODING 'UTF8'")
}

func TestMissingPrivilegesGetARemedyThatWorks(t *testing.T) {
	f := newFixture(t, `CREATE SCHEMA bank; CREATE TABLE bank.t (id int PRIMARY KEY); INSERT INTO bank.t VALUES (1);
		ALTER TABLE bank.t ENABLE ROW LEVEL SECURITY`)
	_, dsn := f.newRole("")
	d := Definition{Postgres: dsn, Tables: []string{"bank.t"}}
	f.exec(f.expectRefusal(d, "REPLICATION", "CREATE PUBLICATION", "GRANT USAGE", "GRANT SELECT", "BYPASSRLS"))
	f.capture(d)
	f.catchUp()
	if events := f.events("db.bank.t"); len(events) != 1 {
		t.Errorf("the snapshot gave %+v", events)
	}
}

func TestOwnerOfTheTablesNeedsNoSuperuser(t *testing.T) {
	f := newFixture(t, keyedTable)
	role, dsn := f.newRole("REPLICATION")
	f.exec("GRANT CREATE ON DATABASE " + testpg.Value[string](t, f.dsn, "SELECT quote_ident(current_database())") + " TO " + role)
	d := Definition{Postgres: dsn, Tables: []string{"t"}}
	f.expectRefusal(d, "does not own table public.t")
	f.exec("ALTER TABLE t OWNER TO " + role)
	f.capture(d)
	f.must(f.service.Delete(t.Context(), "db"))
	f.expectFootprint("")
}

func TestDryRunChangesNothingAndItsSQLSetsTheSourceUp(t *testing.T) {
	f := newFixture(t, keyedTable)
	sql, err := f.service.DryRun(t.Context(), "db", f.complete(tableT()))
	f.must(err)
	f.expectFootprint("")
	if _, err := f.engine.Topic(t.Context(), "db.public.t"); err == nil {
		t.Error("the dry run created a topic")
	}
	if _, err := f.service.Status("db"); err == nil {
		t.Error("the dry run created the source")
	}

	for _, statement := range sql {
		f.exec(statement)
	}
	if left, err := f.service.DryRun(t.Context(), "db", f.complete(tableT())); len(left) > 0 || err != nil {
		t.Fatalf("after its SQL has run, a dry run gives %q, %v", left, err)
	}
	f.capture(tableT())
}

func TestDeleteDropsOnlyWhatWeirMade(t *testing.T) {
	for name, d := range map[string]Definition{"own publication": tableT(), "DBA's publication": {Publication: "p"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, keyedTable+"CREATE PUBLICATION p FOR TABLE t")
			f.exec("SELECT pg_create_logical_replication_slot('other_" + f.slot + "', 'pgoutput')")
			before := f.footprint()
			f.capture(d)
			f.must(f.service.Delete(t.Context(), "db"))
			f.expectFootprint(before)
		})
	}
}

func TestDBAsPublicationWithWeirsNameIsNeitherAlteredNorDropped(t *testing.T) {
	f := newFixture(t, keyedTable+"CREATE TABLE more (id int PRIMARY KEY)")
	sql, err := f.service.DryRun(t.Context(), "db", f.complete(tableT()))
	f.must(err)
	f.exec(sql[0]) // Without the comment that marks it as Weir's.
	before := f.footprint()
	f.expectRefusal(Definition{Tables: []string{"t", "more"}}, "Weir did not create it", "ALTER PUBLICATION")
	f.capture(tableT())
	f.must(f.service.Delete(t.Context(), "db"))
	f.expectFootprint(before)
}

func TestReadOnlyRoleCapturesADBAsPublication(t *testing.T) {
	f := newFixture(t, `
		CREATE TABLE clients (id int PRIMARY KEY, name text, ssn text);
		CREATE TABLE ledger (id int PRIMARY KEY);
		INSERT INTO clients VALUES (-1, 'test', 'x'), (1, 'Ada', 'x');
		INSERT INTO ledger VALUES (1);
		CREATE PUBLICATION "DBA's ""feed""" FOR TABLE clients (id, name) WHERE (id > 0), ledger`)
	role, dsn := f.newRole("REPLICATION")
	f.exec("ALTER ROLE " + role + " SET default_transaction_read_only = on")
	d := Definition{Postgres: dsn, Publication: `DBA's "feed"`, Topic: "bank", Snapshot: Snapshot{Tables: []string{"clients"}}}
	f.exec(f.expectRefusal(d, `GRANT SELECT ("id", "name") ON "public"."clients"`))
	before := f.footprint()

	f.capture(d)
	f.exec("INSERT INTO clients VALUES (-2, 'test', 'x'), (2, 'Bo', 'x'); INSERT INTO ledger VALUES (2)")
	f.expectOutcomes([]outcome{
		{Op: "r", Table: "clients", After: []byte(`{"id":1,"name":"Ada"}`)},
		{Op: "c", Table: "clients", After: []byte(`{"id":2,"name":"Bo"}`)},
		{Op: "c", Table: "ledger", After: []byte(`{"id":2}`)},
	}, f.outcomes("bank"))

	f.must(f.service.Delete(t.Context(), "db"))
	f.expectFootprint(before)
}
