package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
)

func TestEnricherThatIsReadAndSentBackKeepsItsSecrets(t *testing.T) {
	directory := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%q", r.Header.Get("Authorization")+" "+r.URL.Query().Get("token"))
	}))
	defer directory.Close()
	w := start(t, func(s *setup) { s.joinAllow = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")} })
	w.createTopic("out")
	created := w.do("PUT /v1/enrichers/e", `{"input": "in", "output": "out", "paused": true, "joins": [{"name": "user", "key": "value.id",
		"http": {"url": "`+directory.URL+`/{key}?token=hunter2", "headers": {"Authorization": "hunter3"}}}]}`).is(201)
	equal(t, strings.Contains(created.body+w.do("GET /v1/enrichers", "").is(200).body, "hunter"), false)

	definition := as[enricherDescription](created).Definition
	definition.Paused, definition.Filter = false, "value.id > 1"
	w.do("PUT /v1/enrichers/e", string(must(json.Marshal(definition)))).is(200)
	w.publish("in", `{"value": {"id": 1}} {"value": {"id": 2}}`)
	hasValues(t, w.read("out", "wait=10s").Events, `{"id":2,"joins":{"user":"hunter3 hunter2"}}`)
	w.do("DELETE /v1/enrichers/e", "").is(204)
}

func TestMistakeInAJoinIsRefusedWithFieldAndLine(t *testing.T) {
	w := start(t)
	put := func(rest string) reply {
		return w.do("PUT /v1/enrichers/e", `{"input": "in", "output": "out", "joins": [
			{"name": "a", "table": "public.a", "key": "value.a"},
			{"name": "b", "table": "public.b",
			`+rest+`}]}`)
	}
	put(`"key": "value.("`).fails(400, broker.CodeInvalidConfig, "line 4: joins[1].key")
	put(`"missing": "drop"`).fails(400, broker.CodeInvalidConfig, "line 3: joins[1].key")
	put(`"timeout": 5`).fails(400, broker.CodeInvalidRequest, "line 4", "with a unit")
	put(`"timeout": "soon"`).fails(400, broker.CodeInvalidRequest, "line 4", "soon")
	w.storedNothing()
}
