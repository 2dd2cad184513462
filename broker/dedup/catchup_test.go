package dedup

import (
	"context"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

func TestIDsSurviveAPowerCutWhateverTheAcks(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		g.useSimulatedDisk()
		for _, acks := range []broker.Acks{broker.AcksAll, broker.AcksWritten, broker.AcksQueued} {
			appends := g.events(string('a'+rune(acks)), 1500)
			first, err := g.Commit(t.Context(), broker.Commit{Appends: appends, Acks: acks})
			expect.NoError(t, err)
			g.cutPower()
			g.open()
			g.wantDuplicates(first, appends...)
		}
	})
}

func TestCrashBetweenLogAndCacheLosesNoID(t *testing.T) {
	forEachStore(t, func(_ *testing.T, g *gateway) {
		g.useSimulatedDisk()
		slow := g.event("slow")
		resume := g.stall(slow)
		// Later commits to its partition finish first, and must not carry the mark past it.
		for _, a := range g.events("overtaking", 5) {
			a.Partition = slow.Partition
			g.wantStored(a)
		}
		g.cutPower()
		resume()
		g.open()
		g.wantDuplicates(g.stored()["slow"], slow)
	})
}

func TestRetryAfterAnUnknownOutcomeIsStoredOnce(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		g.log.afterCommit = func(c broker.Commit) error {
			if len(c.Appends) == 0 {
				return nil
			}
			return broker.Errorf(broker.CodeOutcomeUnknown, "no reply")
		}
		_, err := g.try(g.event("a"))
		expect.Code(t, err, broker.CodeOutcomeUnknown)
		g.log.afterCommit = nil
		g.wantDuplicates(g.stored()["a"], g.event("a"))
	})
}

func TestRetryAfterAFailedSyncIsStoredOnce(t *testing.T) {
	forEachSoloStore(t, func(t *testing.T, g *gateway) {
		g.useSimulatedDisk()
		g.disk.FailSyncs()
		_, err := g.try(g.event("a"))
		expect.Code(t, err, broker.CodeOutcomeUnknown)
		_, err = g.try(g.event("a"))
		expect.Code(t, err, broker.CodeUnavailable) // never a duplicate of what may be lost

		g.cutPower()
		g.open()
		if _, err := g.try(g.event("a")); err != nil {
			t.Fatal(err)
		}
		if places := g.stored()["a"]; len(places) != 1 {
			t.Fatalf("stored at %+v", places)
		}
	})
}

func TestCatchUpOutlastsItsCallerAndHoldsUpOnlyIDs(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		first := g.wantStored(g.event("a"))
		if g.restart(); g.redis != nil {
			g.redis.FlushAll()
		}
		slowDisk := make(chan struct{})
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		g.log.beforeFetch = func() { giveUp(); <-slowDisk }

		_, err := g.Commit(ctx, broker.Commit{Appends: []broker.Append{g.event("a")}})
		unindexed := g.event("generated")
		unindexed.Dedup = broker.DedupOff
		g.wantStored(unindexed)
		close(slowDisk)

		wantError(t, err, broker.CodeUnavailable, "still being read")
		expect.Eventually(t, "the catch-up ends", func() bool { return g.log.recordsRead.Load() > 0 })
		g.wantDuplicates(first, g.event("a"))
	})
}

func TestUnindexedIDsAreNotRecovered(t *testing.T) {
	forEachStore(t, func(_ *testing.T, g *gateway) {
		a := g.event("a")
		a.Dedup = broker.DedupOff
		g.wantStored(a)
		g.restart()
		g.wantStored(g.event("a"))
	})
}

func TestPartitionsAddedLaterAreRecovered(t *testing.T) {
	forEachStore(t, func(_ *testing.T, g *gateway) {
		g.wantStored(g.event("a"))
		g.configure(func(c *broker.TopicConfig) { c.Partitions = 9 })
		appends := g.events("b", 50)
		first := g.wantStored(appends...)
		g.restart()
		g.wantDuplicates(first, appends...)
	})
}
