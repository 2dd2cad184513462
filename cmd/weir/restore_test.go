package main

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

func TestRestoredSourceResumesOrSaysThatItsSlotHasMovedOn(t *testing.T) {
	t.Parallel()
	dsn := migrateBank(t, testpg.Shared(t))
	awaitAlerts := func(weir *testweir.Server, want int64) {
		t.Helper()
		waitFor(t, "an alert", func() bool { return countEvents(weir, "alerts") >= want })
		awaitDrained(t, weir, "enricher.payments", "alerts.high-value")
		if got := countEvents(weir, "alerts"); got != want {
			t.Fatalf("there are %d alerts, want %d", got, want)
		}
	}
	const payment = `INSERT INTO transactions (account_id, amount, currency) VALUES (1, 900, 'EUR')`

	original := testweir.Start(t, bankFlag(t, dsn))
	awaitJob(t, original, "sources/bank", "streaming")
	testpg.Exec(t, dsn, documentedSQL(t))
	awaitAlerts(original, 1)
	check(t, original.Process().Stop())
	wantExit(t, original.Dir, 0, "Saved", "backup", "--data=weir-data", "weir.tar")
	restore := func() *testweir.Server {
		home := t.TempDir()
		wantExit(t, home, 0, "Restored", "restore", filepath.Join(original.Dir, "weir.tar"))
		weir, err := testweir.StartIn(t, home, bankFlag(t, dsn))
		check(t, err)
		return weir
	}

	// The slot has waited, and the alert needs the rows that the enricher had cached.
	testpg.Exec(t, dsn, payment)
	written := testpg.Value[string](t, dsn, `SELECT pg_current_wal_lsn()::text`)
	first := restore()
	awaitAlerts(first, 2)
	waitFor(t, "the slot to move on", func() bool {
		return testpg.Value[bool](t, dsn, `SELECT confirmed_flush_lsn >= '`+written+`' FROM pg_replication_slots WHERE database = current_database()`)
	})
	check(t, first.Process().Stop())

	second := restore()
	awaitJob(t, second, "sources/bank", "failed")
	check(t, second.Process().AwaitLog("from a backup"))
	check(t, second.Call(http.MethodPost, "/v1/sources/bank/snapshot", nil, nil))
	awaitJob(t, second, "sources/bank", "streaming")
	testpg.Exec(t, dsn, payment)
	awaitAlerts(second, 2) // the payment in between is in the snapshot, and raises none
}
