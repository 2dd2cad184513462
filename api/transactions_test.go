package api

import (
	"fmt"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/testengine"
)

func (w *weir) begin(spec string) (id string) {
	w.t.Helper()
	return as[transaction](w.do("POST /v1/transactions", spec).is(201)).ID
}

func (w *weir) publishIn(id, topic, body string) reply {
	return w.do("POST /v1/topics/"+topic+"/events?transaction="+id, body)
}

// end commits or aborts a transaction.
func (w *weir) end(id, verb, body string) reply {
	return w.do("POST /v1/transactions/"+id+"/"+verb, body)
}

// acking is the body of a commit that acknowledges a batch of billing.
func acking(receipt string) string {
	return fmt.Sprintf(`{"ack": {"group": "billing", "receipt": %q}}`, receipt)
}

func TestATransactionIsSeenOnlyOnceCommitted(t *testing.T) {
	w := withOrders(t, 0)
	kept, dropped := w.begin(`{"producer": "a"}`), w.begin("")
	w.publishIn(kept, "orders", numbered(0, 1)).is(200)
	w.publishIn(dropped, "orders", numbered(1, 2)).is(200)
	w.do("POST /v1/topics/orders/raw?transaction="+kept, "2").is(200)
	w.publish("orders", numbered(3, 4))
	hasValues(t, w.read("orders", "").Events)
	hasValues(t, w.read("orders", "isolation=read_uncommitted").Events, "0", "1", "2", "3")
	hasValues(t, w.poll("billing", "topics=orders&wait=0s").Events)
	equal(t, w.group("billing").Blocked[0].Cause, "transaction")

	for range 2 {
		w.end(kept, "commit", "").is(204)
		w.end(dropped, "abort", "").is(204)
	}
	hasValues(t, w.read("orders", "").Events, "0", "2", "3")
	hasValues(t, w.poll("billing", "").Events, "0", "2", "3")
	w.end(kept, "abort", "").fails(409, broker.CodeTransactionCommitted)
	w.publishIn(kept, "orders", goodEvent).fails(409, broker.CodeTransactionCommitted)
	w.end(dropped, "commit", "").fails(409, broker.CodeTransactionAborted)
	w.publishIn(dropped, "orders", goodEvent).fails(409, broker.CodeTransactionAborted)
}

func TestOpenTransactionsAreBounded(t *testing.T) {
	testengine.Overlap(t)
	w := start(t, alone, func(s *setup) { s.local.MaxTransactions = 1 }) // another gateway would hear of it a moment later
	w.begin("")
	w.do("POST /v1/transactions", "").fails(429, broker.CodeLimitReached)
}

func TestOpenTransactionsAreListedInPages(t *testing.T) {
	w := start(t)
	older := w.begin(`{"producer": "a", "group": "billing"}`)
	nextMillisecond()
	newer := w.begin("")

	first := as[transactionList](w.do("GET /v1/transactions?max=1", "").is(200))
	got := first.Transactions[0]
	equal(t, got, transaction{ID: older, Producer: "a", Group: "billing", State: "open", Began: got.Began, Expires: got.Expires})
	w.end(older, "abort", "").is(204)
	second := as[transactionList](w.do("GET /v1/transactions?after="+first.Next, "").is(200))
	equal(t, second.Transactions[0].ID, newer)
	equal(t, len(as[transactionList](w.do("GET /v1/transactions", "").is(200)).Transactions), 1)
}

func TestADelayedCommitCannotEndTheNextTransaction(t *testing.T) {
	w := withOrders(t, 0)
	const spec = `{"producer": "ledger"}`
	committed := w.begin(spec)
	w.end(committed, "commit", "").is(204)
	zombie := w.begin(spec)
	w.publishIn(zombie, "orders", numbered(0, 1)).is(200)
	current := w.begin(spec)
	w.publishIn(current, "orders", numbered(1, 2)).is(200)

	w.end(committed, "commit", "").is(204)
	w.end(zombie, "commit", "").fails(409, broker.CodeFenced, "ledger")
	w.publishIn(zombie, "orders", goodEvent).fails(409, broker.CodeFenced)
	w.end(zombie, "abort", "").is(204)
	hasValues(t, w.read("orders", "").Events)
	w.end(current, "commit", "").is(204)
	hasValues(t, w.read("orders", "").Events, "1")
}

func TestATransactionAbortsAtItsTimeout(t *testing.T) {
	w := start(t)
	id := w.begin(`{"timeout": "10ms"}`)
	eventually(t, "it times out", func() bool {
		return as[transaction](w.do("GET /v1/transactions/"+id, "").is(200)).State == "timed_out"
	})
	w.end(id, "commit", "").fails(409, broker.CodeTransactionAborted, "timeout")
}

func TestACommitWithItsReceiptIsRepeatableAcrossARestart(t *testing.T) {
	dir := t.TempDir()
	sameDir := func(s *setup) { s.local.Dir = dir }
	w := withOrders(t, 2, sameDir)
	w.createTopic("invoices")
	done, interrupted := w.begin(`{"group": "billing"}`), w.begin(`{"group": "billing"}`)
	w.publishIn(done, "invoices", numbered(0, 1)).is(200)
	w.publishIn(interrupted, "invoices", numbered(1, 2)).is(200)
	first := acking(w.poll("billing", "topics=orders&max=1").Receipt)
	w.end(done, "commit", first).is(204)
	w.end(done, "commit", first).is(204)
	w.end(interrupted, "commit", first).fails(409, groups.CodeAlreadyCommitted)
	second := acking(w.poll("billing", "").Receipt)
	w.stop()

	w = start(t, sameDir)
	w.end(done, "commit", first).is(204)
	w.end(interrupted, "commit", second).fails(409, broker.CodeTransactionAborted, "restart")
	hasValues(t, w.read("invoices", "").Events, "0")
	hasValues(t, w.poll("billing", "").Events, "1")
}

func TestALostLeaseLeavesItsTransactionUncommitted(t *testing.T) {
	w := withOrders(t, 1)
	w.createTopic("invoices")
	receipt, id := w.poll("billing", "topics=orders&consumer=a").Receipt, w.begin(`{"group": "billing"}`)
	w.publishIn(id, "invoices", goodEvent).is(200)
	w.poll("billing", "consumer=a")
	w.end(id, "commit", acking(receipt)).fails(409, groups.CodeLeaseLost)
	w.end(id, "abort", "").is(204)
	hasValues(t, w.read("invoices", "").Events)
}

func TestAnIDIsPendingWhileItsTransactionIsOpen(t *testing.T) {
	w := withOrders(t, 0)
	const payment = `{"id": "payment-1", "value": 1}`
	first, second := w.begin(""), w.begin("")
	w.publishIn(first, "orders", payment).is(200)
	equal(t, as[publishReply](w.publishIn(first, "orders", payment).is(200)).Results[0].Duplicate, true)
	w.do(toOrders, payment).fails(409, broker.CodeIDPending)
	w.publishIn(second, "orders", payment).fails(409, broker.CodeIDPending)

	w.end(first, "abort", "").is(204)
	equal(t, as[publishReply](w.publishIn(second, "orders", payment).is(200)).Results[0].Duplicate, false)
	w.end(second, "commit", "").is(204)
	equal(t, w.publish("orders", payment)[0].Duplicate, true)
	hasValues(t, w.read("orders", "").Events, "1")
}

func TestBadTransactionRequestsAreRefused(t *testing.T) {
	w := withOrders(t, 1)
	const begin = "POST /v1/transactions"
	receipt, id := w.poll("billing", "topics=orders").Receipt, w.begin(`{"group": "shipping"}`)
	commit := begin + "/" + id + "/commit"
	for _, c := range [][3]string{
		{begin, `{"timeout": 60}`, "has no unit"},
		{begin, `{"timeout": "0s"}`, "is zero"},
		{begin, `{"timeout": "16m"}`, "15m"},
		{begin, `{"produser": "a"}`, `did you mean "producer"?`},
		{commit, `{"ack": {"group": "shipping"}}`, `"ack" needs`},
		{commit, `{"events": []}`, `unknown field "events"`},
		{commit, acking(receipt), "only the group that it named"},
		{begin + "/" + w.begin("") + "/commit", acking(receipt), `{"group": "billing"}`},
		{begin + "/" + id + "/abort", acking(receipt), `unknown field "ack"`},
		{toOrders + "?acks=0&transaction=" + id, goodEvent, "acks=0"},
	} {
		w.do(c[0], c[1]).fails(400, broker.CodeInvalidRequest, c[2])
	}
	w.do(begin, `{"group": "__weir"}`).fails(400, broker.CodeInvalidName)
	for _, unknown := range []string{"0", "undefined", "00000000000000ff"} {
		w.publishIn(unknown, "orders", goodEvent).fails(404, broker.CodeTransactionNotFound)
		w.end(unknown, "commit", "").fails(404, broker.CodeTransactionNotFound)
		w.end(unknown, "abort", "").fails(404, broker.CodeTransactionNotFound)
	}
	w.publishIn("", "orders", goodEvent).fails(404, broker.CodeTransactionNotFound)
	equal(t, w.stored("orders"), 1)
	equal(t, w.group("billing").Lag, 1)
}
