package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

const (
	requestTrace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	otherTrace   = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	// continued is what expectTrace sees of traced.
	continued = requestTrace + " vendor=1"
)

var traced = []string{"traceparent: " + requestTrace, "tracestate: vendor=1"}

// expectTrace checks the trace context of a topic's only event.
func (w watched) expectTrace(topic, want string) (receipt string) {
	w.t.Helper()
	var polled struct {
		Events  []struct{ Headers map[string]string }
		Receipt string
	}
	check(w.t, w.Call(http.MethodPost, "/v1/groups/"+topic+"/poll?topics="+topic, nil, &polled))
	if len(polled.Events) != 1 {
		w.t.Fatalf("%s: polled %v", topic, polled.Events)
	}
	headers := polled.Events[0].Headers
	if got := strings.TrimSpace(headers["traceparent"] + " " + headers["tracestate"]); got != want {
		w.t.Errorf("%s: the trace is %q, want %q", topic, got, want)
	}
	return polled.Receipt
}

func TestATraceTravelsFromEachKindOfPublishToAPoll(t *testing.T) {
	t.Parallel()
	w := watch(t)
	w.send(200, "POST /v1/topics/plain/events", `{"value": 1, "headers": {"a": "b"}}`, traced...)
	w.expectTrace("plain", continued)
	w.send(200, "POST /v1/commit", `{"events": [{"topic": "committed", "value": 1}]}`, traced...)
	w.expectTrace("committed", continued)
	w.send(201, "PUT /v1/topics/full", `{"max_event_bytes": 100}`)
	w.send(200, "POST /v1/topics/full/raw", strings.Repeat("x", 60), traced...)
	w.expectTrace("full", continued)

	w.send(200, "POST /v1/topics/own/events", `{"value": 1, "headers": {"traceparent": "`+otherTrace+`"}}`, traced...)
	w.expectTrace("own", otherTrace)
	w.send(200, "POST /v1/topics/invalid/raw", "x", "traceparent: 00-nonsense", "tracestate: vendor=1")
	w.expectTrace("invalid", "")

	w.send(200, "POST /v1/topics/retried/events", `{"id": "a", "value": 1}`, traced...)
	if reply := w.send(200, "POST /v1/topics/retried/events", `{"id": "a", "value": 1}`, "traceparent: "+otherTrace); !strings.Contains(reply, "duplicate") {
		t.Errorf("a retry under another trace: %s", reply)
	}
	w.expectTrace("retried", continued)
}

func TestATraceSurvivesDeadLettersEnrichmentAndAlerts(t *testing.T) {
	t.Parallel()
	w := watch(t)
	w.send(201, "PUT /v1/topics/orders", `{"partitions": 1}`)
	w.send(201, "PUT /v1/alerts/large", `{"input": "joined", "customer": "'7'", "id": "value.id",
		"amount": "value.amount", "currency": "'EUR'", "threshold": "100"}`)
	w.send(201, "PUT /v1/enrichers/join", `{"input": "orders", "output": "joined", "filter": "value.amount > 0"}`)
	w.expect(`weir_job_state{kind="rule",name="large",state="streaming"}`, 1)
	w.send(200, "POST /v1/topics/orders/raw", `{"id": 1, "amount": 500}`, traced...)
	w.expectTrace("alerts", continued)

	w.send(204, "POST /v1/groups/orders/ack",
		fmt.Sprintf(`{"receipt": %q, "reject": [{"topic": "orders", "partition": 0, "offset": 0}]}`, w.expectTrace("orders", continued)))
	w.expectTrace("orders.dead", continued)
}

func TestATraceReachesAPushTarget(t *testing.T) {
	t.Parallel()
	traces := make(chan string, 16)
	target := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		traces <- strings.TrimSpace(r.Header.Get("traceparent") + " " + r.Header.Get("tracestate"))
	}))
	defer target.Close()
	w := watch(t, "--push-allow", "127.0.0.1/32")
	check(t, putPushGroup(w.Server, target.URL))
	expect := func(want string) {
		t.Helper()
		select {
		case got := <-traces:
			if got != want {
				t.Errorf("the target got %q, want %q", got, want)
			}
		case <-time.After(patience):
			t.Fatal("nothing was pushed")
		}
	}
	w.send(200, "POST /v1/topics/t/raw", "x", traced...)
	expect(continued)
	w.send(200, "POST /v1/topics/t/events", "{}",
		append([]string{"ce-specversion: 1.0", "ce-id: 1", "ce-source: /shop", "ce-type: t", "ce-traceparent: " + otherTrace}, traced...)...)
	expect(otherTrace)
}
