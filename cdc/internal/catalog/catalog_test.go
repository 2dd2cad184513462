package catalog

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/testpg"
)

func TestMain(m *testing.M) { os.Exit(testpg.Main(m)) }

// database returns a connection to a new database in which setup has run.
func database(t *testing.T, setup string) (conn *pgx.Conn, dsn string) {
	t.Helper()
	dsn = testpg.Shared(t).NewDatabase(t)
	testpg.Exec(t, dsn, setup)
	conn, err := Connect(t.Context(), dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close(t.Context()) })
	return conn, dsn
}

func TestPasswordsAreNeverShown(t *testing.T) {
	addr := testpg.Shared(t).Addr()
	host, port, _ := strings.Cut(addr, ":")
	keywords := "host=" + host + " port=" + port + " user=nobody "
	for dsn, want := range map[string]string{
		"postgres://nobody:hunter2@" + addr + "/db":                   "postgres://nobody:xxxxx@" + addr + "/db",
		"postgres://" + addr + "/db?password=hunter2&user=nobody":     "postgres://" + addr + "/db?password=xxxxx&user=nobody",
		"postgres://nobody:hunter2@" + addr + "/db?sslmode=sometimes": "xxxxx",
		"postgres://" + addr + "/hunter2@" + addr + "/db":             "xxxxx",
		keywords + `password = 'a\' hunter2' dbname=db`:               keywords + "password = xxxxx dbname=db",
		keywords + "password=a hunter2 dbname=db":                     "xxxxx",
		keywords + "password='hunter2":                                "xxxxx",
	} {
		if got := pgclient.Redact(dsn); got != want {
			t.Errorf("%s was redacted to %s, want %s", dsn, got, want)
		}
		_, ordinary := Connect(t.Context(), dsn)
		_, replication := ConnectReplication(t.Context(), dsn)
		if ordinary == nil || replication == nil || strings.Contains(fmt.Sprint(ordinary, replication), "hunter2") {
			t.Errorf("%s gave %v and %v", dsn, ordinary, replication)
		}
	}
}

func TestPinnedSettingsOutrankTheDSN(t *testing.T) {
	dsn := testpg.Shared(t).NewDatabase(t) + "&TimeZone=Asia/Kolkata&options=-cDateStyle%3DSQL%20-cstatement_timeout%3D9s%20-cwal_sender_timeout%3D0"
	conn, err := ConnectReplication(t.Context(), dsn)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	results, err := conn.Exec(t.Context(), "SELECT '2024-03-04 05:06Z'::timestamptz || ' ' || current_setting('statement_timeout') || ' ' || current_setting('wal_sender_timeout')").ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	if got := string(results[0].Rows[0][0]); got != "2024-03-04 05:06:00+00 0 1min" {
		t.Errorf("got %s", got)
	}
}

func TestTablesAreDescribedAsTheStreamShowsThem(t *testing.T) {
	conn, _ := database(t, `
		CREATE TABLE a (x int, gone int, y int, z int, g int GENERATED ALWAYS AS (x) STORED, PRIMARY KEY (y, x) INCLUDE (z));
		ALTER TABLE a DROP gone, REPLICA IDENTITY FULL;
		CREATE TABLE b (id int PRIMARY KEY, code text NOT NULL UNIQUE);
		ALTER TABLE b REPLICA IDENTITY USING INDEX b_code_key;
		CREATE TABLE c (id int PRIMARY KEY, v int, secret text) PARTITION BY HASH (id);
		CREATE TABLE c0 PARTITION OF c FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE PUBLICATION p FOR TABLE a, b, c (id, v) WHERE (id > 5) WITH (publish_via_partition_root)`)
	tables, _, err := PublishedTables(t.Context(), conn, "p")
	var got []string
	for _, table := range tables {
		got = append(got, fmt.Sprint(table.Key, table.Identity, " ", table.SelectSQL()))
	}
	want := []string{
		`[y x] [x y z] SELECT "x", "y", "z" FROM ONLY "public"."a"`,
		`[code] [code] SELECT "id", "code" FROM ONLY "public"."b"`,
		`[id] [id] SELECT "id", "v" FROM "public"."c" WHERE (id > 5)`,
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTableThatLosesItsKeyAfterPreflightIsNotPublished(t *testing.T) {
	conn, dsn := database(t, "CREATE TABLE t (id int PRIMARY KEY)")
	plan, err := Preflight(t.Context(), conn, Request{Publication: "p", Tables: []Name{{Schema: "public", Table: "t"}}})
	if err != nil {
		t.Fatal(err)
	}
	testpg.Exec(t, dsn, "ALTER TABLE t DROP CONSTRAINT t_pkey")
	if err := plan.Apply(t.Context(), conn); err == nil || !strings.Contains(err.Error(), "no primary key") {
		t.Errorf("apply gave %v", err)
	}
	testpg.Exec(t, dsn, "UPDATE t SET id = 1")
}

func TestSlotsAreInspectedAndDropped(t *testing.T) {
	conn, dsn := database(t, "")
	testpg.Exec(t, dsn, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
	slot, _, err := InspectSlot(t.Context(), conn, "s")
	if err != nil || slot.Plugin != Plugin || slot.Confirmed == 0 || slot.Active || slot.Lost {
		t.Errorf("got %+v, %v", slot, err)
	}
	for range 2 {
		if err := DropSlot(t.Context(), conn, "s"); err != nil {
			t.Fatal(err)
		}
	}
	if _, found, err := InspectSlot(t.Context(), conn, "s"); found || err != nil {
		t.Errorf("after the drop: found %v, %v", found, err)
	}
}

func TestBeingTakenForASynchronousStandbyIsWarnedOf(t *testing.T) {
	dsn := testpg.Start(t, "synchronous_commit=local", "synchronous_standby_names=ANY 1 (east, Weir)").NewDatabase(t)
	testpg.Exec(t, dsn, "CREATE PUBLICATION p")
	for name, want := range map[string]int{"weir": 1, "we": 0} {
		conn, err := Connect(t.Context(), dsn+"&application_name="+name)
		if err != nil {
			t.Fatal(err)
		}
		plan, err := Preflight(t.Context(), conn, Request{Publication: "p", Slot: "s"})
		if conn.Close(t.Context()); err != nil || len(plan.Warnings) != want {
			t.Errorf("as %s: got %q, %v", name, plan.Warnings, err)
		}
	}
}
