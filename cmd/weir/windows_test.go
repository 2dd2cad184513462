package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

// windowOracle recomputes, from the table input, what each window must say of each event.
const windowOracle = `
WITH readable AS (
  SELECT n, part, v->>'who' AS who, v->>'ref' AS ref, (v->>'at')::timestamptz AS t, (v->>'amount')::numeric AS amount
  FROM input WHERE v->>'amount' <> 'NaN' AND (v->>'at')::timestamptz < now()
), paired AS (
  SELECT *, lag(t) OVER (PARTITION BY part ORDER BY n) AS previous FROM readable
), clocked AS (
  SELECT *, max(least(t, previous)) FILTER (WHERE t <> previous) OVER (PARTITION BY part ORDER BY n) - interval '20 min' AS closed FROM paired
), judged AS (
  SELECT *, coalesce(CASE kind WHEN 'day' THEN date_trunc('day', t, 'Europe/Berlin') < date_trunc('day', closed, 'Europe/Berlin') ELSE t < closed END, false) AS late
  FROM clocked, unnest(ARRAY['day', 'hour', 'visit']) kind
), ranked AS (
  SELECT *, row_number() OVER (PARTITION BY kind, late, who, ref ORDER BY n) > 1 AS repeated FROM judged
), counted AS (
  SELECT *, array_agg(t) OVER so_far AS times, array_agg(amount) OVER so_far AS amounts
  FROM ranked WHERE NOT late AND NOT repeated WINDOW so_far AS (PARTITION BY kind, who ORDER BY n)
)
SELECT n, kind, CASE WHEN late THEN 'late' ELSE 'duplicate' END AS result FROM ranked WHERE late OR repeated
UNION ALL
SELECT n, kind, (
  SELECT concat_ws(' ', count(*), sum(amount), extract(epoch FROM CASE e.kind
    WHEN 'day' THEN date_trunc('day', e.t, 'Europe/Berlin') WHEN 'hour' THEN e.t - interval '1 hour' ELSE min(x.t) END)::bigint)
  FROM (
    SELECT *, max(visit) FILTER (WHERE t = e.t) OVER () AS own_visit FROM (
      SELECT *, count(*) FILTER (WHERE pause >= interval '30 min') OVER (ORDER BY t) AS visit FROM (
        SELECT *, t - lag(t) OVER (ORDER BY t) AS pause FROM unnest(e.times, e.amounts) u(t, amount)) a) b) x
  WHERE CASE e.kind
    WHEN 'day' THEN date_trunc('day', x.t, 'Europe/Berlin') = date_trunc('day', e.t, 'Europe/Berlin')
    WHEN 'hour' THEN x.t > e.t - interval '1 hour' AND x.t <= e.t
    ELSE visit = own_visit END)
FROM counted e`

type spending struct {
	N      int    `json:"n"`
	Who    string `json:"who"`
	Ref    int    `json:"ref"`
	At     string `json:"at"`
	Amount string `json:"amount"`
}

// randomSpendings cross a change of clocks, in whole minutes so that many fall on a window's edge.
func randomSpendings(random *rand.Rand, count int) []spending {
	all, now := make([]spending, count), time.Date(2021, 3, 26, 20, 0, 0, 0, time.UTC)
	for n := range all {
		now = now.Add(time.Duration(random.IntN(4)) * time.Minute)
		at, amount := now, fmt.Sprintf("%d.%04d", random.Int64N(2e15)-1e15, random.IntN(1e4))
		switch luck := random.IntN(200); {
		case luck < 30:
			at = at.Add(-time.Duration(random.IntN(40)) * time.Minute)
		case luck < 40:
			at = at.Add(-time.Duration(random.IntN(1500)) * time.Minute)
		case luck == 40:
			at = at.AddDate(900, 0, 0)
		case luck == 41:
			amount = "NaN"
		case n%500 == 250:
			at = at.AddDate(2, 0, 0)
		}
		all[n] = spending{Who: fmt.Sprint("c", random.IntN(16)), Ref: n, At: at.Format(time.RFC3339), Amount: amount}
		if n > 10 && n%20 == 0 {
			all[n] = all[n-1-random.IntN(10)]
		}
		all[n].N = n
	}
	return all
}

func TestWindowsEqualSQLThroughKillsAndLateEvents(t *testing.T) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		weir := testweir.Start(t)
		checkWindows(t, weir, 10, func() *testweir.Server { return weir })
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		front, gateways := testweir.StartGateways(t, 2, clusterFlags(t)...)
		checkWindows(t, front, 3, func() *testweir.Server {
			return reporting(t, gateways, `weir_job_state{kind="enricher",name="totals",state="streaming"} 1`)
		})
	})
}

func checkWindows(t *testing.T, weir *testweir.Server, kills int, owner func() *testweir.Server) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	const shared = `"key": "value.who", "id": "value.ref", "time": "value.at", "sum": "value.amount", "grace": "20m", "late": "mark"`
	check(t, weir.Call(http.MethodPut, "/v1/topics/spent", json.RawMessage(`{"partitions": 3}`), nil))
	check(t, weir.Call(http.MethodPut, "/v1/enrichers/totals", json.RawMessage(`{"input": "spent", "output": "totals", "windows": [
		{"name": "day", "tumbling": "1d", "zone": "Europe/Berlin", `+shared+`},
		{"name": "hour", "sliding": "1h", `+shared+`}, {"name": "visit", "session": "30m", `+shared+`}]}`), nil))

	const count, perRequest = 3000, 50
	for round := range slices.Chunk(randomSpendings(random, count), count/kills) {
		victim := owner()
		for part := range slices.Chunk(round, perRequest) {
			type event struct {
				ID    string   `json:"id"`
				Key   string   `json:"key"`
				Value spending `json:"value"`
			}
			var events []event
			for _, s := range part {
				events = append(events, event{fmt.Sprint(s.N), s.Who, s})
			}
			waitFor(t, "a publish", func() bool { return weir.Call(http.MethodPost, "/v1/topics/spent/events", events, nil) == nil })
		}
		time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond)
		victim.Restart()
	}
	owner()
	awaitDrained(t, weir, "enricher.totals")

	dsn := testpg.Shared(t).NewDatabase(t)
	testpg.Exec(t, dsn, `
		CREATE TABLE input AS SELECT (e->'Value'->>'n')::int AS n, e->'Partition' AS part, e->'Value' AS v
		FROM jsonb_array_elements(`+jsonLiteral(t, (&topicReader{weir: weir, topic: "spent"}).readNew(t))+`) e;
		CREATE TABLE got AS SELECT (e->'Value'->>'n')::int AS n, kind, CASE WHEN w ? 'late' THEN 'late' WHEN w ? 'duplicate' THEN 'duplicate'
			ELSE concat_ws(' ', w->>'count', w->>'sum', extract(epoch FROM (w->>'start')::timestamptz)::bigint) END AS result
		FROM jsonb_array_elements(`+jsonLiteral(t, (&topicReader{weir: weir, topic: "totals"}).readNew(t))+`) e, jsonb_each(e->'Value'->'windows') each(kind, w);
		SET jit = off;
		CREATE TABLE due AS `+windowOracle)
	if differences := testpg.Value[string](t, dsn, `SELECT coalesce(string_agg(d::text, e'\n' ORDER BY n, kind), '') FROM (
		SELECT 'missing', * FROM (TABLE due EXCEPT ALL TABLE got) a UNION ALL SELECT 'surplus', * FROM (TABLE got EXCEPT ALL TABLE due) b) d`); differences != "" {
		t.Errorf("the windows differ from SQL:\n%.3000s", differences)
	}
	tally := testpg.Value[[]int](t, dsn, `SELECT ARRAY[count(DISTINCT n), count(*) FILTER (WHERE result = 'duplicate'),
		count(*) FILTER (WHERE result = 'late' AND kind = 'day'), count(*) FILTER (WHERE result = 'late' AND kind = 'hour')] FROM due`)
	dead := len((&topicReader{weir: weir, topic: "enricher.totals.dead"}).readNew(t))
	t.Logf("enriched, duplicates, late for a day, late for an hour: %v; %d dead letters", tally, dead)
	if slices.Contains(tally, 0) || tally[3] > count/2 || dead == 0 || tally[0]+dead != count {
		t.Errorf("the %d events are not all accounted for, or try too little", count)
	}
}

func TestTheDocumentedWindowWorks(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/windows.md")
	check(t, err)
	_, script, _ := strings.Cut(string(page), "```sh\n")
	script, rest, _ := strings.Cut(script, "```")
	_, want, _ := strings.Cut(rest, "```json\n")
	want, _, _ = strings.Cut(want, "```")
	weir := testweir.Start(t)
	output, err := exec.Command("sh", "-ec", strings.ReplaceAll(script, "localhost:8080", weir.Process().Addr)).CombinedOutput()
	compact := func(text string) string { return strings.Join(strings.Fields(text), "") }
	if err != nil || !strings.Contains(compact(string(output)), compact(want)) {
		t.Fatalf("%v\n%s", err, output)
	}
	w := watched{weir, t}
	w.expect(`weir_window_entries{enricher="spending",window="today"}`, 1)
	w.expect(`weir_window_uncounted_events_total{enricher="spending",reason="late",window="today"}`, 0)
	wantExit(t, weir.Dir, 0, "1 entries; not counted: 0 late", "enrichers", "describe", "spending", "--url", "http://"+weir.Process().Addr)
}

func TestMyBankAlertsOnceToABurstAndToADaysSpending(t *testing.T) {
	t.Parallel()
	dsn := migrateBank(t, testpg.Shared(t))
	testpg.Exec(t, dsn, `INSERT INTO customers VALUES (1, 'a'), (2, 'b'); INSERT INTO accounts VALUES (1, 1), (11, 1), (2, 2)`)
	weir := testweir.Start(t, bankFlag(t, dsn))
	awaitJob(t, weir, "sources/bank", "streaming")
	w := watched{weir, t}
	w.send(200, "PUT /v1/customers/2/thresholds/EUR?rule=daily-spend", `{"amount": "100"}`)
	w.send(200, "PUT /v1/customers/2/thresholds/USD?rule=daily-spend", `{"amount": "100"}`)
	w.send(200, "PUT /v1/customers/2/thresholds/count?rule=many-transactions", `{"amount": 50}`)
	w.send(400, "PUT /v1/customers/2/thresholds/EUR?rule=many-transactions", `{"amount": 50}`)
	if reply := w.send(200, "PUT /v1/customers/2/thresholds/EUR", `{"amount": "900"}`); !strings.Contains(reply, `"high-value"`) {
		t.Errorf("with no rule: %s", reply)
	}

	// Each row is an id, an account, an amount, a currency, and minutes since 23:00 in Berlin.
	insert := func(rows string) {
		testpg.Exec(t, dsn, `INSERT INTO transactions SELECT id, account, amount, currency, timestamptz '2021-07-01 21:00Z' + m * interval '1 min'
			FROM (`+rows+`) r(id, account, amount, currency, m)`)
		inserted := testpg.Value[int64](t, dsn, `SELECT count(*) FROM transactions`)
		waitFor(t, "the transactions", func() bool { return countEvents(weir, "activity") == inserted })
		awaitDrained(t, weir, "alerts.many-transactions", "alerts.daily-spend", "alerts.high-value")
		weir.Restart()
	}
	insert(`SELECT i, 1 + i % 2 * 10, -1, 'EUR', i FROM generate_series(1, 8) i`)
	insert(`SELECT i, 1, -1, 'EUR', i FROM generate_series(9, 27) i WHERE i NOT BETWEEN 12 AND 20`)
	insert(`VALUES (101, 2, -60, 'EUR', 30), (102, 2, -60, 'USD', 30), (103, 2, 1000, 'EUR', 31), (104, 2, -40, 'EUR', 32),
		(105, 2, -0.0001, 'EUR', 33), (106, 2, -5, 'EUR', 34)`)
	w.send(200, "PUT /v1/customers/2/thresholds/EUR?rule=daily-spend", `{"amount": "110"}`)
	insert(`VALUES (107, 2, -1, 'EUR', 35), (108, 2, -5, 'EUR', 36), (109, 2, -70, 'EUR', 60), (110, 2, -70, 'EUR', 61), (111, 2, -900, 'EUR', -9000)`)

	for query, want := range map[string]string{
		"1/alerts?rule=many-transactions": "[{{26 6  5}} {{6 6  5}}]",
		"2/alerts?rule=many-transactions": "[]",
		"1/alerts?rule=daily-spend":       "[]",
		"2/alerts?rule=daily-spend":       "[{{110 2 -140.0000 110}} {{108 6 -111.0001 110}} {{105 3 -100.0001 100}}]",
		"2/alerts":                        "[{{111 0 -900.0000 900.0000}} {{103 0 1000.0000 900.0000}}]",
	} {
		var history struct {
			Alerts []struct {
				Value struct {
					ID                int `json:"transaction_id"`
					Count             int
					Amount, Threshold string
				}
			}
		}
		check(t, weir.Call(http.MethodGet, "/v1/customers/"+query, nil, &history))
		if got := fmt.Sprint(history.Alerts); got != want {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
}
