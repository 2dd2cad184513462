package enrich

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testengine"
)

func TestSeeksMoveTheTablesWithTheGroup(t *testing.T) {
	f := setUp(t)
	f.put(payments())
	f.publish(account(1, "a"), payment(1), payment(2), account(1, "b"), account(2, "c"), payment(1))
	f.drain()
	f.seek(1)
	once := []string{joined("a"), noAccount, joined("b")}
	f.wantJoins(append(once, once...)...)

	f.put(paused(payments()))
	f.publish(payment(1), account(1, "skipped"), payment(1))
	f.seek(8 + marker)
	f.put(payments())
	f.wantJoins(append(append(once, once...), joined("skipped"))...)
}

func TestTablesSeeWhatTheGroupsFilterHides(t *testing.T) {
	f := setUp(t)
	f.put(paused(payments()))
	_, _, err := f.groups.Put(t.Context(), group, func(s *groups.Settings) { s.Filter = `key.contains("transactions")` })
	f.must(err)
	f.publish(account(1, "a"), payment(1), account(1, "b"), payment(1))
	f.put(payments())
	f.wantJoins(joined("a"), joined("b"))
}

func TestEnricherThatStartsAtTheLatestKnowsEarlierRows(t *testing.T) {
	f := setUp(t)
	f.publish(account(1, "a"), payment(1))
	d := payments()
	d.Start = startLatest
	f.put(d)
	f.publish(payment(1))
	f.wantJoins(joined("a"))
}

func TestRetentionGapFailsUntilTheRemedyIsFollowed(t *testing.T) {
	f := setUp(t)
	f.put(payments())
	f.publish(account(1, "a"))
	f.drain()
	f.put(paused(payments()))
	f.publish(account(1, "lost"))
	f.expireInput()
	f.publish(payment(1))
	f.put(payments())
	f.wantState(supervise.Failed, fmt.Sprintf("to %d before they were read", 1+2*marker), "no snapshot of public.accounts", "seek group")

	f.publish(changeTo("accounts", "t", "", "null"), account(1, "b"), payment(1))
	f.retry()
	f.wantState(supervise.Failed)
	f.seek(5 + 3*marker)
	f.retry()
	f.wantJoins(joined("b"))

	f.seek(2 + 2*marker)
	f.wantState(supervise.Failed, "moved back")
}

func TestNewEnricherFailsIfTheSnapshotIsGone(t *testing.T) {
	f := setUp(t)
	f.publish(account(1, "a"))
	f.expireInput()
	f.publish(payment(1))
	f.put(payments())
	f.wantState(supervise.Failed, "no snapshot of public.accounts")
}

func TestMistakeThatCannotBeRebuiltFromCanBeUndone(t *testing.T) {
	f := setUp(t)
	f.put(payments())
	f.publish(account(1, "a"))
	f.drain()
	f.expireInput()
	f.publish(payment(1))
	f.drain()

	f.seek(1 + marker)
	f.wantState(supervise.Failed, fmt.Sprint("seek it to offset ", 2+2*marker))
	f.seek(2 + 2*marker)
	f.put(myBank())
	f.wantState(supervise.Failed, "public.customers is newly joined")
	f.put(payments())
	f.publish(payment(1))
	f.wantJoins(joined("a"), joined("a"))
}

func TestJoinsCanBeAddedAndRemoved(t *testing.T) {
	f := setUp(t)
	both := payments(Join{Name: "bank", Table: "public.banks", Key: "1"})
	var want []string
	for i, d := range []Definition{payments(), both, payments(), both} {
		f.put(d)
		f.publish(payment(1), changeTo("banks", "u", "1", `{"n":`+string(rune('0'+i))+`}`))
		f.drain()
		if want = append(want, noAccount); i%2 == 1 {
			want[i] = `{"account":null,"bank":{"n":` + string(rune('0'+i-1)) + `}}`
		}
	}
	f.wantJoins(want...)
}

func TestRecreatedInputStartsClean(t *testing.T) {
	f := setUp(t)
	f.put(payments())
	f.publish(account(1, "a"))
	f.drain()
	f.must(f.engine.DeleteTopic(t.Context(), f.topic("in").ID))
	f.publish(payment(2), payment(1))
	f.wantJoins(noAccount, noAccount)
}

func TestDamagedChangelogIsRebuiltFromTheInput(t *testing.T) {
	f := setUp(t)
	f.put(payments())
	f.publish(account(1, "a"))
	f.drain()
	f.put(paused(payments()))
	f.publishTo(changelogOf("e"), broker.Event{Key: []byte("public.accounts" + separator + rowKey("1"))})
	f.put(payments())
	f.publish(payment(1))
	f.wantJoins(joined("a"))
}

func TestRowWhoseChangeARepairGaveUpDoesNotGoBack(t *testing.T) {
	testengine.LocalOnly(t, "repair")
	f := setUp(t)
	f.put(payments())
	for _, name := range []string{"stale", "fresh"} {
		f.publish(account(1, name))
		f.drain()
	}
	segments, err := filepath.Glob(filepath.Join(f.data, "topics", f.topic(changelogOf("e")).ID.String(), "*.log"))
	f.must(err)
	f.reboot(func() {
		data, err := os.ReadFile(segments[0])
		f.must(err)
		f.must(os.WriteFile(segments[0], bytes.Replace(data, []byte("fresh"), []byte("FRESH"), 1), 0o600))
		if report, err := local.Repair(t.Context(), local.Options{Dir: f.data}); err != nil || !report.Has(local.Loss) {
			t.Fatalf("the repair gave %+v, %v", report, err)
		}
	})
	f.publish(payment(1))
	f.wantJoins(joined("fresh"))
}

func TestDeleteLeavesOnlyTheOutput(t *testing.T) {
	f := setUp(t)
	f.put(payments())
	f.publish(account(1, "a"))
	f.drain()
	f.must(f.service.Delete(t.Context(), "e"))
	topics, _ := f.engine.Topics(t.Context())
	state, _ := f.engine.State(t.Context(), "")
	files, _ := os.ReadDir(f.dir)
	if len(topics) != 2 || len(state)+len(files) > 0 {
		t.Fatalf("left %v, %q and %v", topics, state, files)
	}
}
