package api

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testengine"
)

const streamOrders = "GET /v1/topics/orders/stream"

// listener reads Server-Sent Events as a browser's EventSource does.
type listener struct {
	t      testing.TB
	conn   net.Conn
	lines  *bufio.Scanner
	lastID string
}

// listen opens a stream of orders and reads its opening id.
func (w *weir) listen(query string, headers ...string) *listener {
	w.t.Helper()
	return w.listenTo(streamOrders+"?"+query, headers...)
}

func (w *weir) listenTo(line string, headers ...string) *listener {
	w.t.Helper()
	conn := w.dial(line, headers...)
	response := must(http.ReadResponse(bufio.NewReader(conn), nil)) //nolint:bodyclose // closed with conn
	equal(w.t, response.StatusCode, 200)
	equal(w.t, response.Header.Get("Content-Type"), "text/event-stream")
	l := &listener{t: w.t, conn: conn, lines: bufio.NewScanner(response.Body)}
	l.block()
	return l
}

// reconnect hangs up and resumes, as a browser does, with its original URL.
func (w *weir) reconnect(l *listener) *listener {
	l.conn.Close()
	return w.listen("start=earliest", "Last-Event-ID: "+l.lastID)
}

// block reads up to a blank line.
func (l *listener) block() (kind, data string) {
	l.t.Helper()
	for l.lines.Scan() {
		if l.lines.Text() == "" {
			return kind, data
		}
		switch field, value, _ := strings.Cut(l.lines.Text(), ": "); field {
		case "id":
			l.lastID = value
		case "event":
			kind = value
		case "data":
			data = value
		}
	}
	l.t.Fatalf("the stream ended: %v", l.lines.Err())
	return "", ""
}

// next returns the value of the next event, or the kind and data of a notice.
func (l *listener) next() string {
	l.t.Helper()
	for {
		switch kind, data := l.block(); {
		case kind != "":
			return kind + " " + data
		case data != "":
			return string(as[storedEvent](reply{t: l.t, body: data}).Value)
		}
	}
}

func (l *listener) hears(want ...string) {
	l.t.Helper()
	for _, text := range want {
		equal(l.t, l.next(), text)
	}
}

func TestAStreamStartsWhereItIsTold(t *testing.T) {
	w := withOrders(t, 1)
	cut := nextMillisecond()
	w.publish("orders", numbered(1, 2))
	fromNow, fromStart, fromTime := w.listen(""), w.listen("start=earliest"), w.listen(fmt.Sprint("start=", cut))
	w.do("POST /v1/topics/orders/raw", "[\r\n2\n\n]").is(200)
	fromNow.hears("[  2  ]")
	fromStart.hears("0", "1", "[  2  ]")
	fromTime.hears("1", "[  2  ]")
}

func TestAStreamResumesWithNoGapAndNoRepeat(t *testing.T) {
	const events = 1500
	w := start(t)
	w.publish("orders", `{"value": "before"}`)
	l := w.listen("") // cut off before any event
	var body string
	for i := range events {
		body += fmt.Sprintf(`{"partition": %d, "value": %d}`, i%4, i)
	}
	w.publish("orders", body)
	var heard []string
	for i := range events {
		if i%97 == 0 {
			l = w.reconnect(l)
		}
		heard = append(heard, l.next())
	}
	for i := range events {
		equal(t, slices.Contains(heard, fmt.Sprint(i)), true)
	}
	equal(t, len(l.lastID) < 40, true)
	w.publish("orders", `{"value": "after"}`)
	l.hears(`"after"`)
}

func TestAStreamFollowsItsTopicThroughEveryChange(t *testing.T) {
	w := start(t)
	live := w.listen("")
	// hear checks the open stream, and one that was away for the change.
	hear := func(want ...string) {
		t.Helper()
		w.listen("last_event_id=" + live.lastID).hears(want...)
		live.hears(want...)
	}
	w.createTopic("orders")
	w.publish("orders", numbered(0, 2))
	hear("0", "1")
	w.do("PUT /v1/topics/orders", `{"partitions": 3}`).is(200)
	w.publish("orders", `{"partition": 2, "value": 2}`)
	hear("2")
	w.do("DELETE /v1/topics/orders", "").is(204)
	meanwhile := w.listen("last_event_id=" + live.lastID)
	w.publish("orders", `{"partition": 0, "value": 3}`)
	hear(`reset {"topic":"orders"}`, "3")
	meanwhile.hears(`reset {"topic":"orders"}`, "3")
}

func TestAStreamTellsOfRemovedEvents(t *testing.T) {
	w := withOrders(t, 1)
	l := w.listen("")
	w.publish("orders", numbered(1, 3))
	w.do("POST /v1/topics/orders/truncate", fmt.Sprintf(`{"before": %d}`, nextMillisecond())).is(200)
	l = w.reconnect(l)
	l.hears(fmt.Sprintf(`gap {"topic":"orders","partition":0,"from":%d,"to":%d}`, 1+marker, 3+2*marker))
	w.publish("orders", numbered(3, 4))
	w.reconnect(l).hears("3")
	w.listen("start=earliest").hears("3")
}

func TestAStreamHonoursIsolation(t *testing.T) {
	w := withOrders(t, 0)
	committed, uncommitted := w.listen(""), w.listen("isolation=read_uncommitted")
	dropped, kept := w.begin(""), w.begin("")
	w.publishIn(dropped, "orders", numbered(0, 1)).is(200)
	w.publishIn(kept, "orders", numbered(1, 2)).is(200)
	uncommitted.hears("0", "1")
	w.end(dropped, "abort", "").is(204)
	w.end(kept, "commit", "").is(204)
	committed.hears("1")
}

func TestAnIdleStreamIsKeptAliveBeyondEveryTimeout(t *testing.T) {
	testengine.Overlap(t)
	expect.WithTimeout(t, 200*time.Millisecond, func(t testing.TB, timeout time.Duration) {
		w := withOrders(t, 0, func(s *setup) { s.api.KeepAlive, s.api.ReadTimeout, s.api.WriteTimeout = timeout*3/2, timeout, timeout })
		l := w.listen("")
		l.block()
		l.block()
		w.publish("orders", goodEvent)
		l.hears("1")
	})
}

// stall opens a stream of far more than a socket holds, and reads none of it.
func stall(w *weir) {
	for range 16 {
		w.do("POST /v1/topics/orders/raw", strings.Repeat("x", 1e6)).is(200)
	}
	w.listen("start=earliest")
}

func TestAStalledReaderIsCutOff(t *testing.T) {
	expect.WithTimeout(t, 200*time.Millisecond, func(t testing.TB, timeout time.Duration) {
		w := withOrders(t, 0, alone, func(s *setup) { s.api.WriteTimeout = timeout })
		stall(w)
		eventually(t, "its place is free", func() bool { return len(w.server.waitingReads) == 0 })
	})
}

func TestShutdownEndsIdleAndStalledStreams(t *testing.T) {
	w := withOrders(t, 0)
	stall(w)
	idle := w.listen("")
	w.stop()
	equal(t, idle.lines.Scan(), false)
	equal(t, idle.lines.Err(), nil)
}

func TestStreamsAreBounded(t *testing.T) {
	w := withOrders(t, 0, alone, func(s *setup) { s.api.MaxWaitingReads = 1 })
	l := w.listen("")
	w.do(streamOrders, "").fails(429, broker.CodeLimitReached)
	l.conn.Close()
	eventually(t, "hanging up frees the place", func() bool { return w.do("HEAD /v1/topics/orders/stream", "").status == 200 })
}

func TestAStreamSaysWhyItFails(t *testing.T) {
	w := withOrders(t, 1, func(s *setup) { s.wrap = func(e broker.Engine) broker.Engine { return damagedEngine{e} } })
	l := w.listen("start=earliest")
	equal(t, strings.HasPrefix(l.next(), `problem {"type":"about:blank","title":"Internal Server Error","status":500,"code":"data_damaged"`), true)
	equal(t, l.lines.Scan(), false)
}

type damagedEngine struct{ broker.Engine }

func (damagedEngine) Fetch(context.Context, broker.Fetch) (broker.Fetched, error) {
	return broker.Fetched{}, broker.Errorf(broker.CodeDataDamaged, "a bad checksum")
}

func TestBadStreamRequestsAreRefused(t *testing.T) {
	w := withOrders(t, 1)
	good, topic := w.listen("").lastID, must(w.engine.Topic(t.Context(), "orders")).ID
	for id, fragment := range map[string]string{
		"42":                     "not one that a stream sent",
		"not base64!":            "not one that a stream sent",
		good[:len(good)-1]:       "not one that a stream sent",
		strings.Repeat("_", 100): "not one that a stream sent",

		string(cursor{topic, []int64{2 + marker}}.appendText(nil)): "beyond the end of partition 0",
		string(cursor{topic, []int64{0, 0}}.appendText(nil)):       "beyond the end of partition 1",
	} {
		w.do(streamOrders, "", "Last-Event-ID: "+id).fails(400, broker.CodeInvalidRequest, fragment)
	}
	w.do(streamOrders+"?start=noon", "").fails(400, broker.CodeInvalidRequest, `"start"`)
}
