package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

const putBilling = "PUT /v1/groups/billing"

// createBilling makes a group on orders that retries at once.
func (w *weir) createBilling(settings string) {
	w.t.Helper()
	w.do(putBilling, `{"topics": ["orders"], "backoff": {"min": "0s", "max": "0s"}, `+settings+`}`).is(201)
}

// ackWith acknowledges a batch of billing with further members.
func (w *weir) ackWith(batch pollReply, members string) reply {
	return w.do("POST /v1/groups/billing/ack", fmt.Sprintf(`{"receipt": %q, %s}`, batch.Receipt, members))
}

// at lists offsets of partition 0 of orders.
func at(offsets ...int64) string {
	return string(must(json.Marshal(convert(offsets, func(o int64) position { return position{Topic: "orders", Offset: o} }))))
}

func headerOf(e storedEvent, name string) string {
	return must(decodeJSON[map[string]string](e.Headers))[name]
}

func TestAPoisonEventAloneIsDeadLetteredAndCanBeRedriven(t *testing.T) {
	w := withOrders(t, 8)
	w.createBilling(`"max_attempts": 2`)
	var processed []storedEvent
	for w.group("billing").Lag > 0 {
		batch := w.poll("billing", "")
		if slices.ContainsFunc(batch.Events, func(e storedEvent) bool { return e.Offset == 5 }) {
			w.settle("nack", batch.Receipt).is(204)
			continue
		}
		w.settle("ack", batch.Receipt).is(204)
		processed = append(processed, batch.Events...)
	}
	hasValues(t, processed, "0", "1", "2", "3", "4", "6", "7")
	dead := w.read("billing.dead", "").Events
	hasValues(t, dead, "5")
	equal(t, headerOf(dead[0], "weir_dead_offset"), "5")
	equal(t, time.Duration(*w.topic("billing.dead").Retention), broker.Forever)

	w.poll("shipping", "topics=orders&start=latest&wait=0s")
	equal(t, w.redrive("", ""), 1)
	equal(t, w.redrive("", ""), 0)
	equal(t, w.group("billing").Redriving, 1)
	hasValues(t, w.poll("shipping", "wait=0s").Events)
	batch := w.poll("billing", "")
	e := batch.Events[0]
	equal(t, fmt.Sprint(e.Topic, " ", e.Offset, e.Attempt), "orders 5 1")
	w.settle("ack", batch.Receipt).is(204)
	equal(t, w.group("billing").Redriving, 0)
}

func (w *weir) redrive(query, body string) int {
	w.t.Helper()
	return as[redriveReply](w.do("POST /v1/groups/billing/redrive?"+query, body).is(200)).Redriven
}

func TestRedriveTakesAtMostMax(t *testing.T) {
	w := withOrders(t, 4)
	w.createBilling(`"dead_letter": "failures"`)
	w.ackWith(w.poll("billing", ""), `"reject": `+at(0, 1, 2, 3)).is(204)
	equal(t, w.stored("failures"), 4)
	equal(t, w.redrive("", `{"max": 2}`), 2)
	equal(t, w.redrive("max=1", ""), 1)
	hasValues(t, w.poll("billing", "").Events, "0", "1", "2")
}

func TestWhatFollowsARetriedEventDependsOnTheOrder(t *testing.T) {
	for order, again := range map[string][]string{"partition": {"1", "2", "3"}, "key": {"1", "3"}, "none": {"1"}} {
		w := withOrders(t, 0)
		w.publish("orders", `{"key":"a","value":0} {"key":"b","value":1} {"key":"a","value":2} {"key":"b","value":3}`)
		w.createBilling(`"order": "` + order + `"`)
		w.ackWith(w.poll("billing", ""), `"retry": `+at(1)).is(204)
		var events []storedEvent
		for w.group("billing").Lag > 0 {
			batch := w.poll("billing", "")
			w.settle("ack", batch.Receipt).is(204)
			events = append(events, batch.Events...)
		}
		hasValues(t, events, again...)
	}
}

func TestAFailingEventShowsAsBlocked(t *testing.T) {
	w := withOrders(t, 2)
	w.ackWith(w.poll("billing", "topics=orders"), `"retry": `+at(1)+`, "reason": "card declined", "delay": "1h"`).is(204)
	equal(t, w.poll("billing", "wait=0s").Reason, "backoff")
	blocked := w.group("billing").Blocked[0]
	equal(t, fmt.Sprint(blocked.position, blocked.Cause, strings.Contains(blocked.Detail, "card declined")), "{orders 0 1}eventtrue")
}

func TestOnlyReleasesTheRestAtNoCost(t *testing.T) {
	w := withOrders(t, 3)
	w.createBilling(`"order": "none", "max_attempts": 1`)
	w.ackWith(w.poll("billing", ""), `"only": []`).is(204)
	w.ackWith(w.poll("billing", ""), `"only": `+at(1)).is(204)
	hasValues(t, w.poll("billing", "").Events, "0", "2")
}

func TestEveryAcknowledgementCanRejectWithAReason(t *testing.T) {
	w := withOrders(t, 4)
	w.ackWith(w.poll("billing", "topics=orders&max=2"), `"reason": "the request's", "reject": [
		{"topic": "orders", "partition": 0, "offset": 0, "reason": "its own"},
		{"topic": "orders", "partition": 0, "offset": 1}]`).is(204)
	rejectNext := func(offset int64, reason string) string {
		return fmt.Sprintf(`{"ack": {"group": "billing", "receipt": %q, "reject": %s, "reason": %q}}`, w.poll("billing", "max=1").Receipt, at(offset), reason)
	}
	w.do("POST /v1/commit", rejectNext(2, "in a commit")).is(200)
	w.end(w.begin(`{"group": "billing"}`), "commit", rejectNext(3, "in a transaction")).is(204)
	reasons := convert(w.read("billing.dead", "").Events, func(e storedEvent) string { return headerOf(e, "weir_dead_reason") })
	equal(t, strings.Join(reasons, ", "), "its own, the request's, in a commit, in a transaction")
	equal(t, w.group("billing").Lag, 0)
}

func TestAFilterSkipsEventsUntilItIsCleared(t *testing.T) {
	w := withOrders(t, 0)
	w.publish("orders", `{"value":{"total":5}} {"value":{"total":500}} {"value":{}} {"text":"not JSON"}`)
	w.createBilling(`"filter": "value.total > 100"`)
	batch := w.poll("billing", "")
	hasValues(t, batch.Events, `{"total":500}`)
	w.poll("billing", "wait=0s&ack="+batch.Receipt)
	eventually(t, "the skipped events are no lag", func() bool { return w.group("billing").Lag == 0 })
	w.do(putBilling, `{"filter": null}`).is(200)
	w.publish("orders", goodEvent)
	hasValues(t, w.poll("billing", "").Events, "1")
}

func TestSkipDuplicatesHoldsUntilASeek(t *testing.T) {
	w := start(t)
	w.do("PUT /v1/topics/orders", `{"partitions": 1, "dedup_window": "0s"}`).is(201)
	w.createBilling(`"skip_duplicates": "1h"`)
	w.publish("orders", `{"id":"a","value":0}`)
	w.settle("ack", w.poll("billing", "").Receipt).is(204)
	w.publish("orders", `{"id":"a","value":1} {"id":"b","value":2}`)
	hasValues(t, w.poll("billing", "").Events, "2")
	w.do("POST /v1/groups/billing/seek", `{"to": "earliest"}`).is(200)
	hasValues(t, w.poll("billing", "max=1").Events, "0")
	equal(t, len(as[topicList](w.do("GET /v1/topics", "").is(200)).Topics), 1)
}

func TestNullClearsASetting(t *testing.T) {
	w := withOrders(t, 0)
	const set = `"max_attempts":3,"dead_letter":"failures","filter":"key == 'a'","skip_duplicates":"1h"`
	w.createBilling(`"paused": false`)
	defaults := w.do("GET /v1/groups/billing", "").is(200).body
	w.do(putBilling, `{"order": "key", `+set+`}`).is(200)
	equal(t, strings.Contains(w.do(putBilling, `{}`).is(200).body, set), true)
	equal(t, w.do(putBilling, `{"order": null, "max_attempts": null, "dead_letter": null, "filter": null, "skip_duplicates": null, "push": null}`).is(200).body, defaults)
}

func TestPushIsVettedWholeAndItsSecretNeverReturned(t *testing.T) {
	const url, shown = "http://weir:password@127.0.0.1/hook", "http://weir:xxxxx@127.0.0.1/hook"
	const secret = "whsec_c2VjcmV0IGVub3VnaCBmb3IgYSB0ZXN0"
	vetted := make(chan groups.Push, 1)
	w := withOrders(t, 1, func(s *setup) {
		s.api.CheckPush = func(_ context.Context, push groups.Push) error {
			if vetted <- push; push.URL != url {
				return broker.Errorf(broker.CodeInvalidConfig, "not allowed")
			}
			return nil
		}
	})
	w.createBilling(`"push": {"url": "` + url + `", "secret": "` + secret + `"}`)
	equal(t, <-vetted, groups.Push{URL: url, Secret: secret})
	w.do(putBilling, `{"paused": true, "push": {"url": "http://127.0.0.1/other"}}`).fails(400, broker.CodeInvalidConfig, "not allowed")
	<-vetted
	w.do(putBilling, `{"push": {"url": "http://weir:xxxxx@127.0.0.1:81/hook"}}`).fails(400, broker.CodeInvalidConfig, "push.url: it has the stand-in")
	w.do(putBilling, `{"push": {"url": "http://weir:xxxxx@127.0.0.1:81/xxxxx"}}`).fails(400, broker.CodeInvalidConfig, "push.url: it has the stand-in")
	changed := w.do(putBilling, `{"push": {"url": "`+shown+`", "concurrency": 2}}`).is(200)
	equal(t, <-vetted, groups.Push{URL: url, Secret: secret, Concurrency: 2})
	equal(t, strings.Contains(changed.body, `"push":{"url":"`+shown+`","concurrency":2}`), true)
	equal(t, *w.group("billing").Paused, false)
	equal(t, *w.group("billing").MaxAttempts.value, groups.DefaultPushAttempts)
	w.do("POST /v1/groups/billing/poll", "").fails(409, groups.CodePushGroup)

	w.do(putBilling, `{"push": null}`).is(200)
	w.do(putBilling, `{"push": {"concurrency": 2}}`).fails(400, broker.CodeInvalidConfig, `needs a "url"`)
	hasValues(t, w.poll("billing", "").Events, "0")
}

func TestBadDeliveryRequestsAreRefused(t *testing.T) {
	w := withOrders(t, 1)
	batch := w.poll("billing", "topics=orders")
	for settings, fragment := range map[string]string{
		`{"max_attempts": "3"}`:    `field "max_attempts" must be a whole number`,
		`{"skip_duplicates": 60}`:  `field "skip_duplicates": "60" has no unit`,
		`{"push": "http://a"}`:     `field "push" must be an object`,
		`{"push": {"uri": "a"}}`:   `unknown field "push.uri"; did you mean "url"?`,
		`{"push": {"secret": 42}}`: `field "push.secret" must be a string`,
		`{"push": {"url": }}`:      "column 18",
	} {
		w.do(putBilling, settings).fails(400, broker.CodeInvalidRequest, fragment)
	}
	for settings, fragment := range map[string]string{
		`{"order": "fifo"}`:                      "partition, key or none",
		`{"max_attempts": 0}`:                    "null",
		`{"filter": "value.total >"}`:            "filter",
		`{"dead_letter": "orders"}`:              "dead_letter",
		`{"push": {"url": "http://127.0.0.1/"}}`: "does not push",
	} {
		w.do(putBilling, settings).fails(400, broker.CodeInvalidConfig, fragment)
	}
	w.do(putBilling, `{"dead_letter": "__weir_state"}`).fails(400, broker.CodeInvalidName)
	for members, fragment := range map[string]string{
		`"retry": [{"topic": "orders", "offset": 0}]`: `entry 0 of "retry"`,
		`"only": [0]`:       `field "only.0" must be an object`,
		`"rejected": []`:    `did you mean "reject"?`,
		`"retry": ` + at(7): "7",
	} {
		w.ackWith(batch, members).fails(400, broker.CodeInvalidRequest, fragment)
	}
	w.do("POST /v1/groups/billing/nack", `{"receipt": "x", "retry": []}`).fails(400, broker.CodeInvalidRequest, `unknown field "retry"`)
	w.do("POST /v1/groups/billing/redrive", `{"max": 0}`).fails(400, broker.CodeInvalidRequest, `"max"`)
	w.do("POST /v1/groups/nobody/redrive", "").fails(404, groups.CodeGroupNotFound)
	w.settle("ack", batch.Receipt).is(204)
}
