package dedup

import (
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

func (g *gateway) truncate(before time.Time) {
	g.t.Helper()
	expect.NoError(g.t, g.Truncate(g.t.Context(), g.topic.ID, before))
}

func TestWindowSaysWhenTruncationShortensIt(t *testing.T) {
	g := startGateway(t, Options{})
	g.wantStored(g.event("a"))
	g.truncate(time.Now().Add(-time.Minute)) // removes nothing
	g.wantWindow(time.Hour, time.Hour, "")

	g.truncate(time.Now().Add(time.Hour)) // empties the partition
	g.wantWindow(0, time.Minute, "truncated")
	g.restart()
	g.truncate(time.Now().Add(-2 * time.Hour))
	g.wantWindow(0, time.Minute, "truncated")

	expect.NoError(t, g.DeleteTopic(t.Context(), g.topic.ID))
	if left, err := g.State(t.Context(), truncationKey(g.topic.ID)); err != nil || len(left) > 0 {
		t.Fatalf("the deleted topic left %v (%v)", left, err)
	}
}

func TestRemovingEventsOlderThanTheWindowLeavesItWhole(t *testing.T) {
	g := startGateway(t, Options{})
	g.setWindow(shortWindow)
	g.wantStored(g.event("a"))
	time.Sleep(2 * shortWindow)
	g.truncate(time.Now())
	g.wantStored(g.event("a"))
	g.wantWindow(shortWindow, shortWindow, "")
}

func TestWindowSaysWhenAKafkaClientsTruncationShortensIt(t *testing.T) {
	g := startGateway(t, Options{})
	a := g.event("a")
	g.wantStored(a)
	raw := g.Over(g.log.Engine.(broker.Raw))
	if _, err := raw.TruncateTo(t.Context(), a.Partition, 2); broker.CodeOf(err) != broker.CodeOffsetOutOfRange {
		t.Fatalf("beyond the end: %v", err)
	}
	g.wantWindow(time.Hour, time.Hour, "")
	if start, err := raw.TruncateTo(t.Context(), a.Partition, -1); err != nil || start != 1 {
		t.Fatalf("the start is %d, %v", start, err)
	}
	g.wantWindow(0, time.Minute, "truncated")
}
