package enrich

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/alerts/internal/totals"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/units"
)

const tenMinutes = units.Duration(10 * time.Minute)

func recent() Window {
	return Window{Name: "w", Sliding: tenMinutes, Key: "value.who", Sum: "value.amount", Time: "value.at"}
}

func counting(windows ...Window) Definition {
	return Definition{Input: "in", Output: "out", Windows: windows}
}

func spend(minute int, amount string) broker.Event {
	return event("k", fmt.Sprintf(`{"who":7,"amount":%s,"at":%d}`, amount, minute*60_000))
}

// wantTotals compares the window "w" of all the output, as "count sum", "late" or "duplicate".
func (f *fixture) wantTotals(want ...string) {
	f.Helper()
	f.drain()
	var got []string
	for _, r := range f.read("out") {
		var value struct{ Windows struct{ W totals.Totals } }
		f.must(json.Unmarshal(r.Value, &value))
		switch w := value.Windows.W; {
		case w.Late:
			got = append(got, "late")
		case w.Duplicate:
			got = append(got, "duplicate")
		default:
			got = append(got, fmt.Sprint(w.Count, " ", w.Sum))
		}
	}
	if !slices.Equal(got, want) {
		f.Fatalf("totals:\n got %q\nwant %q\ndead letters: %q", got, want, f.reasons())
	}
}

func (f *fixture) windowLogs() []broker.Topic {
	topics, err := f.engine.Topics(f.Context())
	f.must(err)
	return slices.DeleteFunc(topics, func(t broker.Topic) bool { return !strings.HasPrefix(t.Name, windowLogPrefix("e")) })
}

func TestAWindowSeesTheJoinsAndUsesTheEventsTime(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	d := payments()
	d.Windows = []Window{
		{Name: "day", Tumbling: units.Duration(day), Zone: "Asia/Kolkata", Key: "[value.joins.account.name, value.after.currency]"},
		{Name: "other", Session: tenMinutes, Key: "key", Filter: "false"},
	}
	f.put(d)
	e := payment(1)
	e.Time = time.Date(2020, 1, 1, 20, 0, 0, 0, time.UTC)
	f.publish(account(1, "ann"), e)
	f.drain()
	const want = `"windows":{"day":{"key":["ann","EUR"],"start":"2020-01-02T00:00:00+05:30","end":"2020-01-03T00:00:00+05:30",` +
		`"since":"2020-01-02T00:00:00+05:30","count":1},"other":null}}`
	if got := string(f.read("out")[0].Value); !strings.HasSuffix(got, want) {
		t.Fatalf("got %s", got)
	}
}

func TestBadAndLateEventsAreDeadLetteredAndCountedInNoWindow(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	lenient := recent()
	lenient.Grace, lenient.Sliding = new(units.Duration(day)), units.Duration(day)
	strict := recent()
	strict.Name = "strict"
	f.put(counting(lenient, strict))
	f.publish(spend(60, "0.1"), spend(61, `"0.20"`), spend(5, "100"), spend(62, `"NaN"`), spend(62, "1e-60"), spend(1e9, "1"),
		event("k", `{"amount":1,"at":0}`), event("k", `{"who":7,"amount":1,"at":"noon"}`), event("k", `[]`),
		event("k", `{"who":"7","amount":900000000000000.0001,"at":"1970-01-01T02:03:00+01:00"}`))
	f.wantTotals("1 0.1", "2 0.30", "3 900000000000000.3001")
	f.wantDead(`window "strict": the event is late: its time is 1970-01-01T00:05:00Z, and all before 1970-01-01T00:59:00Z is closed`,
		`sum: "NaN" is not`, "more than 40 digits", "more than a day after its arrival", "key: it is missing", `time: "noon" is neither`, "not a JSON object")
	f.await("the count of late events", func() bool { return f.status().Progress.Windows["strict"].Late == 1 })
}

func TestWhatAFullWindowRefusedIsCountedOnceAfterARedrive(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	w := recent()
	w.MaxEntries = 2
	f.put(counting(w))
	f.publish(spend(1, "1"), spend(2, "2"), spend(3, "4"))
	f.wantDead("it is full, with max_entries at 2")
	w.MaxEntries = 3
	f.put(counting(w))
	_, err := f.groups.Redrive(f.Context(), group, 10)
	f.must(err)
	f.wantTotals("1 1", "2 3", "3 7")
}

func TestNeitherARepeatedIDNorASeekCountsTwice(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	w := recent()
	w.ID = "value.amount"
	f.put(counting(w))
	f.publish(spend(1, "1"), spend(2, "2"))
	f.drain()
	f.reboot(func() {})
	f.publish(spend(3, "1"))
	f.wantTotals("1 1", "2 3", "duplicate")

	w.ID = ""
	f.put(counting(w))
	f.publish(spend(4, "8"))
	f.drain()
	_, err := f.groups.Seek(f.Context(), group, groups.Seek{Offsets: []groups.Position{{Topic: "in", Offset: f.read("in")[3].Offset}}})
	f.must(err)
	f.publish(spend(5, "16"))
	f.wantTotals("1 1", "2 3", "duplicate", "1 8", "duplicate", "2 24")
}

func TestExpiredAndAbandonedStateIsRemoved(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	w := recent()
	w.Late = LateMark
	f.put(counting(w))
	f.publish(spend(1, "1"), spend(2, "1"), spend(3, "1"), spend(60, "1"), spend(61, "1"))
	f.await("expiry", func() bool { p := f.status().Progress.Windows["w"]; return p.Entries == 2 && !p.ClosedBefore.IsZero() })
	first := f.windowLogs()[0]
	if removals := slices.DeleteFunc(f.read(first.Name), func(r broker.Record) bool { return r.Value != nil }); len(removals) != 3 {
		t.Fatalf("the changelog has %d tombstones, want 3", len(removals))
	}

	w.Grace = new(units.Duration(day)) // which keeps the state, and cannot bring back what is gone
	f.put(counting(w))
	f.publish(spend(4, "1"), spend(62, "1"))
	f.drain()
	w.Sliding *= 2
	f.put(counting(w))
	f.publish(spend(63, "1"))
	f.wantTotals("1 1", "2 2", "3 3", "1 1", "2 2", "late", "3 3", "1 1")
	if logs := f.windowLogs(); len(logs) != 1 || logs[0].Name == first.Name {
		t.Fatalf("after a change there are the changelogs %v", logs)
	}
	f.must(f.service.Delete(f.Context(), "e"))
	if logs := f.windowLogs(); len(logs) > 0 {
		t.Fatalf("deleting left %v", logs)
	}
}

func TestMistakesInAWindowNameTheirField(t *testing.T) {
	for want, spoil := range map[string]func(*Window){
		"windows[0]: give exactly one": func(w *Window) { w.Session = tenMinutes },
		"windows[0].sliding":           func(w *Window) { w.Sliding = 1 },
		"windows[0].name":              func(w *Window) { w.Name = "a b" },
		"windows[0].key":               func(w *Window) { w.Key = "" },
		"windows[0].sum":               func(w *Window) { w.Sum = "value." },
		"windows[0].filter":            func(w *Window) { w.Filter = "1" },
		"windows[0].late":              func(w *Window) { w.Late = "drop" },
		"windows[0].grace":             func(w *Window) { w.Grace = new(-tenMinutes) },
		"windows[0].max_entries":       func(w *Window) { w.MaxEntries = -1 },
		"IANA":                         func(w *Window) { w.Zone = "Local" },
		"Mars":                         func(w *Window) { w.Zone = "Mars/Olympus" },
		"only in whole days":           func(w *Window) { w.Zone, w.Sliding, w.Tumbling = "Europe/Berlin", 0, tenMinutes },
	} {
		w := recent()
		spoil(&w)
		if err := counting(w).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
