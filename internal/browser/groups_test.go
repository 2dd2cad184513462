package browser

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

func TestGroupIsPausedAndMovedAfterAPreview(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t)
	publishNumbered(t, weir, "orders", 0, 40)
	type state struct {
		Lag    int
		Paused bool
	}
	expect := func(want state) {
		t.Helper()
		if got := call[state](t, weir, "GET", "/v1/groups/billing", ""); got != want {
			t.Fatalf("group = %+v, want %+v", got, want)
		}
	}
	b := open(t, weir, "groups")
	b.click("Create group")
	b.fill("Name", "billing")
	b.fill("Topics", "orders")
	b.click("Create")
	b.see("Lag 40")
	b.click("Pause")
	b.see("billing paused")

	b.click("Seek")
	b.click("Preview")
	b.see("skip 0")
	b.choose("To", "The end")
	b.click("Preview")
	b.see("skip 40")
	expect(state{Lag: 40, Paused: true})
	b.click("Move the group")
	b.see("Moved billing")
	expect(state{Lag: 0, Paused: true})
}

func TestGroupShowsWhatFailedAndRedrivesIt(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t)
	send(t, weir, "PUT", "/v1/topics/orders", `{"partitions": 1}`)
	publishNumbered(t, weir, "orders", 0, 2)
	delivery, err := weir.Poll("billing", "topics=orders&consumer=worker-1&lease=10m")
	check(t, err)
	b := open(t, weir, "groups/billing?tab=members")
	b.see("Leased events 2", "worker-1 2 in")

	check(t, weir.Call("POST", "/v1/groups/billing/ack", json.RawMessage(fmt.Sprintf(`{"receipt": %q, "delay": "1h",
		"reject": [{"topic": "orders", "partition": 0, "offset": 0, "reason": "no such <b>account</b>"}],
		"retry": [{"topic": "orders", "partition": 0, "offset": 1, "reason": "ledger is down"}]}`, delivery.Receipt)), nil))
	b.click("Progress")
	b.see("What holds it up", "ledger is down")
	b.click("Dead letters")
	b.see("no such <b>account</b>", "orders/0 at 0", `"event 0"`)
	b.click("Redrive")
	b.see("At most")
	b.click("Redrive")
	b.see("Handed back 1 dead letter", "1 being redriven")
	b.click("Overview")
	b.see("Needs attention", "ledger is down")
}
