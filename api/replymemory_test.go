package api

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

const (
	readOrders  = "GET /v1/topics/orders/partitions/0/events"
	pollBilling = "POST /v1/groups/billing/poll?topics=orders"
)

// occupyReplyMemory leaves freeBytes of the budget, until release is called.
func (w *weir) occupyReplyMemory(freeBytes int64) (release func()) {
	c := &claim{budget: &w.server.replyMemory}
	c.add(c.budget.maxBytes - freeBytes)
	w.t.Cleanup(c.release)
	return c.release
}

func (w *weir) awaitFreeReplyMemory() {
	w.t.Helper()
	eventually(w.t, "no reply holds memory", func() bool { return w.server.replyMemory.usedBytes.Load() == 0 })
}

func textEvents(count, eachBytes int) string {
	return strings.Repeat(fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", eachBytes)), count)
}

func TestSlowReadersStayWithinTheReplyBudget(t *testing.T) {
	const budgetBytes = 24 << 20
	w := withOrders(t, 0, alone, func(s *setup) { s.api.MaxReplyBytes = budgetBytes })
	w.publish("orders", textEvents(100, 200<<10))
	var readers []net.Conn
	for range 20 {
		conn := w.dial(readOrders + "?max_bytes=64MiB")
		must(conn.Read(make([]byte, 1)))
		readers = append(readers, conn)
	}
	if held := w.server.replyMemory.usedBytes.Load(); held < budgetBytes/4 || held > budgetBytes+1<<20 {
		t.Errorf("slow readers hold %d bytes of a budget of %d", held, budgetBytes)
	}
	for _, conn := range readers {
		conn.Close()
	}
	w.awaitFreeReplyMemory()
}

func TestGroupsThatWaitForTheIDCacheKeepNoMemoryFromOthers(t *testing.T) {
	const stalled = 3
	asked, answer := make(chan struct{}, stalled), make(chan struct{})
	w := withOrders(t, 1, func(s *setup) {
		s.groups.Seen = func(_ context.Context, _ broker.TopicID, events []broker.Event) ([]bool, error) {
			asked <- struct{}{}
			<-answer
			return make([]bool, len(events)), nil
		}
	})
	defer close(answer)
	for i := range stalled {
		w.do(fmt.Sprint("PUT /v1/groups/g", i), `{"topics": ["orders"], "skip_duplicates": "1h"}`).is(201)
		w.dial(fmt.Sprintf("POST /v1/groups/g%d/poll?max_bytes=64MiB", i))
		<-asked
	}
	if held := w.server.replyMemory.usedBytes.Load(); held > 1<<10 {
		t.Errorf("%d groups with a small event each hold %d bytes", stalled, held)
	}
}

func TestRepliesShrinkToTheMemoryThatIsFree(t *testing.T) {
	w := withOrders(t, 0, alone)
	w.publish("orders", textEvents(10, 10_000))
	w.occupyReplyMemory(55_000)
	equal(t, len(w.read("orders", "").Events), 2)
	if got := len(w.poll("billing", "topics=orders&min_bytes=1MiB").Events); got < 1 || got > 3 {
		t.Errorf("the poll got %d events", got)
	}
}

func TestAWaitingPollOutlastsOtherGroupsReservations(t *testing.T) {
	w := withOrders(t, 1, alone)
	others, all := claim{budget: &w.server.replyMemory}, int(w.server.replyMemory.maxBytes)
	others.Reserve(all)
	w.do(pollBilling+"&wait=0s", "").fails(429, broker.CodeOverloaded)
	time.AfterFunc(100*time.Millisecond, func() { others.Reserve(-all) })
	equal(t, len(as[pollReply](w.do("POST /v1/groups/billing/poll?wait=30s", "").is(200)).Events), 1)
}

func TestLargeRepliesAreChunked(t *testing.T) {
	w := withOrders(t, 0, alone)
	w.publish("orders", textEvents(10, replyChunkBytes/3))
	equal(t, w.do(readOrders+"?max=1", "").is(200).header.Get("Content-Length") != "", true)
	read, poll := w.do(readOrders, "").is(200), w.do(pollBilling, "").is(200)
	equal(t, read.header.Get("Content-Length")+poll.header.Get("Content-Length"), "")
	equal(t, read.header.Get("Content-Type"), typeJSON[0])
	equal(t, len(as[readReply](read).Events), 10)
	w.settle("ack", as[pollReply](poll).Receipt).is(204)
}

func TestWithoutReplyMemoryOnlyAcknowledgementsPass(t *testing.T) {
	w := withOrders(t, 2, alone)
	receipt := w.poll("billing", "topics=orders&max=1").Receipt
	w.awaitFreeReplyMemory()
	release := w.occupyReplyMemory(0)
	w.do(readOrders, "").fails(429, broker.CodeOverloaded, "--max-reply-memory")
	equal(t, w.poll("billing", "ack="+receipt).Reason, "overloaded")
	w.do(pollBilling, "").fails(429, broker.CodeOverloaded)
	w.do(pollBilling+"&commit=auto", "").fails(429, broker.CodeOverloaded)
	equal(t, w.group("billing").Offsets[0].Committed, 1)

	stream := w.listen("start=earliest")
	release()
	stream.hears("0", "1")
	hasValues(t, w.poll("billing", "").Events, "1")
}

func TestAWaitingPollHoldsNoReplyMemoryAndLosesNoBatch(t *testing.T) {
	w := withOrders(t, 0, alone)
	leased, auto := w.later(pollBilling), w.later("POST /v1/groups/audit/poll?topics=orders&commit=auto")
	w.awaitPolls(2)
	w.awaitFreeReplyMemory()

	release := w.occupyReplyMemory(0)
	w.publish("orders", numbered(0, 1))
	(<-leased).fails(429, broker.CodeOverloaded)
	(<-auto).fails(429, broker.CodeOverloaded)
	release()
	hasValues(t, w.poll("audit", "wait=0s").Events, "0")
	again := w.poll("billing", "wait=0s").Events
	hasValues(t, again, "0")
	equal(t, again[0].Attempt, 1)
}
