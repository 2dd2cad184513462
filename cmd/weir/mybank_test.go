package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/examples"
	"github.com/eventweir/weir/internal/testbank"
	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

// myBank has enough rows for stallSnapshot to stall.
var myBank = testbank.Bank{OldTransactions: 4000}

// migrateBank creates MyBank's tables.
func migrateBank(t *testing.T, server *testpg.Server) (dsn string) {
	t.Helper()
	dsn = server.NewDatabase(t)
	check(t, exec.Command(testweir.Binary(t), "migrate", "--postgres", dsn).Run())
	return dsn
}

// bankConfig returns examples/mybank.yaml for a database. Its slot is named after that, since tests share a server.
func bankConfig(t *testing.T, dsn string) string {
	t.Helper()
	config, err := pgx.ParseConfig(dsn)
	check(t, err)
	return strings.NewReplacer("${MYBANK_POSTGRES}", dsn, "\n  bank:\n", "\n  bank:\n    slot: "+config.Database+"\n").Replace(examples.MyBank)
}

// bankFlag has a server run bankConfig.
func bankFlag(t *testing.T, dsn string) string {
	t.Helper()
	return "--config=" + filepath.Join(writeConfig(t, t.TempDir(), "%s", bankConfig(t, dsn)), "weir.yaml")
}

// stallSnapshot returns an address that leads to Postgres. The first connection
// to read much, which only the snapshot of the transactions does, gets no more.
func stallSnapshot(t *testing.T, postgres string) (address string, stalled *atomic.Bool) {
	const muchBytes = 150_000
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	stalled = new(atomic.Bool)
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", postgres)
		if err != nil {
			return
		}
		defer server.Close()
		go func() {
			if _, err := io.CopyN(client, server, muchBytes); err != nil || stalled.Swap(true) {
				_, _ = io.Copy(client, server)
				client.Close()
			}
		}()
		_, _ = io.Copy(server, client)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().String(), stalled
}

func TestMyBankAlertsExactlyOnceThroughEveryFailure(t *testing.T) {
	t.Parallel()
	postgres, redis := testpg.Start(t), testredis.Start(t)
	dsn := migrateBank(t, postgres)
	testpg.Exec(t, dsn, myBank.SetUpSQL())
	stalling, stalled := stallSnapshot(t, postgres.Addr())
	weir := testweir.Start(t, bankFlag(t, strings.Replace(dsn, postgres.Addr(), stalling, 1)), "--redis", redis.URL())
	traffic := startBankTraffic(t, dsn, weir)

	waitFor(t, "a part of the snapshot", func() bool { return stalled.Load() && describeJob(t, weir, "sources/bank").Events > 0 })
	traffic.writing.open(burstWrites)
	weir.Restart()
	awaitJob(t, weir, "sources/bank", "streaming")
	lastBeforeStream := testpg.Value[int64](t, dsn, `SELECT last_value FROM transactions_id_seq`)

	for _, failure := range []func(){
		weir.Restart,
		redis.FlushAll,
		func() { postgres.Stop(testpg.Fast); postgres.Restart() },
		func() { weir.Kill(); redis.FlushAll(); traffic.awaitWrites(t); weir.Restart() },
		func() { postgres.Stop(testpg.Immediate); postgres.Restart() },
		weir.Restart,
	} {
		traffic.awaitAlerts(t)
		failure()
	}
	traffic.awaitAlerts(t)
	traffic.stop()

	testpg.Exec(t, dsn, `INSERT INTO customers VALUES (0, 'the last change')`)
	replica := awaitReplica(t, weir, dsn)
	if replica.truncates == 0 {
		t.Error("the first kill missed the snapshot")
	}
	if last := slices.Max(replica.snapshotted); last > lastBeforeStream {
		t.Errorf("transaction %d came in a snapshot, though it followed %d and the start of the stream", last, lastBeforeStream)
	}

	awaitDrained(t, weir, "enricher.payments", "alerts.high-value")
	due := testpg.Value[[]string](t, dsn, `SELECT array_agg(alert) FROM due WHERE transaction_id NOT IN (SELECT jsonb_array_elements(`+jsonLiteral(t, replica.snapshotted)+`)::bigint)`)
	checkAlerts(t, weir, due...)
	t.Logf("%d alerts from %d writes by SQL and %d by HTTP", len(due), traffic.bySQL.Load(), traffic.byHTTP.Load())
}

// awaitReplica rebuilds MyBank from its changes, up to customer 0, and checks that it equals the database.
func awaitReplica(t *testing.T, weir *testweir.Server, dsn string) *replica {
	replica, changes := newReplica(), topicReader{weir: weir, topic: "bank"}
	waitFor(t, "the last change", func() bool {
		for _, e := range changes.readNew(t) {
			replica.apply(t, e)
		}
		return replica.tables["customers"]["public.customers:0"] != nil
	})
	for _, table := range []string{"customers", "accounts", "alert_thresholds", "transactions"} {
		replica.checkEqual(t, dsn, table)
	}
	return replica
}

func TestAlertsAddedToARunningSourceAreNewOnesInCommitOrder(t *testing.T) {
	t.Parallel()
	dsn := migrateBank(t, testpg.Shared(t))
	example := bankConfig(t, dsn)
	source, _, _ := strings.Cut(example, "\nenrichers:")
	weir, err := testweir.StartIn(t, writeConfig(t, t.TempDir(), "%s", source))
	check(t, err)
	awaitJob(t, weir, "sources/bank", "streaming")
	testpg.Exec(t, dsn, documentedSQL(t))
	waitFor(t, "the old transaction", func() bool { return countEvents(weir, "bank") >= 4 })

	writeConfig(t, weir.Dir, "%s", example)
	weir.Process().Signal(syscall.SIGHUP)
	check(t, weir.Process().AwaitLog("applied the declared jobs"))
	testpg.Exec(t, dsn, `INSERT INTO transactions (account_id, amount, currency) SELECT 1, 900, 'EUR' FROM generate_series(2, 9)`)
	waitFor(t, "the alerts", func() bool { return countEvents(weir, "alerts") >= 8 })
	awaitDrained(t, weir, "enricher.payments", "alerts.high-value")
	var history struct {
		Alerts []struct {
			Value struct {
				ID int `json:"transaction_id"`
			}
		}
	}
	check(t, weir.Call(http.MethodGet, "/v1/customers/1/alerts", nil, &history))
	if got, want := fmt.Sprint(history.Alerts), "[{{9}} {{8}} {{7}} {{6}} {{5}} {{4}} {{3}} {{2}}]"; got != want {
		t.Errorf("alerts for %s, want %s", got, want)
	}
}

func TestAlertsNeedNoDatabase(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/alerts.md")
	check(t, err)
	_, section, _ := strings.Cut(string(page), "## With no database")
	_, script, _ := strings.Cut(section, "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	weir := testweir.Start(t)
	if output, err := exec.Command("sh", "-ec", strings.ReplaceAll(script, "localhost:8080", weir.Process().Addr)).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	awaitDrained(t, weir, "alerts.large")
	checkAlerts(t, weir, "t1 ann -900.00 EUR 500.00")
}

func TestReadOnlyRoleGetsAlertsFromItsOwnTablesByConfigurationAlone(t *testing.T) {
	t.Parallel()
	dsn := testpg.Shared(t).NewDatabase(t)
	testpg.Exec(t, dsn, `
		CREATE SCHEMA core;
		CREATE TABLE core."Card" (pan text PRIMARY KEY, holder text NOT NULL, warn_at numeric);
		CREATE TABLE core.charge (ref text PRIMARY KEY, pan text, total numeric(12, 2), ccy char(3));
		INSERT INTO core."Card" VALUES ('4111', 'ann', 100), ('5500', 'bo', NULL);
		INSERT INTO core.charge VALUES ('old', '4111', 999, 'GBP');
		CREATE PUBLICATION from_the_dba FOR TABLE core."Card", core.charge;
		CREATE ROLE reader LOGIN REPLICATION;
		ALTER ROLE reader SET default_transaction_read_only = on;
		GRANT USAGE ON SCHEMA core TO reader;
		GRANT SELECT ON core."Card" TO reader`)
	t.Cleanup(func() { testpg.Exec(t, dsn, `DROP OWNED BY reader; DROP ROLE reader`) }) // a role is the shared server's
	_, server, _ := strings.Cut(dsn, "@")
	weir, err := testweir.StartIn(t, writeConfig(t, t.TempDir(), `
sources:
  cards:
    postgres: postgres://reader@%s
    publication: from_the_dba
    snapshot: ['core."Card"']
    topic: cards
enrichers:
  charges:
    input: cards
    output: charges
    filter: value.source.table == "charge"
    joins:
      - {name: card, table: core.Card, key: value.after.pan}
alerts:
  large:
    input: charges
    customer: value.joins.card.holder
    id: value.after.ref
    amount: value.after.total
    currency: value.after.ccy
    threshold: value.joins.card.warn_at
    default_threshold: 1000.00
`, server))
	check(t, err)
	awaitJob(t, weir, "sources/cards", "streaming")
	testpg.Exec(t, dsn, `
		INSERT INTO core.charge VALUES ('a', '4111', 99.99, 'GBP'), ('b', '4111', -100, 'GBP'), ('c', '5500', 999.99, 'USD');
		UPDATE core."Card" SET warn_at = 5 WHERE pan = '4111';
		UPDATE core.charge SET total = 5000 WHERE ref = 'old';
		INSERT INTO core.charge VALUES ('d', '4111', 5, 'GBP'), ('e', '5500', 1000, 'USD')`)
	waitFor(t, "the alerts", func() bool { return countEvents(weir, "alerts") >= 3 })
	awaitDrained(t, weir, "enricher.charges", "alerts.large")
	checkAlerts(t, weir, "b ann -100.00 GBP 100", "d ann 5.00 GBP 5", "e bo 1000.00 USD 1000.00")

	check(t, weir.Call(http.MethodDelete, "/v1/sources/cards", nil, nil))
	if testpg.Value[int](t, dsn, `SELECT count(*) FROM pg_publication`) != 1 {
		t.Error("deleting the source dropped the DBA's publication")
	}
}

// checkAlerts takes each alert as "transaction customer amount currency threshold".
func checkAlerts(t *testing.T, weir *testweir.Server, due ...string) {
	t.Helper()
	surplus := map[string]int{}
	for _, e := range (&topicReader{weir: weir, topic: "alerts"}).readNew(t) {
		var a struct {
			Transaction                 json.RawMessage `json:"transaction_id"`
			Customer                    json.RawMessage `json:"customer_id"`
			Amount, Currency, Threshold string
		}
		check(t, json.Unmarshal(e.Value, &a))
		surplus[strings.ReplaceAll(fmt.Sprintf("%s %s %s %s %s", a.Transaction, a.Customer, a.Amount, a.Currency, a.Threshold), `"`, "")]++
	}
	for _, alert := range due {
		surplus[alert]--
	}
	if maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 }); len(surplus) > 0 {
		t.Errorf("of %d alerts due, these are missing (-1) or too many: %.2000s", len(due), fmt.Sprint(surplus))
	}
}

// awaitDrained waits for each group in turn to have no lag.
func awaitDrained(t *testing.T, weir *testweir.Server, groups ...string) {
	t.Helper()
	for _, name := range groups {
		waitFor(t, name+" to catch up", func() bool { return lag(t, weir, name) == 0 })
	}
}
