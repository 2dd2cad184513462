package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testengine"
)

// withOrders starts a server whose topic "orders" has one partition, holding
// the values [0, events).
func withOrders(t testing.TB, events int, changes ...func(*setup)) *weir {
	t.Helper()
	w := start(t, changes...)
	w.createTopic("orders")
	if events > 0 {
		w.publish("orders", numbered(0, events))
	}
	return w
}

func TestFirstPollOfANewGroupReturnsEverything(t *testing.T) {
	w := start(t)
	w.publish("orders", `{"partition":0,"value":0} {"partition":1,"value":1} {"partition":3,"value":2}`)
	first := w.poll("billing", "topics=orders&ack=")
	equal(t, len(first.Events), 3)
	equal(t, first.Events[0].Attempt, 1)
	equal(t, time.Time(first.LeaseExpires).After(time.Now()), true)
	equal(t, w.poll("billing", "wait=0s").Reason, "leased")
	equal(t, w.do("POST /v1/groups/billing/poll?wait=0s&ack="+first.Receipt, "").is(200).body, `{"events":[],"reason":"caught_up"}`+"\n")
	w.settle("ack", first.Receipt).is(204)
	w.do("POST /v1/groups/billing/poll?topics=other", "").fails(409, groups.CodeTopicsMismatch, "PUT")
}

func TestTheSamePollResumesAfterARestart(t *testing.T) {
	dir := t.TempDir()
	inDir := func(s *setup) { s.local.Dir = dir }
	w := withOrders(t, 10, inDir)
	w.settle("ack", w.poll("billing", "topics=orders&max=5").Receipt).is(204)
	voided := w.poll("billing", "topics=orders&max=5").Receipt
	w.stop()
	w = start(t, inDir)
	w.settle("ack", voided).fails(409, groups.CodeLeaseLost)
	hasValues(t, w.poll("billing", "topics=orders&max=5").Events, "5", "6", "7", "8", "9")
}

func TestEventsComeAgainAfterADroppedSocket(t *testing.T) {
	w := withOrders(t, 3)
	conn := w.dial("POST /v1/groups/billing/poll?topics=orders&lease=200ms")
	must(conn.Read(make([]byte, 1)))
	conn.Close()
	var events []storedEvent
	for receipt := ""; len(events) < 3; {
		batch := w.poll("billing", "ack="+receipt)
		events, receipt = append(events, batch.Events...), batch.Receipt
	}
	hasValues(t, events, "0", "1", "2")
}

func TestAReplyThatCannotBeWrittenCostsNoLeaseOrAttempt(t *testing.T) {
	w := withOrders(t, 0)
	const events = 24 // far more than the socket's buffers hold
	w.publish("orders", strings.Repeat(`{"value":"`+strings.Repeat("x", 1e6)+`"}`, events))
	conn := w.dial("POST /v1/groups/billing/poll?topics=orders&lease=1h&max_bytes=64MiB")
	must(conn.Read(make([]byte, 1)))
	conn.Close()
	again := w.poll("billing", "max=1").Events[0]
	equal(t, again.Offset, 0)
	equal(t, again.Attempt, 1)
}

func TestRepliesAreBoundedButNeverEmptyForIt(t *testing.T) {
	w := withOrders(t, 0)
	w.publish("orders", strings.Repeat(`{"value":"`+strings.Repeat("x", 10_000)+`"}`, 150))
	w.publish("orders", strings.Repeat(`{"value":"`+strings.Repeat("x", 1e6)+`"}`, 6))
	equal(t, len(w.poll("tiny", "topics=orders&max_bytes=1").Events), 1)
	equal(t, len(w.read("orders", "max_bytes=1").Events), 1)
	equal(t, len(w.poll("plain", "topics=orders").Events), 100)
	equal(t, len(w.read("orders", "").Events), 100)
	equal(t, len(w.poll("large", "topics=orders&max=10000").Events), 152)
	equal(t, len(w.read("orders", "offset=150").Events), 4)
}

func TestAWaitingPollFollowsThePublishAndOutlivesTheTimeouts(t *testing.T) {
	testengine.Overlap(t)
	expect.WithTimeout(t, 200*time.Millisecond, func(t testing.TB, timeout time.Duration) {
		w := withOrders(t, 0, func(s *setup) { s.api.ReadTimeout, s.api.WriteTimeout = timeout, timeout })
		poll := w.later("POST /v1/groups/billing/poll?topics=orders&wait=5m")
		read := w.later("GET /v1/topics/orders/partitions/0/events?wait=5m")
		w.awaitGroup("billing")
		time.Sleep(2 * timeout)
		w.publish("orders", goodEvent)
		hasValues(t, as[pollReply]((<-poll).is(200)).Events, "1")
		hasValues(t, as[readReply]((<-read).is(200)).Events, "1")
	})
}

func TestAPollWaitsForItsTopic(t *testing.T) {
	w := start(t)
	equal(t, w.poll("billing", "topics=orders&wait=10ms").Reason, "no_topic")
	poll := w.later("POST /v1/groups/billing/poll")
	w.publish("orders", goodEvent)
	hasValues(t, as[pollReply]((<-poll).is(200)).Events, "1")
}

func TestAQuietMemberDoesNotHoldUpAnother(t *testing.T) {
	w := withOrders(t, 1)
	w.poll("billing", "topics=orders&consumer=a&lease=1h")
	began := time.Now()
	equal(t, len(w.poll("billing", "consumer=b&wait=100ms").Events), 0)
	equal(t, time.Since(began) < patience/2, true)
}

func TestAMemberThatReturnsTakesOverItsLease(t *testing.T) {
	w := withOrders(t, 1)
	const query = "topics=orders&consumer=a&lease=1h&wait=0s"
	old, taken := w.poll("billing", query), w.poll("billing", query)
	hasValues(t, taken.Events, "0")
	group := w.group("billing")
	equal(t, group.Members[0].Name+group.Leases[0].Consumer, "aa")
	w.settle("ack", old.Receipt).fails(409, groups.CodeLeaseLost)
	w.settle("ack", taken.Receipt).is(204)
}

func TestNackAndExtend(t *testing.T) {
	w := withOrders(t, 1)
	first := w.poll("billing", "topics=orders")
	w.do("POST /v1/groups/billing/extend", fmt.Sprintf(`{"receipt": %q, "lease": "1h"}`, first.Receipt)).is(204)
	equal(t, time.Until(time.Time(w.group("billing").Leases[0].Expires)) > 50*time.Minute, true)
	w.settle("nack", first.Receipt).is(204)
	second := w.poll("billing", "")
	equal(t, second.Events[0].Attempt, 2)
	w.do("POST /v1/groups/billing/nack", fmt.Sprintf(`{"receipt": %q, "delay": "1h"}`, second.Receipt)).is(204)
	equal(t, w.poll("billing", "wait=0s").Reason, "backoff")
	equal(t, w.group("billing").Blocked[0].Cause, "event")
	w.settle("ack", "nonsense").fails(400, groups.CodeInvalidReceipt)
}

func TestAutoCommitGivesNoReceipt(t *testing.T) {
	w := withOrders(t, 2)
	batch := w.poll("billing", "topics=orders&commit=auto&encoding=text&isolation=read_uncommitted")
	equal(t, batch.Receipt+*batch.Events[1].Text, "1")
	equal(t, w.group("billing").Lag, 0)
}

func TestARecordThatIsNotJSONHoldsNothingUp(t *testing.T) {
	w := withOrders(t, 4)
	w.do("POST /v1/topics/orders/raw", `{"broken`).is(200)
	w.publish("orders", numbered(5, 10))
	events := w.poll("billing", "topics=orders").Events
	hasValues(t, events, "0", "1", "2", "3", "", "5", "6", "7", "8", "9")
	equal(t, *events[4].Text, `{"broken`)
}

func TestSeekMovesTheCommittedOffset(t *testing.T) {
	w := withOrders(t, 10)
	w.settle("ack", w.poll("billing", "topics=orders&max=5").Receipt).is(204)
	for _, dry := range [][2]string{{"", `{"to": "latest", "dry_run": true}`}, {"?dry_run=true", `{"to": "latest"}`}} {
		equal(t, as[seekReply](w.do("POST /v1/groups/billing/seek"+dry[0], dry[1]).is(200)).After[0].Offset, 10+marker)
	}
	equal(t, w.group("billing").Offsets[0], groupOffset{Topic: "orders", Committed: 5, End: 10 + marker, Lag: 5})
	sought := as[seekReply](w.do("POST /v1/groups/billing/seek", `{"offsets": [{"topic": "orders", "partition": 0, "offset": 0}]}`).is(200))
	equal(t, [2]int64{sought.Before[0].Offset, sought.After[0].Offset}, [2]int64{5, 0})
	hasValues(t, w.poll("billing", "max=1").Events, "0")
}

func TestReadersAreToldOfRemovedEvents(t *testing.T) {
	w := withOrders(t, 100)
	w.do("PUT /v1/groups/lagging", `{"topics": ["orders"]}`).is(201)
	cut := nextMillisecond()
	w.publish("orders", numbered(100, 101))
	truncated := as[topicDescription](w.do("POST /v1/topics/orders/truncate", fmt.Sprintf(`{"before": %d}`, cut)).is(200))
	equal(t, [2]int64{truncated.Offsets[0].Start, truncated.Offsets[0].End}, [2]int64{100 + marker, 101 + 2*marker})

	fresh, lagging := w.poll("fresh", "topics=orders"), w.poll("lagging", "")
	hasValues(t, fresh.Events, "100")
	hasValues(t, lagging.Events, "100")
	equal(t, len(fresh.Gaps)+len(w.read("orders", "").Gaps), 0)
	for _, gaps := range [][]gap{lagging.Gaps, w.group("lagging").Gaps, w.read("orders", "offset=0").Gaps} {
		equal(t, fmt.Sprint(gaps), fmt.Sprint([]gap{{Topic: "orders", To: 100 + marker}}))
	}
}

func TestARecreatedTopicStartsClean(t *testing.T) {
	w := withOrders(t, 3)
	w.publish("orders", `{"id":"a","value":"old"}`)
	w.settle("ack", w.poll("billing", "topics=orders").Receipt).is(204)
	w.do("DELETE /v1/topics/orders", "").is(204)
	w.do("GET /v1/topics/orders", "").fails(404, broker.CodeTopicNotFound)
	equal(t, w.publish("orders", `{"id":"a","value":"new"}`)[0].Duplicate, false)
	hasValues(t, w.poll("billing", "topics=orders").Events, `"new"`)
}

func TestCommitPublishesAndAcknowledgesOnce(t *testing.T) {
	w := withOrders(t, 1)
	receipt := w.poll("billing", "topics=orders").Receipt
	commit := func(second string) reply {
		return w.do("POST /v1/commit", fmt.Sprintf(`{"events": [{"topic": "invoices", "value": 1}, %s], "ack": {"group": "billing", "receipt": %q}}`, second, receipt))
	}
	commit(`{"topic": "audit", "value": 2, "partition": 9}`).fails(400, broker.CodeInvalidEvent, "event 1")
	equal(t, w.group("billing").Lag, 1)
	equal(t, len(as[publishReply](commit(`{"topic": "audit", "value": 2}`).is(200)).Results), 2)
	commit(`{"topic": "audit", "value": 2}`).fails(409, groups.CodeAlreadyCommitted)
	equal(t, [3]int64{w.stored("invoices"), w.stored("audit"), w.group("billing").Lag}, [3]int64{1, 1, 0})

	w.do("POST /v1/commit", string(must(json.Marshal(commitRequest{})))).is(200)
	w.do("POST /v1/commit", `{"events": [{"topic": "orders", "value": 1}]}`).is(200)
	onlyAck := commitRequest{Ack: &commitAck{Group: "billing", ackRequest: ackRequest{leaseRequest: leaseRequest{Receipt: w.poll("billing", "").Receipt}}}}
	equal(t, w.do("POST /v1/commit", string(must(json.Marshal(onlyAck)))).is(200).body, `{"results":[]}`+"\n")
	equal(t, w.group("billing").Lag, 0)
}
