package enrich

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/units"
)

func (f *fixture) wantUnusable(d Definition, words string) {
	f.Helper()
	if _, err := f.service.Put(f.Context(), "e", d); broker.CodeOf(err) != supervise.CodeUnusable || !strings.Contains(err.Error(), words) {
		f.Fatalf("got %v, want it unusable for %q", err, words)
	}
}

func TestTopicJoinSeesTheLatestValue(t *testing.T) {
	f := setUp(t)
	d := joining(Join{Topic: "rates"})
	f.wantUnusable(d, `no compacted topic "rates"`)
	config := topicConfig()
	config.Partitions, config.Compact = 3, true
	_, err := f.engine.CreateTopic(t.Context(), "rates", config)
	f.must(err)
	f.publishTo("rates", event("EUR", `1.0`), event("EUR", `1.10`), event("USD", `2`), event("bad", `{`))
	f.put(d)
	f.ask(`"EUR"`, `"USD"`, `"bad"`)
	f.drain()
	f.publishTo("rates", broker.Event{Key: []byte("USD")}, event("7", `{"a":1}`))
	f.ask(`"USD"`)
	f.drain()
	f.reboot(func() {})
	f.ask(`7`, `"USD"`)
	f.wantJoins(`{"row":1.10}`, `{"row":2}`, `{"row":null}`, `{"row":{"a":1}}`, `{"row":null}`)
	f.wantDead("is not JSON")
}

func TestADeclaredEnricherMissesNothingWhileItCannotJoin(t *testing.T) {
	f := setUp(t)
	d := joining(Join{Topic: "rates"})
	d.Start = startLatest
	f.ask(`"old"`)
	f.must(f.service.Declare(t.Context(), "e", paused(d)))
	f.ask(`"EUR"`, `"bad"`)
	_, err := f.engine.UpdateTopic(t.Context(), f.topic("rates").ID, func(c *broker.TopicConfig) { c.Compact = true })
	f.must(err)
	f.publishTo("rates", event("EUR", `1`), event("bad", `{`))
	f.must(f.service.Declare(t.Context(), "e", d))
	f.wantJoins(`{"row":1}`)
	f.wantState(supervise.Streaming, "dead-lettered", "is not JSON")
}

func TestTableJoinNeedsOneOrderedPartition(t *testing.T) {
	f := setUp(t)
	_, err := f.engine.UpdateTopic(t.Context(), f.topic("in").ID, func(c *broker.TopicConfig) { c.Partitions = 2 })
	f.must(err)
	f.wantUnusable(payments(), "one partition")
}

// timeOut asks for a key that gets no answer, and then gives the join a timeout
// that no other key will meet, however busy the machine.
func (f *fixture) timeOut(d Definition, slowKey string) {
	f.Helper()
	d.Joins = slices.Clone(d.Joins)
	d.Joins[0].Timeout = units.Duration(500 * time.Millisecond)
	f.must(f.service.Declare(f.Context(), "e", d)) // which, unlike Put, a slow connection cannot fail
	f.ask(slowKey)
	f.drain()
	d.Joins = slices.Clone(d.Joins)
	d.Joins[0].Timeout = units.Duration(maxTimeout)
	f.put(d)
}

func sqlJoin(dsn, query string) Definition {
	return joining(Join{SQL: &SQLJoin{Postgres: dsn, Query: query}})
}

func TestSQLJoinTakesKeysAsParameters(t *testing.T) {
	f, dsn := setUp(t), testpg.Shared(t).NewDatabase(t)
	testpg.Exec(t, dsn, `create table t (id int, name text, amount numeric);
		insert into t values (1, 'O''Neil', 10.50), (2, 'twin', 1), (2, 'twin', 2)`)
	f.wantUnusable(sqlJoin(dsn, "select * from absent where id = $1"), "does not exist")
	f.wantUnusable(sqlJoin(dsn, "delete from t where id = $1 returning id"), "one SELECT")
	f.put(sqlJoin(dsn, "select amount from t where id = $1 and name = $2; "))
	f.ask(`[1, "O'Neil"]`, `[1, "x' or '1'='1"]`, `["one", "x"]`, `[2, "twin"]`, `1`, `[1, "\u0000"]`, `[1, null]`, `["1", "O'Neil"]`)
	f.wantJoins(`{"row":{"amount":10.50}}`, `{"row":null}`, `{"row":null}`, `{"row":{"amount":10.50}}`)
	f.wantDead("invalid input syntax", "more than one row", "parameters", "invalid byte sequence")
}

func TestSQLJoinCannotWrite(t *testing.T) {
	f, dsn := setUp(t), testpg.Shared(t).NewDatabase(t)
	testpg.Exec(t, dsn, `create table t (id int); create function note(int) returns int language sql as 'insert into t values ($1) returning id'`)
	f.put(sqlJoin(dsn, "select note($1)"))
	f.ask(`1`)
	f.wantState(supervise.Retrying, "read-only")
	if n := testpg.Value[int](t, dsn, "select count(*) from t"); n != 0 {
		t.Fatalf("%d rows were written", n)
	}
}

func TestSQLJoinWaitsOutAnOutageButNotASlowKey(t *testing.T) {
	f, server := setUp(t), testpg.Start(t)
	d := sqlJoin(server.DSN("postgres"), "select 1 as n from pg_sleep($1)")
	d.Joins[0].Retries = new(0)
	f.timeOut(d, `3600`)
	f.ask(`0`)
	f.drain()
	server.Stop(testpg.Fast)
	f.ask(`0`)
	f.wantState(supervise.Retrying)
	server.Restart()
	f.wantJoins(`{"row":{"n":1}}`, `{"row":{"n":1}}`)
	f.wantDead("timeout")
}

func TestHTTPJoinTellsMissingFromFailingFromDown(t *testing.T) {
	var flaky, down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch id := strings.TrimPrefix(r.URL.Path, "/rows/"); {
		case down.Load() || r.Header.Get("X-Token") != "secret" || r.URL.RawQuery != "token=secret":
			w.WriteHeader(http.StatusServiceUnavailable)
		case id == "absent":
			w.WriteHeader(http.StatusNotFound)
		case id == "broken" || id == "flaky" && !flaky.Swap(true):
			w.WriteHeader(http.StatusInternalServerError)
		case id == "slow":
			<-r.Context().Done()
		case id == "moved":
			http.Redirect(w, r, "/rows/1", http.StatusFound)
		case id == "page":
			fmt.Fprint(w, "<html>")
		case id == "huge":
			fmt.Fprintf(w, `"%02000000d"`, 0)
		default:
			fmt.Fprintf(w, "{\n\"id\": %q, \"n\": 1.50}", id)
		}
	}))
	defer server.Close()
	f := setUp(t)
	f.timeOut(joining(Join{
		HTTP:    &HTTPJoin{URL: server.URL + "/rows/{key}?token=secret", Headers: map[string]string{"X-Token": "secret"}},
		Retries: new(1),
	}), `"slow"`)
	f.ask(`"a/b?c d#"`, `"absent"`, `"broken"`, `"flaky"`, `"moved"`, `"page"`, `"huge"`, `".."`, `[1,2]`)
	f.drain()
	down.Store(true)
	f.ask(`1`)
	f.wantState(supervise.Retrying, "503")
	status := f.status()
	down.Store(false)
	row := func(id string) string { return `{"row":{"id":"` + id + `","n":1.50}}` }
	f.wantJoins(row("a/b?c d#"), `{"row":null}`, row("flaky"), row("1"))
	f.wantDead("did not answer", "500", "302", "other than JSON", "more than", "another resource", "2 parts")
	if shown := fmt.Sprint(f.reasons(), status.LastError, *status.Definition.Redacted().Joins[0].HTTP); strings.Contains(shown, "secret") {
		t.Fatal(shown)
	}
}

func TestHTTPJoinObeysTheAddressRule(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	f := setUp(t)
	f.reboot(func() { f.allow = nil })
	d := joining(Join{HTTP: &HTTPJoin{URL: server.URL + "/{key}"}, Retries: new(0)})
	f.wantUnusable(d, "--push-allow")
	f.must(f.service.Declare(t.Context(), "e", d))
	f.ask(`1`)
	f.wantState(supervise.Retrying, "--push-allow")
	if requests.Load() > 0 {
		t.Fatal("the server was reached")
	}
}
