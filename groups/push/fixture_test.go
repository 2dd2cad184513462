package push

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testengine"
)

const (
	group, topic = "billing", "orders"
	// patience bounds a wait for something that should happen at once, and quiet
	// is how long to watch for something that should not happen.
	patience, quiet = time.Minute, 100 * time.Millisecond
)

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}

// fixture is a Service on a real coordinator and engine.
type fixture struct {
	*testing.T
	engine  broker.Engine
	router  *broker.Router
	groups  *groups.Coordinator
	service *Service
	log     bytes.Buffer // to be read once the service is closed
}

func newFixture(t *testing.T, opts Options) *fixture {
	t.Parallel()
	f := &fixture{T: t}
	engine := testengine.Open(t, local.Options{Dir: t.TempDir(), JournalFileBytes: 1 << 20})
	var err error
	t.Cleanup(func() { f.check(engine.Close()) })
	f.engine, f.router = engine, broker.NewRouter(engine, broker.DefaultTopicConfig(), true)
	f.groups, err = groups.Open(t.Context(), engine, groups.Options{})
	f.check(err)
	t.Cleanup(f.groups.Close)
	f.start(opts)
	return f
}

func (f *fixture) start(opts Options) {
	opts.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	f.service = Start(f.groups, opts)
	f.Cleanup(f.service.Close)
}

func (f *fixture) check(err error) { f.Helper(); expect.NoError(f.T, err) }

// put creates or changes the group, which retries with hardly any backoff.
func (f *fixture) put(change func(*groups.Settings)) {
	f.Helper()
	_, _, err := f.groups.Put(f.Context(), group, func(s *groups.Settings) {
		s.Topics, s.Backoff = []string{topic}, groups.Backoff{Min: time.Millisecond, Max: 2 * time.Millisecond}
		change(s)
	})
	f.check(err)
}

func (f *fixture) pushTo(url string) { f.put(func(s *groups.Settings) { s.Push.URL = url }) }

func (f *fixture) publish(events ...broker.Event) {
	f.Helper()
	var messages []broker.Message
	for _, e := range events {
		messages = append(messages, broker.Message{Topic: topic, Partition: broker.AnyPartition, Event: e})
	}
	appends, err := f.router.Route(f.Context(), messages)
	f.check(err)
	_, err = f.engine.Commit(f.Context(), broker.Commit{Appends: appends})
	f.check(err)
}

// numbered returns events whose ids count from 0 and whose keys take turns.
func numbered(events, keys int) []broker.Event {
	all := make([]broker.Event, events)
	for i := range all {
		all[i] = broker.Event{ID: strconv.Itoa(i), Key: []byte(strconv.Itoa(i % keys)), Value: []byte("{}")}
	}
	return all
}

func (f *fixture) awaitCaughtUp() {
	f.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		d, err := f.groups.Describe(f.Context(), group)
		if f.check(err); d.Lag == 0 {
			return
		}
		if time.Now().After(deadline) {
			f.Fatalf("the group never caught up: %+v", d)
		}
	}
}

// deadReason waits for a dead letter.
func (f *fixture) deadReason() string {
	f.Helper()
	d, err := f.groups.Poll(f.Context(), "undertaker", groups.Poll{Topics: []string{group + ".dead"}, Wait: patience, Max: 1, AutoCommit: true})
	if f.check(err); len(d.Events) == 0 {
		f.Fatal("no dead letter came")
	}
	reason, _ := d.Events[0].Header("weir_dead_reason")
	return string(reason)
}

func (f *fixture) serve(handler http.HandlerFunc) (url string) {
	server := httptest.NewServer(handler)
	f.Cleanup(server.Close)
	return server.URL
}

// target is a receiver whose every request waits for the test to answer it.
type target struct {
	*testing.T
	url   string
	calls chan *call
}

type call struct {
	header http.Header
	body   []byte
	reply  http.Header
	status chan int
}

func (f *fixture) target() *target {
	t := &target{T: f.T, calls: make(chan *call, maxConcurrency)}
	t.url = f.serve(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c := &call{header: r.Header, body: body, reply: w.Header(), status: make(chan int, 1)}
		t.calls <- c
		select {
		case status := <-c.status:
			w.WriteHeader(status)
		case <-r.Context().Done():
		case <-f.Context().Done():
		}
	})
	return t
}

func (t *target) next() *call {
	t.Helper()
	select {
	case c := <-t.calls:
		return c
	case <-time.After(patience):
		t.Fatal("no request came")
		return nil
	}
}

func (t *target) expect(id string, attempt int) *call {
	t.Helper()
	c := t.next()
	if c.header.Get("Ce-Id") != id || c.header.Get("Weir-Attempt") != strconv.Itoa(attempt) {
		t.Fatalf("got %v; want attempt %d of event %s", c.header, attempt, id)
	}
	return c
}

func (t *target) expectNone() {
	t.Helper()
	select {
	case c := <-t.calls:
		t.Fatalf("unexpected request: %v", c.header)
	case <-time.After(quiet):
	}
}

func (c *call) answer(status int) { c.status <- status }
