package api

import (
	"encoding/base64"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/internal/access"
)

// order is an Avro record with an id and more fields.
func order(fields ...string) string {
	return `{"type": "record", "name": "Order", "namespace": "shop", "fields": [` + strings.Join(append([]string{`{"name": "id", "type": "long"}`}, fields...), ",") + `]}`
}

const (
	totalField = `{"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}}`
	noteField  = `{"name": "note", "type": ["null", "string"], "default": null}`
)

// submission is the body that submits a schema, with more members.
func submission(schema string, members ...string) string {
	return `{` + strings.Join(append(members, fmt.Sprintf(`"schema": %q`, schema)), ",") + `}`
}

func (w *weir) register(subject, schema string, members ...string) reply {
	return w.do("POST /registry/subjects/"+subject+"/versions", submission(schema, members...), "Content-Type: application/vnd.schemaregistry.v1+json")
}

func (r reply) says(want string) {
	r.t.Helper()
	if got := strings.TrimSpace(r.is(200).body); got != want {
		r.t.Errorf("%.200s: got %.500s; want %s", r.request, got, want)
	}
}

func (r reply) holds(fragments ...string) {
	r.t.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(r.body, fragment) {
			r.t.Errorf("%.200s: %.500s lacks %s", r.request, r.body, fragment)
		}
	}
}

// refuses checks for a failure in Confluent's form.
func (r reply) refuses(code int, fragments ...string) {
	r.t.Helper()
	if got := as[confluent.Error](r.is((&confluent.Error{Code: code}).Status())); got.Code != code {
		r.t.Errorf("%.200s: got %s; want the code %d", r.request, r.body, code)
	}
	r.holds(fragments...)
}

func TestASchemaHasOneIDHoweverItIsWrittenAndAcrossRestarts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	inDir := func(s *setup) { s.local.Dir = dir }
	w := start(t, inDir)
	w.do("GET /registry/subjects", "").says(`[]`)
	w.register("a", order()).says(`{"id":1}`)
	const reworded = `{"fields":[{"type":{"type":"long"},"name":"id"}],"name":"shop.Order","type":"record"}`
	w.register("a", reworded).says(`{"id":1}`)
	w.register("a", order(noteField)).says(`{"id":2}`)
	w.register("b%2Fc", order()).says(`{"id":1}`)
	w.register("j", `{"const": "\u003c<"}`, `"schemaType": "JSON"`, `"metadata": {"tags": {}, "properties": null}`).says(`{"id":3}`)
	w.stop()

	w = start(t, inDir)
	w.do("GET /registry/subjects", "").says(`["a","b/c","j"]`)
	w.do("GET /registry/subjects?subjectPrefix=b", "").says(`["b/c"]`)
	w.do("GET /registry/subjects/a/versions", "").says(`[1,2]`)
	w.do("GET /registry/subjects/a/versions/latest", "").holds(`{"subject":"a","version":2,"id":2,"schema":"{\"type\":\"record\"`)
	w.do("POST /registry/subjects/a", submission(reworded)).holds(`"version":1,"id":1`)
	w.do("GET /registry/schemas/ids/3", "").says(`{"schemaType":"JSON","schema":"{\"const\":\"\\u003c<\"}"}`)
	w.do("GET /registry/schemas/ids/1/versions", "").says(`[{"subject":"a","version":1},{"subject":"b/c","version":1}]`)
	w.do("GET /registry/schemas?latestOnly=true&offset=2", "").holds(`[{"subject":"j"`)
	w.register("k", `"string"`).says(`{"id":4}`)

	w.do("GET /registry/subjects/none/versions", "").refuses(40401)
	w.do("GET /registry/subjects/a/versions/3", "").refuses(40402)
	w.do("GET /registry/subjects/a/versions/0", "").refuses(42202)
	w.do("GET /registry/schemas/ids/9", "").refuses(40403)
	w.do("POST /registry/subjects/a", submission(`"int"`)).refuses(40403)
	w.do("GET /registry/nothing", "").refuses(404)
	w.do("POST /registry/subjects/a/versions", `{"schema": `).refuses(400)
	w.do("POST /registry/subjects/a/versions", `{"schema": {}}`).refuses(422, "schema")
	w.register("x", `{"type": "nope"}`).refuses(42201, "nope")
	w.register("x", `syntax = "proto3";`, `"schemaType": "PROTOBUF"`).refuses(42201, "PROTOBUF")
	w.register("x", `"int"`, `"ruleSet": {"domainRules": [{"name": "encrypt"}]}`).refuses(42201, "ruleSet")
	w.register("x", `{"type": "int", "doc": "`+strings.Repeat("x", 600<<10)+`"}`).refuses(42209)
	w.register(":.other:x", `"int"`).refuses(42208, "context")
}

func TestEachLevelAdmitsWhatItPromises(t *testing.T) {
	t.Parallel()
	w := start(t)
	const optional, required, text = `{"name": "n", "type": "int", "default": 0}`, `{"name": "n", "type": "int"}`, `{"name": "n", "type": "string", "default": ""}`
	for i, c := range []struct {
		history   []string
		candidate string
		admitting string
	}{
		{[]string{order()}, order(optional), "BACKWARD BACKWARD_TRANSITIVE FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE"},
		{[]string{order()}, order(required), "FORWARD FORWARD_TRANSITIVE"},
		{[]string{order(required)}, order(), "BACKWARD BACKWARD_TRANSITIVE"},
		{[]string{order(), order(optional)}, order(required), "BACKWARD FORWARD FORWARD_TRANSITIVE FULL"},
		{[]string{order(optional), order()}, order(text), "BACKWARD FORWARD FULL"},
	} {
		for _, level := range strings.Fields("NONE BACKWARD BACKWARD_TRANSITIVE FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE") {
			subject := fmt.Sprint(level, i)
			for _, schema := range c.history {
				w.register(subject, schema).is(200)
			}
			w.do("PUT /registry/config/"+subject, `{"compatibility": "`+level+`"}`).says(`{"compatibility":"` + level + `"}`)
			admitted := level == "NONE" || slices.Contains(strings.Fields(c.admitting), level)
			w.do("POST /registry/compatibility/subjects/"+subject+"/versions", submission(c.candidate)).says(fmt.Sprintf(`{"is_compatible":%t}`, admitted))
			if got := w.register(subject, c.candidate); admitted {
				got.is(200)
			} else {
				got.refuses(40901, level)
			}
		}
	}
	const check = "POST /registry/compatibility/subjects/BACKWARD1/versions/"
	w.do(check+"latest?verbose=true", submission(order(required))).holds(`"is_compatible":false`, "READER_FIELD_MISSING_DEFAULT_VALUE", "/fields/1")
	w.do(check+"1?verbose=true", submission(order())).says(`{"is_compatible":true,"messages":[]}`)
	w.do(check+"9", submission(order())).refuses(40402)
	w.do("POST /registry/compatibility/subjects/new/versions/latest", submission(order())).says(`{"is_compatible":true}`)
	w.register("BACKWARD1", `{}`, `"schemaType": "JSON"`).refuses(40901, "AVRO")

	w.do("GET /registry/config/new", "").refuses(40408)
	w.do("PUT /registry/config", `{"compatibility": "full", "alias": null}`).says(`{"compatibility":"FULL"}`)
	w.do("GET /registry/config/new?defaultToGlobal=true", "").says(`{"compatibilityLevel":"FULL"}`)
	w.do("PUT /registry/config", `{"compatibility": "SOME"}`).refuses(42203)
	w.do("PUT /registry/config", `{"compatibilityGroup": "major"}`).refuses(422, "compatibilityGroup")
	w.do("DELETE /registry/config", "").is(200)
	w.do("GET /registry/config", "").says(`{"compatibilityLevel":"BACKWARD"}`)
}

func TestDeletionIsSoftFirstAndSparesWhatIsReferredTo(t *testing.T) {
	t.Parallel()
	w := start(t)
	const batch, reference = `{"type": "array", "items": "shop.Order"}`, `"references": [{"name": "shop.Order", "subject": "order", "version": -1}]`
	w.register("batch", batch, reference).refuses(42201, "not found")
	w.register("order", order()).says(`{"id":1}`)
	w.register("batch", batch).refuses(42201, "shop.Order")
	w.register("batch", batch, reference).says(`{"id":2}`)
	w.register("order", order(noteField)).says(`{"id":3}`)
	w.do("GET /registry/schemas/ids/2", "").holds(`"subject":"order","version":1`)
	w.do("GET /registry/subjects/order/versions/1/referencedby", "").says(`[2]`)
	w.do("DELETE /registry/subjects/order", "").refuses(42206)

	w.do("DELETE /registry/subjects/order/versions/2?permanent=true", "").refuses(40407)
	w.do("DELETE /registry/subjects/order/versions/latest", "").says(`2`)
	w.do("DELETE /registry/subjects/order/versions/2", "").refuses(40406)
	w.do("GET /registry/subjects/order/versions", "").says(`[1]`)
	w.do("GET /registry/subjects/order/versions?deleted=true", "").says(`[1,2]`)
	w.do("GET /registry/schemas/ids/3", "").is(200)
	w.do("DELETE /registry/subjects/order/versions/2?permanent=true", "").says(`2`)
	w.do("GET /registry/schemas/ids/3", "").refuses(40403)

	w.do("DELETE /registry/subjects/batch?permanent=true", "").refuses(40405)
	w.do("DELETE /registry/subjects/batch", "").says(`[1]`)
	w.do("DELETE /registry/subjects/batch", "").refuses(40404)
	w.do("DELETE /registry/subjects/order", "").says(`[1]`)
	w.do("GET /registry/subjects?deleted=true", "").says(`["batch","order"]`)
	w.do("DELETE /registry/subjects/order?permanent=true", "").refuses(42206)
	w.do("DELETE /registry/subjects/batch?permanent=true", "").says(`[1]`)
	w.do("DELETE /registry/subjects/order?permanent=true", "").says(`[1]`)
	w.register("order", order()).says(`{"id":4}`)
}

func TestModesFreezeTheRegistryOrImportIntoIt(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.register("a", `"int"`, `"id": 70`).refuses(42205)
	w.do("PUT /registry/mode", `{"mode": "IMPORT"}`).says(`{"mode":"IMPORT"}`)
	w.register("a", `"int"`).refuses(42205)
	w.register("a", `"int"`, `"id": 70`, `"version": 5`).says(`{"id":70}`)
	w.register("a", `"string"`, `"id": 70`).refuses(42205, "another schema")
	w.register("a", `"string"`, `"id": 60`, `"version": 2`).says(`{"id":60}`)
	w.do("PUT /registry/mode", `{"mode": "READONLY"}`).is(200)
	w.register("a", `"long"`).refuses(42205)
	w.register("a", `"int"`).says(`{"id":70}`)
	w.do("DELETE /registry/subjects/a", "").refuses(42205)
	w.do("GET /registry/mode/a", "").refuses(40409)
	w.do("PUT /registry/mode/a", `{"mode": "IMPORT"}`).refuses(42205, "force")
	w.do("PUT /registry/mode/a", `{"mode": "SOME"}`).refuses(42204)
	w.do("PUT /registry/mode/a", `{"mode": "READWRITE"}`).is(200)
	w.register("a", `"long"`).says(`{"id":71}`)
	w.do("GET /registry/subjects/a/versions", "").says(`[2,5,6]`)
}

func TestSubjectsAreScopedByTheirTopics(t *testing.T) {
	t.Parallel()
	w := startGuarded(t)
	publisher, reader, monitor := w.issue(`"publish": ["orders"]`), w.issue(`"consume": ["orders"]`), w.issue(`"monitor": true`)
	w.register("salaries-value", `"int"`).is(200)
	w.register("common", order()).is(200)
	reader.do("GET /registry/subjects/common/versions/1", "").refuses(40301)
	publisher.register("orders-value", `["shop.Order"]`, `"references": [{"name": "shop.Order", "subject": "common", "version": 1}]`).says(`{"id":3}`)
	publisher.register("orders-key", `"int"`).is(200)
	publisher.register("orders-key", `"int"`).is(200)
	publisher.register("salaries-value", `"long"`).refuses(40301)
	reader.register("orders-key", `"long"`).refuses(40301)
	for _, line := range []string{"DELETE /registry/subjects/orders-key", "PUT /registry/config/orders-key", "PUT /registry/mode"} {
		publisher.do(line, "{}").refuses(40301)
	}
	reader.do("GET /registry/subjects", "").says(`["orders-key","orders-value"]`)
	reader.do("GET /registry/schemas/ids/1/subjects", "").says(`["orders-key"]`)
	reader.do("GET /registry/subjects/common/versions/1", "").is(200)
	reader.do("GET /registry/subjects/salaries-value/versions", "").refuses(40301)
	equal(t, strings.Count(w.do("GET /v1/audit", "").body, `/registry/subjects/orders-key/versions","status":200`), 1)

	basic := func(token string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+token))
	}
	w.with("").do("GET /registry/schemas/ids/3", "", basic(reader.token)).is(200)
	w.with("").do("GET /v1/identity", "", basic(reader.token)).fails(401, access.CodeUnauthorized)
	for _, r := range w.server.confluentRoutes() {
		line := r.method + " " + pathParameter.ReplaceAllString(r.path, "1")
		w.with("").do(line, "", basic(adminToken+"x")).refuses(40101)
		monitor.do(line, "").refuses(40301)
	}
}

func TestGatewaysAgreeOnIDsWhileTheRegistryMoves(t *testing.T) {
	g := startTrio(t)
	nodes := []*node{g.entry, g.owner, g.heir}
	far := startOn(t, deaf{g.Gateway("far")}, setup{}, must(net.Listen("tcp", "127.0.0.1:0")))
	replies := make([]reply, 30)
	var all sync.WaitGroup
	for i := range replies {
		all.Go(func() {
			replies[i] = nodes[i%3].register(fmt.Sprint("s", i/2), fmt.Sprintf(`{"type": "int", "doc": "%d"}`, i/2))
			if i%10 == 3 {
				g.MoveTo(nodes[i/10].url)
			}
		})
	}
	all.Wait()
	for i, r := range replies {
		id := as[struct {
			ID int `json:"id"`
		}](r.is(200)).ID
		equal(t, r.body, replies[i^1].body)
		far.do(fmt.Sprintf("GET /registry/schemas/ids/%d/schema", id), "").says(fmt.Sprintf(`{"type":"int","doc":"%d"}`, i/2))
	}
	g.MoveTo(g.owner.url)
	g.heir.do("DELETE /registry/subjects/s0", "").says(`[1]`)
	far.do("GET /registry/subjects/s0/versions", "").refuses(40401)
	g.entry.do("POST /kafka-rest/topics/orders", `{"value_schema": "\"long\"", "records": [{"value": 1}]}`, avroV2).holds(`"value_schema_id":16`)
}
