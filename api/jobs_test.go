package api

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testpg"
)

// shop returns a database with one order, whose DSN holds the password "hunter2".
func shop(t *testing.T, server *testpg.Server) (dsn string) {
	dsn = server.NewDatabase(t)
	testpg.Exec(t, dsn, `CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1); CREATE TABLE keyless (n int)`)
	return strings.Replace(dsn, "@", ":hunter2@", 1)
}

func sourceOf(dsn, table string) string {
	return fmt.Sprintf(`{"postgres": %q, "tables": [%q]}`, dsn, table)
}

func (w *weir) awaitStreaming(events int64) {
	w.t.Helper()
	eventually(w.t, "the source is streaming", func() bool {
		source := as[sourceDescription](w.do("GET /v1/sources/shop", "").is(200))
		return source.State == "streaming" && source.Events >= events
	})
}

func TestSourceIsManagedWithoutShowingItsPassword(t *testing.T) {
	dsn := shop(t, testpg.Shared(t))
	w := start(t)
	plan := as[sourcePlan](w.do("PUT /v1/sources/shop?dry_run=true", sourceOf(dsn, "orders")).is(200))
	equal(t, strings.Contains(strings.Join(plan.SQL, ";"), "CREATE PUBLICATION"), true)
	w.do("GET /v1/sources/shop", "").fails(404, supervise.CodeNotFound)
	equal(t, testpg.Value[int](t, dsn, `SELECT count(*) FROM pg_publication`), 0)

	created := w.do("PUT /v1/sources/shop", sourceOf(dsn, "orders")).is(201)
	w.awaitStreaming(1)
	listed := w.do("GET /v1/sources", "").is(200)
	equal(t, len(as[sourceList](listed).Sources), 1)
	equal(t, strings.Contains(created.body+listed.body, "hunter2"), false)

	w.do("PUT /v1/sources/shop", string(must(json.Marshal(as[sourceDescription](created).Definition)))).is(200)
	equal(t, must(w.server.opts.Sources.Status("shop")).Definition.Postgres, dsn)

	w.do("POST /v1/sources/shop/retry", "").is(200)
	w.do("POST /v1/sources/shop/snapshot", `{"tables": ["public.orders"]}`).is(200)
	w.awaitStreaming(2)

	w.do("DELETE /v1/sources/shop", "").is(204)
	equal(t, w.do("GET /v1/sources", "").is(200).body, `{"sources":[]}`+"\n")
	equal(t, testpg.Value[int](t, dsn, `SELECT count(*) FROM pg_publication`), 0)
}

func TestSharedTopicKeepsItsOrder(t *testing.T) {
	dsn := shop(t, testpg.Shared(t))
	w := start(t)
	w.do("PUT /v1/sources/ordered", fmt.Sprintf(`{"postgres": %q, "tables": ["orders"], "topic": "all"}`, dsn)).is(201)
	w.do("PUT /v1/topics/all", `{"partitions": 2}`).fails(400, broker.CodeInvalidConfig, "commit order")
	w.do("PUT /v1/topics/all", `{"compact": true}`).fails(400, broker.CodeInvalidConfig, "commit order")
	w.do("PUT /v1/topics/all", `{"retention": "30d"}`).is(200)
}

func TestJobIsPausedWhileItsDatabaseIsDown(t *testing.T) {
	server := testpg.Start(t)
	dsn := shop(t, server)
	w := start(t)
	w.do("PUT /v1/sources/shop", `{"paused": true}`).fails(404, supervise.CodeNotFound)
	w.do("PUT /v1/sources/shop", sourceOf(dsn, "orders")).is(201)
	w.awaitStreaming(1)

	server.Stop(testpg.Fast)
	equal(t, as[sourceDescription](w.do("PUT /v1/sources/shop", `{"paused": true}`).is(200)).State, "paused")
	server.Restart()
	testpg.Exec(t, dsn, `INSERT INTO orders VALUES (2)`)
	w.do("PUT /v1/sources/shop", `{"paused": false}`).is(200)
	w.awaitStreaming(2)
}

func TestMistakeInADefinitionIsRefusedWithFieldAndLine(t *testing.T) {
	dsn := shop(t, testpg.Shared(t))
	w := start(t)
	put := func(rest string) reply {
		return w.do("PUT /v1/sources/shop", fmt.Sprintf("{\"postgres\": %q,\n%s}", dsn, rest))
	}
	put(`"tabels": []`).fails(400, broker.CodeInvalidRequest, "line 2", `did you mean "tables"`)
	put(`"columns": []`).fails(400, broker.CodeInvalidRequest, "line 2", `"columns" must be an object`)
	put(`"snapshot": 1`).fails(400, broker.CodeInvalidRequest, "line 2", "true, false or a list")
	put("\"tables\": [\"orders\",\n\"a.b.c.d\"]").fails(400, broker.CodeInvalidConfig, "line 3", "tables[1]")
	put(`"tables": ["keyless"]`).fails(422, supervise.CodeUnusable, "keyless")
	w.do("PUT /v1/sources/shop", "").fails(400, broker.CodeInvalidRequest, "empty")
	w.do("PUT /v1/sources/__weir", "{}").fails(400, broker.CodeInvalidName)
	w.storedNothing()
}

func TestSecretIsRestoredOnlyWhereItsStandInIsRepeated(t *testing.T) {
	const (
		stored = `{"dsn":"pw@db","key":"k","joins":[{"name":"a","token":"ta"},{"name":"b","token":"tb"}]}`
		shown  = `{"dsn":"***@db","joins":[{"name":"a","token":"***"},{"name":"b","token":"***"}]}`
	)
	for given, want := range map[string]string{
		shown:                          stored,
		`{"dsn":"new@db","key":"new"}`: `{"dsn":"new@db","key":"new"}`,
		`{"dsn":"***@db","key":null}`:  `{"dsn":"pw@db","key":null}`,
		`{"joins":[{"name":"b","token":"***"},{"name":"a"},{"name":"c","token":"tc"}]}`: `{"key":"k","joins":[{"name":"b","token":"tb"},{"name":"a"},{"name":"c","token":"tc"}]}`,
	} {
		if got := restoreSecrets([]byte(given), []byte(shown), []byte(stored)); !sameJSON(got, []byte(want)) {
			t.Errorf("%s became %s; want %s", given, got, want)
		}
	}
}
