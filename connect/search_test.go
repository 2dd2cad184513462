package connect_test

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/testengine"
	"github.com/eventweir/weir/internal/testweir"
)

// index is a new index in which "n" is an integer.
type index struct {
	t      *testing.T
	client *http.Client
	server *url.URL // with its login
	name   string
	ca     string
	fake   *fakeSearch
}

// newIndex uses the server at a URL or, with none, a fake behind TLS and a password.
func newIndex(t *testing.T, server string) *index {
	x := &index{t: t, client: http.DefaultClient, name: fmt.Sprint("weir-test-", rand.Uint32())}
	if server == "" {
		x.fake = &fakeSearch{t: t, authorization: "Basic d2VpcjpodW50ZXIy"}
		s := httptest.NewTLSServer(x.fake)
		t.Cleanup(s.Close)
		server, x.client = strings.Replace(s.URL, "//", "//weir:hunter2@", 1), s.Client()
		x.ca = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
	}
	x.server = must(url.Parse(server))
	x.call(http.MethodPut, "", `{"mappings": {"properties": {"n": {"type": "integer"}}}}`)
	t.Cleanup(func() { x.call(http.MethodDelete, "", "") })
	return x
}

func (x *index) call(method, path, body string) []byte {
	request := must(http.NewRequest(method, x.server.JoinPath(x.name).String()+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	reply, err := x.client.Do(request)
	check(x.t, err)
	defer reply.Body.Close()
	return must(io.ReadAll(reply.Body))
}

// sink sets the connector "s", which reads the topic "t".
func (x *index) sink(w *weir, mode string) error {
	password, _ := x.server.User.Password()
	fields := fmt.Sprintf(`"topics": ["t"], "index": %q, "mode": %q, "user": %q, "password": %q`, x.name, mode, x.server.User.Username(), password)
	if x.ca != "" {
		fields += fmt.Sprintf(`, "tls": {"ca": %q}`, x.ca)
	}
	return w.setSink("s", "search", x.server.Scheme+"://"+x.server.Host, fields)
}

// expect checks the "n" of documents, with "-" for one that is absent.
func (x *index) expect(want string, ids ...string) {
	x.t.Helper()
	var got []string
	for _, id := range ids {
		var reply struct {
			Source struct{ N json.Number } `json:"_source"`
		}
		check(x.t, json.Unmarshal(x.call(http.MethodGet, "/_doc/"+url.PathEscape(id), ""), &reply))
		got = append(got, cmp.Or(reply.Source.N.String(), "-"))
	}
	check(x.t, differs("documents", strings.Join(got, " "), want))
}

func TestSearchIndexFollowsKeysAsPartitionsGrow(t *testing.T) {
	t.Parallel()
	x, w := newIndex(t, os.Getenv("WEIR_TEST_SEARCH")), startWeir(t)
	w.create("t", 1)
	w.send(`a {"n": 1}`, "a {\n\"n\": 2}", `b {"n": 3}`, `c {"n": 4}`, `c {"n": "four"}`, `d [5]`, strings.Repeat("k", 513)+` {}`, `"é {"n": 6}`, `never`)
	check(t, x.sink(w, "values"))
	if shown := must(json.Marshal(w.awaitSink("s", 6, 3))); strings.Contains(string(shown), "hunter2") {
		t.Errorf("the password is in %s", shown)
	}
	x.expect("2 3 4 - 6", "a", "b", "c", "d", `"é`)
	w.expectDead("status 400", "not a JSON object", "512 bytes")

	w.create("t", 16)
	w.send(`a {"n": 7}`, `b`, `c {"n": 8}`)
	w.awaitSink("s", 9, 3)
	x.expect("7 - 8", "a", "b", "c")

	w.seekSink(0)
	eventually(t, func() error {
		c := must(w.Connectors().Get(t.Context(), "s"))
		return differs("replayed", c.Events >= 15 && c.Lag == 0 && c.Search.Stale > 0, true)
	})
	x.expect("7 - 8", "a", "b", "c")
}

func TestSearchIndexFollowsChanges(t *testing.T) {
	t.Parallel()
	x, w := newIndex(t, os.Getenv("WEIR_TEST_SEARCH")), startWeir(t)
	w.create("t", 1)
	check(t, x.sink(w, "changes"))
	w.send(change("1", "r", 10, `"after":{"n":1}`), change("2", "c", 20, `"after":{"n":2}`), change("3", "c", 20, `"after":{"n":3}`))
	w.awaitSink("s", 3, 0)
	w.send(change("1", "u", 5, `"after":{"n":0}`), change("2", "u", 20, `"after":{"n":4}`), change("3", "d", 30, `"before":{"n":3}`), "3")
	check(t, differs("stale", w.awaitSink("s", 7, 0).Search.Stale, 1))
	w.send(change("2", "u", 40, `"after":{},"unchanged":["n"]`), change("2", "t", 50, `"after":null`))
	w.awaitSink("s", 7, 2)
	x.expect("1 4 -", "1", "2", "3")
	w.expectDead("REPLICA IDENTITY FULL", "truncated")

	// A seek passes over a delete, and compaction has taken another.
	must(w.Connectors().SetPaused(t.Context(), "s", true))
	w.send(change("1", "d", 60, `"before":{"n":1}`), tombstone("1", 60, `{"id":1}`), change("3", "c", 70, `"after":{"n":5}`), tombstone("2", 75, `{"id":2}`))
	afterDelete := 10 + 3*testengine.Marker()
	w.seekSink(afterDelete)
	must(w.Connectors().SetPaused(t.Context(), "s", false))
	w.awaitSink("s", 10, 2)
	x.expect("- - 5", "1", "2", "3")

	// A tombstone that comes again spares the document's later life.
	w.send(change("1", "c", 80, `"after":{"n":6}`))
	w.awaitSink("s", 11, 2)
	w.seekSink(afterDelete)
	w.awaitSink("s", 15, 2)
	x.expect("6 - 5", "1", "2", "3")

	// A plain tombstone has its delete's version in the next batch too, though higher ones have been written.
	must(w.Connectors().SetPaused(t.Context(), "s", true))
	must(w.SeekGroup(t.Context(), "connector.s", client.Seek{To: "latest"}))
	must(w.Connectors().SetPaused(t.Context(), "s", false))
	for i, event := range []string{change("4", "d", 1, `"before":{"n":7}`), "4", change("4", "c", 2, `"after":{"n":8}`)} {
		w.send(event)
		w.awaitSink("s", int64(16+i), 2)
	}
	x.expect("8", "4")
}

func TestBusySearchServerLosesNothing(t *testing.T) {
	t.Parallel()
	x, w := newIndex(t, ""), startWeir(t)
	tries := map[string]int{}
	x.fake.set(300, func(id string) (int, string) {
		switch tries[id]++; {
		case id == "1" && tries[id] < 3:
			return 429, "es_rejected_execution_exception"
		case id == "2" && tries[id] < 2:
			return 503, "unavailable_shards_exception"
		case id == "3" && tries[id] < 2:
			return 400, "index_closed_exception"
		case id == "4" && tries[id] < 2:
			return 400, "illegal_argument_exception: no write index is defined for alias [a]"
		}
		return 0, ""
	})
	w.create("t", 1)
	w.send(`1 {"n": 1}`, `2 {"n": 2}`, `big {"text": "`+strings.Repeat("x", 300)+`"}`, `3 {"n": 3}`, `4 {"n": 4}`, `1 {"n": 5}`)
	check(t, x.sink(w, "values"))
	w.awaitSink("s", 5, 1)
	x.expect("5 2 3 4", "1", "2", "3", "4")
	w.expectDead("status 413")
}

func TestSearchServerIsCheckedFirst(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(&fakeSearch{t: t, authorization: "ApiKey a2V5"})
	defer server.Close()
	w, guarded, x := startWeir(t), frontOf(t, testweir.Start(t)), newIndex(t, "")
	const fields = `"topics": ["t"], "index": "i", "api_key": `
	x.ca = ""
	for want, err := range map[string]error{
		"refused the login": w.setSink("s", "search", server.URL, fields+`"d3Jvbmc="`),
		"--push-allow":      guarded.setSink("s", "search", server.URL, fields+`"a2V5"`),
		"certificate":       x.sink(w, "values"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	check(t, w.setSink("s", "search", server.URL, fields+`"a2V5"`))
}
