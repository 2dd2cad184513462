package torture

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testbank"
	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/torture/history"
	"github.com/eventweir/weir/migrations"
)

var (
	myBank     = testbank.Bank{OldTransactions: 300}
	bankTables = []string{"customers", "accounts", "alert_thresholds", "transactions"}
	bankGroups = []string{"enricher.payments", "alerts.high-value"} // in the order that events flow
	bankLog    = history.Partition{Topic: "bank"}
)

// bank is MyBank's database.
type bank struct {
	postgres *testpg.Server
	dsn      string
	pool     *pgxpool.Pool
}

func newBank(t *testing.T) *bank {
	b := &bank{postgres: testpg.Start(t)}
	b.dsn = b.postgres.NewDatabase(t)
	_, err := migrations.Apply(t.Context(), b.dsn)
	expect.NoError(t, err)
	testpg.Exec(t, b.dsn, myBank.SetUpSQL())
	for _, table := range bankTables {
		testpg.Exec(t, b.dsn, testbank.LogChangesSQL(table))
	}
	b.pool, err = pgxpool.New(t.Context(), b.dsn)
	expect.NoError(t, err)
	t.Cleanup(b.pool.Close)
	return b
}

// setUpBank declares the jobs of examples/mybank.yaml, and waits for the snapshot.
func (r *run) setUpBank() error {
	source := fmt.Sprintf(`{"postgres": %q, "topic": "bank", "tables": ["public.%s"]}`, r.bank.dsn, strings.Join(bankTables, `", "public.`))
	if err := r.call(http.MethodPut, "/v1/sources/bank", source, nil); err != nil {
		return err
	}
	if err := r.await("the snapshot", func() bool {
		var status struct{ State string }
		return r.call(http.MethodGet, "/v1/sources/bank", nil, &status) == nil && status.State == "streaming"
	}); err != nil {
		return err
	}
	for _, job := range [][2]string{
		{"topics/alerts", `{"partitions": 1}`},
		{"alerts/high-value", `{"input": "payments", "customer": "value.joins.customer.id", "id": "value.after.id",
			"amount": "value.after.amount", "currency": "value.after.currency", "threshold": "value.joins.threshold.amount"}`},
		{"enrichers/payments", `{"input": "bank", "output": "payments", "filter": "value.source.table == 'transactions' && value.op == 'c'",
			"joins": [{"name": "account", "table": "public.accounts", "key": "value.after.account_id"},
			{"name": "customer", "table": "public.customers", "key": "value.joins.account.customer_id"},
			{"name": "threshold", "table": "public.alert_thresholds", "key": "[value.joins.customer.id, value.after.currency]"}]}`},
	} {
		if err := r.call(http.MethodPut, "/v1/"+job[0], job[1], nil); err != nil {
			return err
		}
	}
	return nil
}

// changeBank need not know whether its change took effect, since the oracle does.
func (w *writer) changeBank() {
	if _, err := w.bank.pool.Exec(w.ctx, myBank.RandomSQL(w.random)); err == nil {
		w.add(sqlWrites, 1)
	}
}

type changeEvent struct {
	Key   string
	Value struct {
		Op     string
		After  row
		Source struct{ Table string }
	}
}

// loggedChange is a row of change_log.
type loggedChange struct {
	Op, Table, Key string
	After          row
}

// awaitCapture makes a last change, and waits until it has become an event.
func (r *run) awaitCapture() error {
	testpg.Exec(r.t, r.bank.dsn, `INSERT INTO customers VALUES (0, 'the last change')`)
	var next int64
	return r.await("the last change", func() bool {
		reply, _ := readPage[struct{ Key string }](r, bankLog, next, 10_000)
		next = max(next, reply.Next)
		return slices.Contains(reply.Events, struct{ Key string }{"public.customers:0"})
	})
}

func (r *run) readBank() error {
	b := &r.history.Bank
	events, _, err := readPartition[changeEvent](r, bankLog, 0)
	if err != nil {
		return err
	}
	for _, e := range events {
		b.Changes = append(b.Changes, history.Change{Op: e.Value.Op, Key: e.Key, Row: e.Value.After.text(e.Value.Source.Table)})
	}
	for _, c := range testpg.Value[[]loggedChange](r.t, r.bank.dsn, `SELECT jsonb_agg(c ORDER BY n) FROM change_log c`) {
		b.Logged = append(b.Logged, history.Change{Op: c.Op, Key: c.Key, Row: c.After.text(c.Table)})
		if c.Op == "u" {
			r.add(updates, 1)
		}
	}
	for _, table := range bankTables {
		for _, row := range testpg.Value[[]row](r.t, r.bank.dsn, `SELECT jsonb_agg(t) FROM `+table+` t`) {
			b.Rows = append(b.Rows, row.text(table))
		}
	}

	raised, _, err := readPartition[struct{ Value row }](r, history.Partition{Topic: "alerts"}, 0)
	for _, alert := range raised {
		v := alert.Value
		b.Alerts = append(b.Alerts, strings.Join([]string{v.at("transaction_id"), v.at("customer_id"), v.at("amount"), v.at("currency"), v.at("threshold")}, " "))
	}
	b.Due = testpg.Value[[]string](r.t, r.bank.dsn, `SELECT array_agg(alert) FROM due`)
	r.add(changes, len(b.Changes))
	r.add(alertsRaised, len(b.Alerts))
	return err
}

// row is a JSON object whose numbers keep their digits.
type row map[string]json.RawMessage

// at returns a column without quotes, since Weir writes a numeric as a string and
// Postgres as a number. They also differ in how they write UTC.
func (r row) at(column string) string {
	var text string
	if string(r[column]) == "null" || json.Unmarshal(r[column], &text) != nil {
		return string(r[column])
	}
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return t.UTC().Format(time.RFC3339Nano)
	}
	return text
}

func (r row) text(table string) string {
	words := []string{table}
	for _, column := range slices.Sorted(maps.Keys(r)) {
		words = append(words, column+"="+r.at(column))
	}
	return strings.Join(words, " ")
}
