package api

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/alerts/enrich"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/cdc"
	"github.com/eventweir/weir/connect"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/peer"
	"github.com/eventweir/weir/internal/testengine"
	"github.com/eventweir/weir/schemas"
)

// patience bounds every wait for something that should happen at once.
const patience = 30 * time.Second

// marker is the offsets that follow the events of each publish.
var marker = testengine.Marker()

var quiet = slog.New(slog.DiscardHandler)

// setup is what a test may change about its server.
type setup struct {
	api          Options
	access       access.Options
	groups       groups.Options
	local        local.Options
	noAutoCreate bool
	alone        bool
	redisURL     string
	joinAllow    []netip.Prefix
	// wrap, if set, stands between the engine and everything above it.
	wrap func(broker.Engine) broker.Engine
}

// weir is a real server on a loopback socket, with a client for it.
type weir struct {
	t       testing.TB
	server  *Server
	engine  broker.Engine
	address string
	client  *http.Client
	// token, if set, goes with every request.
	token string
	// stop shuts everything down gracefully. It may be called more than once.
	stop func()
}

// start is the only place that names an engine. On a cluster it starts two
// gateways, which take the requests in turn.
func start(t testing.TB, changes ...func(*setup)) *weir {
	t.Helper()
	s := setup{local: local.Options{Dir: t.TempDir(), JournalFileBytes: 1 << 20}}
	for _, change := range changes {
		change(&s)
	}
	if !testengine.Clustered() {
		return startOn(t, testengine.Open(t, s.local), s, nil)
	}
	if !s.alone {
		testengine.Overlap(t)
	}
	s.redisURL = testengine.RedisURL(t, s.local)
	join := func() *weir {
		peers := must(net.Listen("tcp", "127.0.0.1:0"))
		t.Cleanup(func() { _ = peers.Close() })
		return startOn(t, testengine.OpenAs(t, s.local, "https://"+peers.Addr().String()), s, peers)
	}
	w := join()
	if s.alone || s.wrap != nil || s.groups.Seen != nil {
		return w
	}
	other := join()
	w.client.Transport = &balancer{RoundTripper: w.client.Transport, other: other.address}
	stopFirst := w.stop
	w.stop = func() { stopFirst(); other.stop() }
	return w
}

// balancer sends every second request to another gateway.
type balancer struct {
	http.RoundTripper
	other string
	turn  atomic.Int64
}

func (b *balancer) RoundTrip(r *http.Request) (*http.Response, error) {
	if b.turn.Add(1)%2 == 0 {
		r = r.Clone(r.Context())
		r.URL.Host = b.other
	}
	return b.RoundTripper.RoundTrip(r)
}

func (b *balancer) CloseIdleConnections() { b.RoundTripper.(*http.Transport).CloseIdleConnections() }

// alone is for a test of what each gateway has to itself, such as its budgets.
func alone(s *setup) {
	s.alone = true
}

// startOn starts one gateway. Peers is its listener for others, if it shares the engine.
func startOn(t testing.TB, store broker.Engine, s setup, peers net.Listener) *weir {
	t.Helper()
	deduplicated := must(dedup.New(t.Context(), store, dedup.Options{RedisURL: s.redisURL}))
	var engine broker.Engine = deduplicated
	if s.wrap != nil {
		engine = s.wrap(engine)
	}
	if s.groups.Seen == nil {
		s.groups.Seen = deduplicated.Contains
	}
	s.api.Schemas = must(schemas.Open(t.Context(), engine, schemas.Options{Stored: deduplicated.Stored}))
	if peers != nil {
		s.api.Peers, s.access.Shared = must(peer.Join(t.Context(), engine)), engine
	}
	s.groups.Decode = s.api.Schemas.Decode
	coordinator := must(groups.Open(t.Context(), engine, s.groups))
	s.api.Engine, s.api.Groups, s.api.DedupWindow = engine, coordinator, deduplicated.Window
	s.api.Router = broker.NewRouter(engine, engine.TopicDefaults(), !s.noAutoCreate)
	s.api.Sources = must(cdc.Open(t.Context(), cdc.Options{Engine: engine, Logger: quiet}))
	s.api.Enrichers = must(enrich.Open(t.Context(), enrich.Options{Engine: engine, Groups: coordinator, Dir: t.TempDir(), Allow: s.joinAllow}))
	s.api.Alerts = must(alerts.Open(t.Context(), alerts.Options{Engine: engine, Groups: coordinator, Seen: deduplicated.Contains, CheckPush: s.api.CheckPush}))
	s.api.Connectors = must(connect.Open(t.Context(), connect.Options{Engine: engine, Groups: coordinator, Allow: s.joinAllow}))
	s.api.Access = must(access.Open(t.Context(), engine, s.access))

	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	w := &weir{
		t: t, server: New(s.api), engine: engine, address: listener.Addr().String(),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: 3 * patience},
	}
	served := make(chan error, 1)
	go func() { served <- w.server.Serve(listener) }()
	if peers != nil {
		go func() { _ = w.server.ServePeers(peers) }() // a test may close the listener
		t.Cleanup(s.api.Peers.Close)
	}
	w.stop = sync.OnceFunc(func() {
		s.api.Connectors.Close()
		s.api.Sources.Close()
		s.api.Enrichers.Close()
		s.api.Alerts.Close()
		w.client.CloseIdleConnections()
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if shutdownErr, serveErr := w.server.Shutdown(ctx), <-served; shutdownErr != nil || serveErr != nil {
			t.Errorf("Shutdown: %v; Serve: %v", shutdownErr, serveErr)
		}
		if held := w.server.publishMemory.usedBytes.Load(); held != 0 {
			t.Errorf("%d bytes of the publish budget were never released", held)
		}
		if held := w.server.replyMemory.usedBytes.Load(); held != 0 {
			t.Errorf("%d bytes of the reply budget were never released", held)
		}
		if waiting := w.server.waiting.Load(); waiting != 0 {
			t.Errorf("%d requests are still counted as waiting", waiting)
		}
		s.api.Access.Close()
		coordinator.Close()
		s.api.Schemas.Close()
		_ = engine.Close() // fails in the tests that break the disk
	})
	t.Cleanup(w.stop)
	return w
}

func must[T any](value T, err error) T { return expect.Value(value, err) }

// reply is a response that has been read, or the error that took its place.
type reply struct {
	t       testing.TB
	request string
	err     error
	status  int
	header  http.Header
	body    string
}

// do sends a request such as "GET /healthz", with headers such as "Name: value".
// It is safe on any goroutine.
func (w *weir) do(line, body string, headers ...string) reply {
	method, target, _ := strings.Cut(line, " ")
	request := must(http.NewRequest(method, "http://"+w.address+target, strings.NewReader(body)))
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Add(name, value)
		}
	}
	if w.token != "" {
		request.Header.Set("Authorization", "Bearer "+w.token)
	}
	response, err := w.client.Do(request)
	return w.replyTo(line, response, err)
}

func (w *weir) replyTo(line string, response *http.Response, err error) reply {
	if err != nil {
		return reply{t: w.t, request: line, err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{t: w.t, request: line, err: err, status: response.StatusCode, header: response.Header, body: string(body)}
}

// later sends a request in the background.
func (w *weir) later(line string) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- w.do(line, "") }()
	return done
}

// dial sends the head of a request on a connection of its own, for the tests
// that do what a well-behaved client would not.
func (w *weir) dial(line string, headers ...string) net.Conn {
	conn := must(net.Dial("tcp", w.address))
	w.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	head := append([]string{line + " HTTP/1.1", "Host: " + w.address}, headers...)
	must(io.WriteString(conn, strings.Join(head, "\r\n")+"\r\n\r\n"))
	return conn
}

func (w *weir) replyOn(conn net.Conn) reply {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	return w.replyTo("the request on a raw connection", response, err)
}

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.err != nil || r.status != status {
		r.t.Fatalf("%.200s: got %d %.500s (%v); want %d", r.request, r.status, r.body, r.err, status)
	}
	return r
}

// as decodes a reply, refusing members that the OpenAPI description lacks.
func as[T any](r reply) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &value, json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(true)); err != nil {
		r.t.Fatalf("%.200s: %v in %.500s", r.request, err, r.body)
	}
	return value
}

// fails checks for a problem whose detail holds each of the fragments.
func (r reply) fails(status int, code broker.Code, fragments ...string) reply {
	r.t.Helper()
	p := as[problem](r.is(status))
	retryable := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
	if p.Code != string(code) || p.Status != status || r.header.Get("Content-Type") != typeProblem[0] || retryable != (r.header.Get("Retry-After") != "") {
		r.t.Errorf("%.200s: got %v %s; want the code %s", r.request, r.header, r.body, code)
	}
	for _, fragment := range fragments {
		if !strings.Contains(p.Detail, fragment) {
			r.t.Errorf("%.200s: the detail lacks %s:\n%s", r.request, fragment, p.Detail)
		}
	}
	return r
}

// createTopic makes a topic of one partition, in which order is total.
func (w *weir) createTopic(topic string) {
	w.t.Helper()
	w.do("PUT /v1/topics/"+topic, `{"partitions": 1}`).is(201)
}

func (w *weir) publish(topic, body string, headers ...string) []publishResult {
	w.t.Helper()
	return as[publishReply](w.do("POST /v1/topics/"+topic+"/events", body, headers...).is(200)).Results
}

func (w *weir) poll(group, query string) pollReply {
	w.t.Helper()
	return as[pollReply](w.do("POST /v1/groups/"+group+"/poll?"+query, "").is(200))
}

// settle sends a receipt of the group "billing" to ack or nack.
func (w *weir) settle(verb, receipt string) reply {
	return w.do("POST /v1/groups/billing/"+verb, fmt.Sprintf(`{"receipt": %q}`, receipt))
}

// read reads partition 0.
func (w *weir) read(topic, query string) readReply {
	w.t.Helper()
	return as[readReply](w.do("GET /v1/topics/"+topic+"/partitions/0/events?"+query, "").is(200))
}

func (w *weir) topic(name string) topicDescription {
	w.t.Helper()
	return as[topicDescription](w.do("GET /v1/topics/"+name, "").is(200))
}

func (w *weir) group(name string) groupDescription {
	w.t.Helper()
	return as[groupDescription](w.do("GET /v1/groups/"+name, "").is(200))
}

// stored counts the events in a topic, those of open and aborted transactions included.
func (w *weir) stored(topic string) (events int64) {
	w.t.Helper()
	w.topic(topic)
	id := must(w.engine.Topic(w.t.Context(), topic)).ID
	for i, b := range must(w.engine.Bounds(w.t.Context(), id)) {
		fetch := broker.Fetch{Partition: broker.Partition{Topic: id, Index: int32(i)}, MaxRecords: 1 << 20, MaxBytes: 1 << 20, Isolation: broker.ReadUncommitted}
		for fetch.Offset < b.End {
			fetched := must(w.engine.Fetch(w.t.Context(), fetch))
			fetch.Offset, events = fetched.Next, events+int64(len(fetched.Records))
		}
	}
	return events
}

// storedNothing checks that there is not even a topic or a group.
func (w *weir) storedNothing() {
	w.t.Helper()
	equal(w.t, w.do("GET /v1/topics", "").is(200).body, `{"topics":[]}`+"\n")
	equal(w.t, w.do("GET /v1/groups", "").is(200).body, `{"groups":[]}`+"\n")
}

// numbered returns events whose values are the numbers [from, to).
func numbered(from, to int) string {
	var body []byte
	for i := from; i < to; i++ {
		body = fmt.Appendf(body, `{"value":%d}`+"\n", i)
	}
	return string(body)
}

// hasValues checks the text of each event's value.
func hasValues(t testing.TB, events []storedEvent, want ...string) {
	t.Helper()
	if got := convert(events, func(e storedEvent) string { return string(e.Value) }); !slices.Equal(got, want) {
		t.Fatalf("got the values %.200q; want %.200q", got, want)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %+v; want %+v", got, want)
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// awaitGroup waits until a poll in the background has created its group.
func (w *weir) awaitGroup(name string) {
	w.t.Helper()
	eventually(w.t, "the group exists", func() bool { return w.do("GET /v1/groups/"+name, "").status == http.StatusOK })
}

// awaitPolls waits until the gateway's groups have n polls waiting between them.
func (w *weir) awaitPolls(n int64) {
	w.t.Helper()
	eventually(w.t, fmt.Sprint(n, " polls wait"), func() bool {
		var waiting int64
		for _, group := range must(w.server.opts.Groups.Stats(context.Background())) {
			waiting += group.WaitingPolls
		}
		return waiting == n
	})
}

// nextMillisecond returns a time, as epoch milliseconds, that is after every
// earlier arrival and not after any later one.
func nextMillisecond() int64 {
	next := time.Now().UnixMilli() + 1
	time.Sleep(time.Until(time.UnixMilli(next)))
	return next
}
