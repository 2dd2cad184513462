package cdc

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testpg"
)

func TestCasesByStream(t *testing.T) {
	forEachCaseFile(t, func(f *fixture, file caseFile, d Definition) {
		d.Snapshot.Off = true
		f.capture(d)
		f.psql(file.values + file.changes)
		f.expectOutcomes(outcomesIn(f, file.values+file.changes), f.outcomes(d.Topic))
	})
}

// The source connects only after the database's defaults have turned unfriendly,
// and finds the catalog as the last statement left it.
func TestCasesFromABacklog(t *testing.T) {
	forEachCaseFile(t, func(f *fixture, file caseFile, d Definition) {
		d.Snapshot.Off = true
		f.capture(d)
		paused := d
		paused.Paused = true
		f.must(f.put(paused))
		f.awaitState(supervise.Paused)
		f.psql(file.values + file.changes)
		f.capture(d)
		f.expectOutcomes(outcomesIn(f, file.values+file.changes), f.outcomes(d.Topic))
	})
}

func TestCasesBySnapshot(t *testing.T) {
	forEachCaseFile(t, func(f *fixture, file caseFile, d Definition) {
		f.psql(file.values)
		f.capture(d)
		want, got := outcomesIn(f, file.values), f.outcomes(d.Topic)
		for i := range want {
			want[i].Op = "r"
		}
		byTable := func(a, b outcome) int { return strings.Compare(a.Table, b.Table) }
		slices.SortStableFunc(want, byTable)
		slices.SortStableFunc(got, byTable)
		f.expectOutcomes(want, got)
	})
}

// caseFile is a script in testdata, whose format cases.sql describes.
type caseFile struct {
	// values only inserts rows. changes follows it, and does anything.
	values, changes string
}

// forEachCaseFile runs each script up to where capture begins, then test.
func forEachCaseFile(t *testing.T, test func(*fixture, caseFile, Definition)) {
	for _, name := range []string{"cases.sql", "shapes.sql"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "")
			script, err := os.ReadFile("testdata/" + name)
			f.must(err)
			var file caseFile
			setup, rest, _ := strings.Cut(string(script), "\n-- @capture\n")
			file.values, file.changes, _ = strings.Cut(rest, "\n-- @stream-only\n")
			f.psql(setup)
			test(f, file, Definition{Publication: "cdc_cases", Topic: "cases"})
		})
	}
}

func (f *fixture) psql(script string) {
	f.t.Helper()
	cmd := exec.CommandContext(f.t.Context(), testpg.Shared(f.t).Bin("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", f.dsn)
	cmd.Stdin = strings.NewReader("SET client_encoding = 'UTF8'; SET lc_monetary = 'C';\n" + script)
	if out, err := cmd.CombinedOutput(); err != nil {
		f.t.Fatalf("psql: %v\n%s", err, out)
	}
}

// outcome is what a case says of an event. Rows are compared as text, so each
// digit and the order of the columns count.
type outcome struct {
	Op, Table     string
	Key           string          `json:",omitempty"`
	Before, After json.RawMessage `json:",omitempty"`
	Unchanged     []string        `json:",omitempty"`
	Moved         bool            `json:",omitempty"`
}

func outcomesIn(f *fixture, script string) (want []outcome) {
	f.t.Helper()
	repeat := regexp.MustCompile(`\{"\$repeat":\["(\w+)",(\d+)\]\}`)
	for line := range strings.Lines(script) {
		line, ok := strings.CutPrefix(line, "-- => ")
		if !ok {
			continue
		}
		for _, m := range repeat.FindAllStringSubmatch(line, -1) {
			n, _ := strconv.Atoi(m[2])
			line = strings.Replace(line, m[0], `"`+strings.Repeat(m[1], n)+`"`, 1)
		}
		var o outcome
		f.must(json.Unmarshal([]byte(line), &o))
		want = append(want, o)
	}
	if len(want) == 0 {
		f.t.Fatal("the script expects nothing")
	}
	return want
}

// outcomes returns everything committed so far, from a shared topic.
func (f *fixture) outcomes(topic string) (got []outcome) {
	f.t.Helper()
	f.catchUp()
	for _, e := range f.events(topic) {
		if bytes.ContainsAny(e.Value, "\r\n") {
			f.t.Errorf("a value has several lines: %s", e.Value)
		}
		got = append(got, outcome{
			Op: e.Op, Table: e.Source.Table, Key: strings.TrimPrefix(string(e.Key), e.Source.Schema+"."+e.Source.Table+":"),
			Before: unlessNull(e.Before), After: unlessNull(e.After), Unchanged: e.Unchanged, Moved: e.Moved,
		})
	}
	return got
}

func unlessNull(row json.RawMessage) json.RawMessage {
	if string(row) == "null" {
		return nil
	}
	return row
}

func (f *fixture) expectOutcomes(want, got []outcome) {
	f.t.Helper()
	text := func(o outcome) string {
		b, err := json.Marshal(o)
		f.must(err)
		return string(b)
	}
	for i := range min(len(want), len(got)) {
		if want[i].Key == "" {
			got[i].Key = ""
		}
		if text(got[i]) != text(want[i]) {
			f.t.Fatalf("event %d:\n got %.1000s\nwant %.1000s", i, text(got[i]), text(want[i]))
		}
	}
	if len(got) != len(want) {
		f.t.Fatalf("got %d events, want %d", len(got), len(want))
	}
}
