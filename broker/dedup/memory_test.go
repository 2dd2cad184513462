package dedup

import (
	"fmt"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

func (g *gateway) cacheBytes() int64 {
	s := g.solo().store.(*memoryStore)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bytes
}

func TestMemoryCapDropsTheOldestIDsOfTheBusiestTopic(t *testing.T) {
	const maxBytes, batches, batch = 128 << 10, 20, 500 // room for about 2,000 ids
	g := startGateway(t, Options{MaxMemoryBytes: maxBytes})
	quiet := eventIn(g.createTopic("quiet"), "a")
	quietPlace := g.wantStored(quiet)

	var latest []broker.Append
	var places []broker.Placement
	for i := range batches {
		latest = g.events(fmt.Sprint(i, "-"), batch)
		places = g.wantStored(latest...)
		if n := g.cacheBytes(); n > maxBytes {
			t.Fatalf("the cache takes %d bytes of %d", n, maxBytes)
		}
		time.Sleep(time.Millisecond) // arrivals are kept to the millisecond
	}
	check := func() {
		t.Helper()
		g.wantDuplicates(quietPlace, quiet)
		g.wantDuplicates(places, latest...)
		g.wantWindow(0, time.Minute, "memory cap")
	}
	check()
	g.restart()
	check()
	g.wantStored(g.event("0-0"))
}

func TestMemoryIsTakenOnlyWhileThereAreIDs(t *testing.T) {
	g := startGateway(t, Options{})
	wantEmpty := func(when string) {
		t.Helper()
		if n := g.cacheBytes(); n != 0 {
			t.Fatalf("the cache takes %d bytes %s", n, when)
		}
	}
	wantEmpty("before any id")

	g.setWindow(shortWindow)
	g.wantStored(g.events("a", 100)...)
	time.Sleep(2 * shortWindow)
	g.sweep(t.Context())
	wantEmpty("after the window")
	g.wantWindow(shortWindow, shortWindow, "")

	g.wantStored(g.events("b", 100)...)
	expect.NoError(t, g.DeleteTopic(t.Context(), g.topic.ID))
	wantEmpty("after the topic is deleted")
}
