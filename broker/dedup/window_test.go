package dedup

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

// shortWindow is waited out in real time, which is what Redis goes by.
const shortWindow = 50 * time.Millisecond

func TestIDIsFreeAgainAfterTheWindow(t *testing.T) {
	forEachStore(t, func(_ *testing.T, g *gateway) {
		g.setWindow(shortWindow)
		g.wantStored(g.event("a"))
		time.Sleep(2 * shortWindow)
		g.wantStored(g.event("a"))
	})
}

func TestNarrowedWindowAppliesAtOnce(t *testing.T) {
	forEachStore(t, func(_ *testing.T, g *gateway) {
		g.wantStored(g.event("a"))
		time.Sleep(2 * shortWindow)
		g.setWindow(shortWindow)
		g.wantStored(g.event("a"))
	})
}

func TestWidenedWindowReachesBackAndTheLaterRecordWins(t *testing.T) {
	forEachStore(t, func(_ *testing.T, g *gateway) {
		g.setWindow(shortWindow)
		early, late := g.event("twice"), g.event("twice")
		early.Partition.Index, late.Partition.Index = 3, 0
		late.Event.Value = []byte("another")
		once := g.wantStored(g.event("once"), early)[0]
		time.Sleep(2 * shortWindow)
		twice := g.wantStored(late)[0]
		for _, a := range g.events("moving the marks", 20) {
			g.wantStored(a)
		}

		g.setWindow(time.Hour)
		g.wantDuplicates([]broker.Placement{once, twice}, g.event("once"), late)
	})
}

func TestCacheKeepsTheLaterArrivalInEitherOrder(t *testing.T) {
	forEachSoloStore(t, func(t *testing.T, g *gateway) {
		c, _, err := g.solo().open(t.Context(), g.topic)
		expect.NoError(t, err)
		now := time.Now().UnixMilli()
		early, late := entry{arrivalMillis: now - 256, offset: 1}, entry{arrivalMillis: now, offset: 2}
		load := func(items ...item) {
			expect.NoError(t, c.load(t.Context(), items))
		}
		load(item{key{1}, early}, item{key{1}, late}, item{key{2}, late}, item{key{2}, early})
		c.insert([]item{{key{3}, late}})
		for i := range byte(minSlots) { // into another table
			c.insert([]item{{key{0, i}, late}})
		}
		load(item{key{3}, early})

		keys := []key{{1}, {2}, {3}}
		entries, err := c.lookup(t.Context(), keys)
		for _, k := range keys {
			if entries[k] != late {
				t.Errorf("key %d has %+v (%v), want %+v", k[0], entries[k], err, late)
			}
		}
	})
}

func (g *gateway) wantWindow(atLeast, atMost time.Duration, mentions string) {
	g.t.Helper()
	got, reason := g.Window(g.t.Context(), g.topic)
	if got < atLeast || got > atMost || !strings.Contains(reason, mentions) || (reason == "") != (mentions == "") {
		g.t.Fatalf("window is %s because %q; want %s to %s because of %q", got, reason, atLeast, atMost, mentions)
	}
}

func TestWindowSaysWhenRetentionShortensIt(t *testing.T) {
	forEachSoloStore(t, func(t *testing.T, g *gateway) {
		g.wantStored(g.event("a"))
		g.wantWindow(time.Hour, time.Hour, "")
		g.configure(func(c *broker.TopicConfig) { c.Retention = broker.Forever })
		g.wantWindow(time.Hour, time.Hour, "")

		g.configure(func(c *broker.TopicConfig) { c.Retention = time.Minute })
		g.sweep(t.Context())
		g.sweep(t.Context())
		if n := g.logged("window is shortened"); n != 1 {
			t.Errorf("logged %d times", n)
		}
		g.wantWindow(time.Minute, time.Minute, "raise retention")
	})
}

func TestWindowSaysWhenRetentionBySizeShortensIt(t *testing.T) {
	g := startGateway(t, Options{})
	g.configure(func(c *broker.TopicConfig) { c.SegmentBytes, c.RetentionBytes = 1<<10, 2<<10 })
	g.wantWindow(time.Hour, time.Hour, "")
	publish := func(prefix string) {
		for i := range 10 {
			a := g.event(fmt.Sprint(prefix, i))
			a.Partition.Index, a.Event.Value = 0, make([]byte, 1<<10)
			g.wantStored(a)
		}
	}
	publish("removed")
	time.Sleep(5 * time.Millisecond)
	between := time.Now()
	time.Sleep(5 * time.Millisecond)
	publish("kept")
	// This leaves what retention would, without the wait for its next pass.
	expect.NoError(t, g.log.Truncate(t.Context(), g.topic.ID, between))
	g.wantWindow(0, time.Minute, "retention_bytes")
}
