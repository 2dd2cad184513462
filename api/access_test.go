package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/units"
)

const adminToken = "the-administrators-token"

// startGuarded starts a server with authentication on, and calls it as its administrator.
func startGuarded(t testing.TB, changes ...func(*setup)) *weir {
	t.Helper()
	w := start(t, append(changes, func(s *setup) {
		s.access.AdminToken = adminToken
		s.api.CheckPush = func(context.Context, groups.Push) error { return nil }
	})...)
	return w.with(adminToken)
}

// with returns the same server as the holder of another token sees it.
func (w *weir) with(token string) *weir {
	other := *w
	other.token = token
	return &other
}

// issue makes a token with the given members, and returns its holder.
func (w *weir) issue(members string) *weir {
	w.t.Helper()
	return w.with(as[issuedToken](w.do("POST /v1/tokens", `{"name": "test", `+members+`}`).is(201)).Token)
}

func (w *weir) id() string {
	w.t.Helper()
	return as[identity](w.do("GET /v1/identity", "").is(200)).ID
}

func (w *weir) bearer() string { return "Authorization: Bearer " + w.token }

// countedRequests is a Metrics that remembers what it is told.
type countedRequests struct {
	mu   sync.Mutex
	seen []string
}

func (c *countedRequests) Route(method, pattern string) func(int, time.Duration) {
	return func(status int, _ time.Duration) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.seen = append(c.seen, fmt.Sprintln(method, pattern, status))
	}
}

func (c *countedRequests) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		fmt.Fprint(w, strings.Join(c.seen, ""))
	})
}

// admitted says who, beside administrators, may call each route. It is written
// apart from the routes' own rules, so that opening a route takes two changes.
var admitted = map[string]string{
	"GET /": "stranger", "GET /console/{file}": "stranger", "GET /healthz": "stranger", "GET /readyz": "stranger",
	"GET /openapi.json": "stranger", "GET /docs": "stranger", "GET /docs/{file}": "stranger",

	"GET /v1/identity": "publisher reader member outsider customer neighbour monitor",
	"GET /metrics":     "monitor",

	"POST /v1/topics/{topic}/events":                       "publisher",
	"POST /v1/topics/{topic}/raw":                          "publisher",
	"GET /v1/topics/{topic}":                               "publisher reader member",
	"GET /v1/topics/{topic}/partitions/{partition}/events": "reader member",
	"GET /v1/topics/{topic}/stream":                        "reader member",

	"GET /v1/topics": scoped, "GET /v1/groups": scoped, "POST /v1/commit": scoped,
	"POST /v1/transactions": scoped, "GET /v1/transactions": scoped, "GET /v1/transactions/{id}": scoped,
	"POST /v1/transactions/{id}/commit": scoped, "POST /v1/transactions/{id}/abort": scoped,

	"POST /v1/mirror/topics": scoped, "POST /v1/mirror/read": scoped, "POST /v1/mirror/trace": scoped, "POST /v1/mirror/groups": scoped,
	"GET /v1/mirror/lanes/{mirror}": scoped, "POST /v1/mirror/lanes/{mirror}/{lane}": scoped, "POST /v1/mirror/groups/{group}": "member",

	"PUT /v1/groups/{group}": "member", "GET /v1/groups/{group}": "member", "DELETE /v1/groups/{group}": "member",
	"POST /v1/groups/{group}/poll": "member", "POST /v1/groups/{group}/ack": "member", "POST /v1/groups/{group}/nack": "member",
	"POST /v1/groups/{group}/extend": "member", "POST /v1/groups/{group}/seek": "member", "POST /v1/groups/{group}/redrive": "member",

	"PUT /v1/customers/{customer}/thresholds/{currency}":    "customer",
	"GET /v1/customers/{customer}/thresholds/{currency}":    "customer",
	"DELETE /v1/customers/{customer}/thresholds/{currency}": "customer",
	"GET /v1/customers/{customer}/alerts":                   "customer",
	"GET /v1/customers/{customer}/alerts/stream":            "customer",
}

const scoped = "publisher reader member outsider"

func TestEveryRouteHasARuleAndKeepsOthersOut(t *testing.T) {
	w := startGuarded(t, func(s *setup) { s.api.Metrics, s.api.Console = &countedRequests{}, http.NotFoundHandler() })
	revoked := w.issue(`"admin": true`)
	w.do("DELETE /v1/tokens/"+revoked.id(), "").is(204)
	holders := map[string]*weir{
		"admin":     w.issue(`"admin": true`),
		"publisher": w.issue(`"publish": ["x"]`),
		"reader":    w.issue(`"consume": ["x"]`),
		"member":    w.issue(`"consume": ["x"], "groups": ["x"]`),
		"outsider":  w.issue(`"publish": ["xy*"], "consume": ["y"], "groups": ["xx"]`),
		"customer":  w.issue(`"customer": "x"`),
		"neighbour": w.issue(`"customer": "xy"`),
		"monitor":   w.issue(`"monitor": true`),
	}
	for _, r := range w.server.routes() {
		name := r.method + " " + r.pattern()
		if r.rule == noRule {
			t.Errorf("%s has no rule", name)
		}
		// The unknown parameter stops a request that is admitted before it does anything.
		target := " " + pathParameter.ReplaceAllString(r.path, "x") + "?unknown=1"
		for _, method := range map[bool][]string{true: {"GET", "HEAD"}, false: {r.method}}[r.method == http.MethodGet] {
			expect := func(who string, caller *weir, refusal int) {
				got := caller.do(method+target, "")
				in := who == "admin" || admitted[name] == "stranger" || slices.Contains(strings.Fields(admitted[name]), who)
				if refused := got.status == 401 || got.status == 403; got.err != nil || in == refused || refused && got.status != refusal {
					t.Errorf("%s as %s (admitted: %t) got %d %s %v", got.request, who, in, got.status, got.body, got.err)
				}
			}
			for who, token := range map[string]string{"nobody": "", "a guesser": adminToken + "x", "a former admin": revoked.token} {
				expect(who, w.with(token), 401)
			}
			for who, holder := range holders {
				expect(who, holder, 403)
			}
		}
	}
	w.storedNothing()
}

func TestARouteWithoutARuleIsClosedEvenToAdministrators(t *testing.T) {
	equal(t, broker.CodeOf((&exchange{caller: access.Anybody}).authorize(route{}.rule)), codeForbidden)
}

func TestATokenIsShownOnceStoredHashedAndOutlastsARestart(t *testing.T) {
	dir := t.TempDir()
	sameDir := func(s *setup) { s.local.Dir = dir }
	w := startGuarded(t, sameDir)
	issued := as[issuedToken](w.do("POST /v1/tokens", `{"name": "ci", "publish": ["orders*"], "expires": "30d", "quota": {"bytes_per_second": "1MiB"}}`).is(201))
	gone := w.issue(`"customer": 7`)
	equal(t, as[identity](gone.do("GET /v1/identity", "").is(200)).Customer, "7")
	w.do("DELETE /v1/tokens/"+gone.id(), "").is(204)
	for _, state := range must(w.engine.State(t.Context(), "")) {
		equal(t, strings.Contains(state.Key+string(state.Value), issued.Token[len("weir_"):]), false)
	}
	w.stop()

	w = startGuarded(t, sameDir)
	w.with(issued.Token).publish("orders.eu", goodEvent)
	r := w.with(gone.token).do("GET /v1/identity", "").fails(401, access.CodeUnauthorized, "revoked")
	equal(t, r.header.Get("WWW-Authenticate"), `Bearer realm="weir"`)
	listed := as[tokenList](w.do("GET /v1/tokens", "").is(200)).Tokens // which has no member for a secret
	equal(t, len(listed), 1)
	equal(t, listed[0].ID, issued.ID)
	equal(t, listed[0].Quota.BytesPerSecond, 1<<20)
	equal(t, time.Time(*listed[0].Expires).Sub(time.Time(listed[0].Created)).Round(time.Hour), 30*24*time.Hour)
	w.do("DELETE /v1/tokens/"+issued.Token, "").fails(404, access.CodeTokenNotFound, "not the secrets")
}

func TestAMistakenTokenRequestIsExplained(t *testing.T) {
	w := startGuarded(t)
	for body, want := range map[string]string{
		`{"publish": ["a"]}`:                                                 `"name" is missing`,
		`{"name": "n"}`:                                                      "could do nothing",
		`{"name": "n", "pubish": ["a"]}`:                                     `did you mean "publish"`,
		`{"name": "n", "publish": "a"}`:                                      "must be an array",
		`{"name": "n", "publish": ["a", "*.eu"]}`:                            `publish[1] is "*.eu"`,
		`{"name": "n", "consume": [""]}`:                                     "consume[0]",
		`{"name": "n", "groups": ["g"]}`:                                     `name them in "consume"`,
		`{"name": "n", "customer": "7", "admin": true}`:                      "alone",
		`{"name": "n", "admin": true, "publish": ["a"]}`:                     "would not limit",
		`{"name": "n", "admin": true, "expires": 30}`:                        "no unit",
		`{"name": "n", "admin": true, "expires": "0s"}`:                      "not in the future",
		`{"name": "n", "admin": true, "expires": "0001-01-01T00:00:00Z"}`:    "expires",
		`{"name": "n", "admin": true, "quota": {"requests_per_second": -1}}`: `"quota" takes`,
	} {
		w.do("POST /v1/tokens", body).fails(400, broker.CodeInvalidRequest, want)
	}
	equal(t, len(as[tokenList](w.do("GET /v1/tokens", "").is(200)).Tokens), 0)

	open := start(t)
	open.do("POST /v1/tokens", `{"name": "n", "admin": true}`).fails(400, broker.CodeInvalidRequest, "--admin-token")
	who := as[identity](open.do("GET /v1/identity", "").is(200))
	equal(t, !who.Authentication && who.Admin, true)
}

func TestALapsedTokenEndsWhatItHasOpen(t *testing.T) {
	lapse := func(t testing.TB, how string, lifetime time.Duration) {
		w := startGuarded(t, alone)
		w.createTopic("orders")
		w.do(putBilling, `{"topics": ["orders"]}`).is(201)
		holder := w.issue(`"publish": ["*"], "consume": ["*"], "groups": ["*"], "expires": "` + units.FormatDuration(lifetime) + `"`)
		id, stream := holder.id(), w.listen("", holder.bearer())
		upload := w.dial(toOrders, holder.bearer(), fmt.Sprint("Content-Length: ", len(goodEvent)))
		poll := holder.later("POST /v1/groups/billing/poll?wait=5m")
		read := holder.later("GET /v1/topics/orders/partitions/0/events?wait=5m")
		waiting := func() bool {
			return w.server.waitingByToken.add(id, 0) == 3 && w.server.publishMemory.usedBytes.Load() > 0
		}
		eventually(t, "all four wait", func() bool { return waiting() || len(poll) > 0 })
		equal(t, waiting(), true)
		if how == "revoked" {
			w.do("DELETE /v1/tokens/"+id, "").is(204)
		}

		(<-poll).fails(401, access.CodeUnauthorized, how)
		(<-read).fails(401, access.CodeUnauthorized, how)
		kind, data := stream.block()
		equal(t, kind == "problem" && strings.Contains(data, how) && !stream.lines.Scan(), true)
		must(io.WriteString(upload, goodEvent))
		w.replyOn(upload).fails(401, access.CodeUnauthorized, how)
		equal(t, w.stored("orders"), 0)
	}
	t.Run("revoked", func(t *testing.T) { lapse(t, "revoked", time.Hour) })
	t.Run("expired", func(t *testing.T) {
		expect.WithTimeout(t, 500*time.Millisecond, func(t testing.TB, lifetime time.Duration) { lapse(t, "expired", lifetime) })
	})
}

func TestWithTokensAnyHostIsServedAndListedOriginsReadReplies(t *testing.T) {
	const page = "https://app.example.com"
	listed := func(s *setup) { s.api.CORSOrigins = []string{page} }
	w := startGuarded(t, listed)
	w.do(toOrders, goodEvent, "Host: weir.example.com").is(200)
	for origin, want := range map[string]string{page: page, "https://other.example.com": ""} {
		preflight := w.with("").do("OPTIONS /v1/topics/orders/events", "", "Origin: "+origin,
			"Access-Control-Request-Method: POST", "Access-Control-Request-Headers: authorization,idempotency-key").is(204)
		equal(t, preflight.header.Get("Access-Control-Allow-Origin"), want)
		equal(t, preflight.header.Get("Access-Control-Allow-Credentials"), "")
		equal(t, w.with("").do(toOrders, goodEvent, "Origin: "+origin).is(401).header.Get("Access-Control-Allow-Origin"), want)
	}

	open := start(t, listed)
	open.do(toOrders, goodEvent, "Origin: "+page).is(200)
	open.do(toOrders, goodEvent, "Origin: https://other.example.com").fails(403, codeForbidden, "--cors-origins")
	open.do(toOrders, goodEvent, "Origin: "+page, "Host: weir.example.com").fails(403, codeForbidden)
}

func TestAQuotaShedsAcknowledgementsLast(t *testing.T) {
	w := startGuarded(t, alone)
	w.createTopic("orders")
	w.publish("orders", `{"value": 0} {"text": "`+strings.Repeat("x", 100_000)+`"}`)
	holder := w.issue(`"publish": ["*"], "consume": ["*"], "groups": ["*"], "quota": {"bytes_per_second": 1000}`)
	w.do("PUT /v1/groups/billing", `{"topics": ["orders"], "order": "none"}`).is(201)
	small, large := holder.poll("billing", "max=1"), holder.poll("billing", "max=1")

	refused := holder.do(toOrders, goodEvent).fails(429, access.CodeQuotaExceeded, "1KB a second")
	if wait := must(time.ParseDuration(refused.header.Get("Retry-After") + "s")); wait < 70*time.Second || wait > 101*time.Second {
		t.Errorf("100 KB at 1 KB a second are paid for in %s", wait)
	}
	holder.settle("ack", small.Receipt).is(204)
	holder.do("POST /v1/groups/billing/poll?ack="+large.Receipt, "").fails(429, access.CodeQuotaExceeded, "acknowledgement is stored")
	equal(t, w.group("billing").Lag, 0)

	sender := w.issue(`"publish": ["*"], "quota": {"bytes_per_second": 1000}`)
	sender.publish("orders", `{"text": "`+strings.Repeat("x", 100_000)+`"}`)
	sender.do(toOrders, goodEvent).fails(429, access.CodeQuotaExceeded)

	follower := w.issue(`"consume": ["*"], "quota": {"bytes_per_second": 1000}`)
	w.listen("start=earliest", follower.bearer()).next()
	eventually(t, "the open stream is charged", func() bool { return follower.do("GET /v1/identity", "").status == 429 })

	hasty := w.issue(`"monitor": true, "quota": {"requests_per_second": 1}`)
	eventually(t, "requests are refused", func() bool { return hasty.do("GET /v1/identity", "").header.Get("Retry-After") == "1" })
}

func TestTheAuditLogHoldsChangesAndRefusalsNewestFirst(t *testing.T) {
	dir := t.TempDir()
	sameDir := func(s *setup) { s.local.Dir = dir }
	w := startGuarded(t, sameDir)
	holder := w.issue(`"consume": ["orders"], "groups": ["billing"]`)
	id := holder.id()
	w.createTopic("orders")
	holder.do("PUT /v1/groups/billing", `{"topics": ["orders"]}`).is(201)
	holder.do("DELETE /v1/topics/orders", "").is(403)
	holder.do("DELETE /v1/tokens/"+adminToken, "").is(403)
	w.publish("orders", goodEvent)
	holder.do("POST /v1/groups/billing/seek", `{"to": "latest", "dry_run": true}`).is(200)
	w.do("PUT /v1/topics/orders", `{"partitions": 0}`).is(400)
	w.with("").do("DELETE /v1/topics/orders", "").is(401)
	w.stop()

	w = startGuarded(t, sameDir)
	var got string
	for page := (auditList{Next: "0"}); page.Next != ""; {
		page = as[auditList](w.do("GET /v1/audit?max=2&after="+page.Next, "").is(200))
		for _, e := range page.Entries {
			got += fmt.Sprintln(e.Actor, e.Method, e.Path, e.Status, e.TokenID == id, e.Created == id)
		}
	}
	equal(t, got, `test DELETE /v1/tokens/{id} 403 true false
test DELETE /v1/topics/orders 403 true false
test PUT /v1/groups/billing 201 true false
admin PUT /v1/topics/orders 201 false false
admin POST /v1/tokens 201 false true
`)
}

func TestRequestsAreObservedByRouteNotByPath(t *testing.T) {
	w := startGuarded(t, func(s *setup) { s.api.Metrics = &countedRequests{} })
	w.publish("orders", goodEvent)
	w.with("").do("GET /v1/groups/billing", "").is(401)
	w.do("GET /nowhere", "").is(404)
	equal(t, w.do("GET /metrics", "").is(200).body, "POST /v1/topics/{topic}/events 200\nGET /v1/groups/{group} 401\nother other 404\n")
}

func TestAConsumerThatHangsUpIsNoServerError(t *testing.T) {
	w := startGuarded(t, func(s *setup) { s.api.Metrics = &countedRequests{} })
	poll := w.dial("POST /v1/groups/billing/poll?topics=orders&wait=5m", w.bearer())
	w.awaitGroup("billing")
	poll.Close()
	eventually(t, "the poll is counted as abandoned", func() bool { return strings.Contains(w.do("GET /metrics", "").body, "/poll 499") })
}

func TestATokenInAURLStaysOutOfTheLog(t *testing.T) {
	const jwt = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhbm4ifQ.c2lnbmF0dXJl"
	var log strings.Builder
	w := startGuarded(t, func(s *setup) {
		s.api.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	for _, token := range []string{adminToken, w.issue(`"monitor": true`).token, jwt} {
		w.with("").do("GET /v1/groups/billing/poll?access_token="+token, "").is(405)
		w.with("").do("GET /v1/tokens/"+token, "").is(401)
	}
	w.stop()
	equal(t, strings.Count(log.String(), "[token]"), 6)
}

func TestProfilesAreServedButNotTheCommandLine(t *testing.T) {
	w := startGuarded(t)
	equal(t, strings.Contains(w.do("GET /debug/pprof/goroutine?debug=1", "").is(200).body, "serveProfile"), true)
	w.do("GET /debug/pprof/cmdline", "").fails(404, codeNotFound, "secrets")
	w.do("GET /debug/pprof/profile?seconds=301", "").fails(400, broker.CodeInvalidRequest, "300")
}

func TestABackupThatFailsNeverLooksWhole(t *testing.T) {
	backingUp := func(bytes int, outcome error) *weir {
		return startGuarded(t, func(s *setup) {
			s.api.Backup = func(_ context.Context, w io.Writer) error {
				_, err := io.Copy(w, strings.NewReader(strings.Repeat("x", bytes)))
				return errors.Join(err, outcome)
			}
		})
	}
	whole := backingUp(1<<20, nil).do("GET /v1/backup", "").is(200)
	equal(t, len(whole.body), 1<<20)
	equal(t, whole.header.Get("Content-Type"), "application/x-tar")

	failure := broker.Errorf(broker.CodeUnavailable, "the disk has failed")
	backingUp(0, failure).do("GET /v1/backup", "").fails(503, broker.CodeUnavailable, "disk")
	w := backingUp(1<<20, failure)
	equal(t, errors.Is(w.do("GET /v1/backup", "").err, io.ErrUnexpectedEOF), true)
	equal(t, as[auditList](w.do("GET /v1/audit", "").is(200)).Entries[0].Status, 500)
}
