package alerts

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/eventweir/weir/alerts/internal/thresholds"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testpg"
)

func (f *fixture) setThreshold(customer, currency, amount string) string {
	f.Helper()
	stored, err := f.PutThreshold(f.Context(), "", customer, currency, amount)
	f.check(err)
	if got, err := f.Threshold(f.Context(), name, customer, currency); err != nil || got != stored {
		f.Fatalf("put %+v, and got %+v, %v", stored, got, err)
	}
	return stored.Amount
}

func TestThresholdsInATopicApplyAtOnceInTheirCurrency(t *testing.T) {
	f := newFixture(t)
	f.put(name, plain())
	f.setThreshold("7", "EUR", "500.00")
	f.setThreshold("8", "USD", "1")
	f.feed(payment(7, 1, "499.99"), payment(7, 2, "500"), payment(8, 3, "50"), payment(8, 4, "100"))
	f.setThreshold("7", "EUR", "10")
	f.reboot()
	f.feed(payment(7, 5, "10"))
	for range 2 {
		f.check(f.DeleteThreshold(t.Context(), "", "7", "EUR"))
	}
	f.feed(payment(7, 6, "10"), payment(7, 7, "100"))
	f.wantAlerts(2, 4, 5, 7)

	_, err := f.Threshold(t.Context(), "", "7", "EUR")
	f.refused(err, CodeThresholdNotFound, "no threshold")
	for _, amount := range []string{"", "NaN", "-1", "ten"} {
		_, err := f.PutThreshold(t.Context(), "", "7", "EUR", amount)
		f.refused(err, broker.CodeInvalidRequest, "amount: ")
	}
	if topic, err := f.engine.Topic(t.Context(), thresholdsTopic(name)); err != nil || !topic.Config.Compact || topic.Config.Retention != broker.Forever {
		t.Errorf("the topic is %+v, %v", topic, err)
	}
}

func TestOneOfSeveralRulesMustBeChosen(t *testing.T) {
	f := newFixture(t)
	_, err := f.Threshold(t.Context(), "", "7", "EUR")
	f.refused(err, supervise.CodeNotFound, "no alert rule")
	f.put(name, plain())
	f.put("joined", joined())
	for rule, code := range map[string]broker.Code{
		"": broker.CodeInvalidRequest, "other": supervise.CodeNotFound, "joined": supervise.CodeUnusable, name: CodeThresholdNotFound,
	} {
		_, err := f.Threshold(t.Context(), rule, "7", "EUR")
		f.refused(err, code, "")
	}
}

func inTable(dsn, table string) Definition {
	d := joined()
	d.Thresholds = &Table{Postgres: dsn, Table: table, CustomerColumn: "Who", AmountColumn: `how "much"`}
	return d
}

func newDatabase(t *testing.T) string {
	dsn := testpg.Shared(t).NewDatabase(t)
	testpg.Exec(t, dsn, `
		CREATE TABLE people (id bigint PRIMARY KEY);
		INSERT INTO people VALUES (7);
		CREATE TABLE "Limits" ("Who" bigint REFERENCES people, currency text, "how ""much""" numeric(19,4), PRIMARY KEY ("Who", currency));
		CREATE TABLE keyless (LIKE "Limits");`)
	return dsn
}

func TestThresholdsAreWrittenToTheRulesTable(t *testing.T) {
	f := newFixture(t)
	dsn := newDatabase(t)
	f.put(name, inTable(dsn, "public.Limits"))
	f.setThreshold("7", "EUR", "1")
	f.setThreshold("7", "o'clock; --", "2")
	if got := f.setThreshold("7", "EUR", "999999999999999.99"); got != "999999999999999.9900" {
		t.Errorf("stored %s", got)
	}
	for _, c := range []struct {
		customer, amount string
		code             broker.Code
	}{
		{"8", "1", CodeCustomerNotFound}, {"seven", "1", broker.CodeInvalidRequest},
		{"7", "1.00005", broker.CodeInvalidRequest}, {"7", "1e20", broker.CodeInvalidRequest},
	} {
		_, err := f.PutThreshold(t.Context(), "", c.customer, "EUR", c.amount)
		f.refused(err, c.code, "")
	}
	const rows = `SELECT string_agg(currency || '=' || "how ""much""", ' ' ORDER BY currency) FROM "Limits"`
	if got := testpg.Value[string](t, dsn, rows); got != "EUR=999999999999999.9900 o'clock; --=2.0000" {
		t.Errorf("the table holds %s", got)
	}
	for _, customer := range []string{"7", "7", "seven"} {
		f.check(f.DeleteThreshold(t.Context(), "", customer, "EUR"))
		_, err := f.Threshold(t.Context(), "", customer, "EUR")
		f.refused(err, CodeThresholdNotFound, "")
	}

	moved := newDatabase(t)
	f.put(name, inTable(moved, "Limits"))
	f.setThreshold("7", "USD", "3")
	if got := testpg.Value[string](t, moved, rows); got != "USD=3.0000" {
		t.Errorf("the new table holds %s", got)
	}
}

func TestAnUnfitTableIsRefusedWithTheRemedy(t *testing.T) {
	f := newFixture(t)
	dsn := newDatabase(t)
	testpg.Exec(t, dsn, `DROP ROLE IF EXISTS onlooker; CREATE ROLE onlooker LOGIN`)
	with := func(option string) string {
		if strings.Contains(dsn, "?") {
			return dsn + "&" + option
		}
		return dsn + "?" + option
	}
	for remedy, d := range map[string]Definition{
		"create what is missing":     inTable(dsn, "absent"),
		"add one on (Who, currency)": inTable(dsn, "keyless"),
		"keeps them in a topic":      inTable(with("default_transaction_read_only=on"), "Limits"),
		"grant SELECT":               inTable(with("user=onlooker"), "Limits"),
	} {
		_, err := f.Put(t.Context(), name, d)
		f.refused(err, supervise.CodeUnusable, remedy)
	}
	if names, _ := f.groups.Names(t.Context()); len(names) > 0 {
		t.Errorf("refused rules left the groups %v", names)
	}
}

func TestADeclaredRuleAlertsWhileItsDatabaseIsDown(t *testing.T) {
	f := newFixture(t)
	listener := listen(t, func(net.Conn) {})
	d := inTable("postgres://bank:hunter2@"+listener+"/bank", "Limits")
	d.DefaultThreshold = "100"
	f.check(f.Declare(t.Context(), name, d))
	f.feed(payment(7, 1, "900"))
	f.wantAlerts(1)
	_, err := f.PutThreshold(t.Context(), "", "7", "EUR", "1")
	if f.refused(err, broker.CodeUnavailable, "unavailable"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error shows the password: %v", err)
	}
}

func TestADeclaredRuleReportsAnUnfitTable(t *testing.T) {
	f := newFixture(t)
	f.check(f.Declare(t.Context(), name, inTable(newDatabase(t), "keyless")))
	f.awaitWarning("add one on (Who, currency)")
}

func TestOneCustomerCannotFillTheMemoryWithThresholds(t *testing.T) {
	f := newFixture(t)
	f.put(name, plain())
	for i := range thresholds.MaxCurrencies {
		f.setThreshold("7", fmt.Sprint(i), "1")
	}
	_, err := f.PutThreshold(t.Context(), "", "7", "EUR", "1")
	f.refused(err, broker.CodeLimitReached, "delete one")
	f.setThreshold("7", "0", "2")
	f.setThreshold("8", "EUR", "1")
	f.check(f.DeleteThreshold(t.Context(), "", "7", "1"))
	f.setThreshold("7", "EUR", "1")
}
