package dedup

import (
	"slices"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

// transaction is an open transaction on a gateway.
type transaction struct {
	g  *gateway
	id broker.TxnID
}

func (g *gateway) begin(spec broker.TxnSpec) transaction {
	g.t.Helper()
	txn, err := g.Begin(g.t.Context(), spec)
	expect.NoError(g.t, err)
	return transaction{g, txn.ID}
}

func (x transaction) try(appends ...broker.Append) ([]broker.Placement, error) {
	return x.g.Commit(x.g.t.Context(), broker.Commit{Appends: appends, Txn: x.id})
}

// add publishes appends that must all be new.
func (x transaction) add(appends ...broker.Append) []broker.Placement {
	x.g.t.Helper()
	placements, err := x.try(appends...)
	if err != nil || slices.ContainsFunc(placements, func(p broker.Placement) bool { return p.Duplicate }) {
		x.g.t.Fatalf("placed at %+v: %v", placements, err)
	}
	return placements
}

func (x transaction) commit() {
	x.g.t.Helper()
	if _, err := x.g.Commit(x.g.t.Context(), broker.Commit{Txn: x.id, End: true}); err != nil {
		x.g.t.Fatal(err)
	}
}

func (x transaction) abort() {
	x.g.t.Helper()
	expect.NoError(x.g.t, x.g.Abort(x.g.t.Context(), x.id))
}

func (g *gateway) wantPending(a broker.Append) {
	g.t.Helper()
	_, err := g.retry(a)
	wantError(g.t, err, broker.CodeIDPending, a.Event.ID)
}

// loseCache leaves the log as the only record of ids, with no restart.
func (g *gateway) loseCache() {
	if g.redis != nil {
		g.redis.FlushAll()
	} else {
		g.solo().indexes.get(g.topic.ID).invalidate()
	}
}

func TestIDIsPendingUntilItsTransactionCommits(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		txn, a := g.begin(broker.TxnSpec{}), g.event("a")
		first := txn.add(a)

		_, err := g.try(g.event("innocent"), a)
		wantError(t, err, broker.CodeIDPending, `event 1: id "a"`)
		other := a
		other.Event.Value = []byte("another")
		_, err = g.begin(broker.TxnSpec{}).try(other)
		expect.Code(t, err, broker.CodeIDPending)

		txn.commit()
		g.wantDuplicates(first, a)
		g.wantStored(g.event("innocent"))
		g.restart()
		g.wantDuplicates(first, a)
	})
}

func TestIDIsFreeHoweverItsTransactionAborts(t *testing.T) {
	spec := broker.TxnSpec{Producer: "billing"}
	for _, c := range []struct {
		name    string
		timeout time.Duration
		end     func(*gateway, transaction)
	}{
		{name: "abort", end: func(_ *gateway, txn transaction) { txn.abort() }},
		{name: "fencing", end: func(g *gateway, _ transaction) { g.begin(spec) }},
		{name: "restart", end: func(g *gateway, _ transaction) { g.restart() }},
		{name: "power cut", end: func(g *gateway, _ transaction) { g.cutPower(); g.open() }},
		{name: "timeout", timeout: 100 * time.Millisecond, end: func(g *gateway, txn transaction) {
			expect.Eventually(g.t, "the transaction times out", func() bool { return endedErr(g.t.Context(), g, txn.id) != nil })
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			forEachStore(t, func(t *testing.T, g *gateway) {
				g.useSimulatedDisk()
				a := g.event("a")
				var txn transaction
				for timeout := c.timeout; ; timeout *= 2 { // a busy machine may need longer to add the event
					txn = g.begin(broker.TxnSpec{Producer: spec.Producer, Timeout: timeout})
					if _, err := txn.try(a); timeout == 0 || broker.CodeOf(err) != broker.CodeTransactionAborted {
						expect.NoError(t, err)
						break
					}
				}
				c.end(g, txn)

				a.Event.Value = []byte("corrected")
				second := g.wantStored(a)
				g.wantDuplicates(second, a)
				if places := g.stored()["a"]; !slices.Equal(places, second) {
					t.Fatalf("stored at %+v, want %+v", places, second)
				}
			})
		})
	}
}

func TestRepeatWithinATransactionIsADuplicateOrAConflict(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		txn, a := g.begin(broker.TxnSpec{}), g.event("a")
		first := txn.add(a)[0]
		if again, err := txn.try(a); err != nil || again[0] != asDuplicate(first) {
			t.Fatalf("the repeat was placed at %+v (%v), want %+v", again, err, first)
		}
		a.Event.Value = []byte("another")
		_, err := txn.try(a)
		expect.Code(t, err, broker.CodeIDConflict)
	})
}

func TestPendingIDOutlastsTheCacheAndTheWindow(t *testing.T) {
	forEachStore(t, func(_ *testing.T, g *gateway) {
		g.setWindow(shortWindow)
		txn, a := g.begin(broker.TxnSpec{}), g.event("a")
		txn.add(a)
		g.wantStored(g.event("expires"))
		time.Sleep(2 * shortWindow)
		g.sweep(g.t.Context())
		g.wantPending(a)
		g.loseCache()
		g.wantPending(a)
		g.wantStored(g.event("expires"))

		txn.abort()
		g.wantStored(a)
	})
}

func TestTransactionCommitsAfterTheCacheIsLost(t *testing.T) {
	forEachStore(t, func(_ *testing.T, g *gateway) {
		txn, appends := g.begin(broker.TxnSpec{}), g.events("a", 100)
		first := txn.add(appends...)
		g.loseCache()
		g.wantPending(appends[0])
		txn.commit()
		g.wantDuplicates(first, appends...)
	})
}

// On a simulated disk an abort and the next record often share a millisecond.
func TestAbortedRecordNeverHidesItsSuccessor(t *testing.T) {
	forEachStore(t, func(_ *testing.T, g *gateway) {
		g.useSimulatedDisk()
		appends := g.events("a", 100)
		var places []broker.Placement
		for i, a := range appends {
			a.Partition.Index = int32(i) % g.topic.Config.Partitions
			txn := g.begin(broker.TxnSpec{})
			txn.add(a)
			txn.abort()
			places = append(places, g.wantStored(appends[i])...)
		}
		g.wantDuplicates(places, appends...)
		g.restart()
		g.wantDuplicates(places, appends...)
		g.loseCache()
		g.wantDuplicates(places, appends...)
	})
}

func TestAbortedEntryIsReplacedThoughTheClockStepsBack(t *testing.T) {
	forEachSoloStore(t, func(_ *testing.T, g *gateway) {
		txn, a := g.begin(broker.TxnSpec{}), g.event("a")
		at := txn.add(a)[0]
		ahead := broker.Record{Event: a.Event, Offset: at.Offset, Received: time.Now().Add(time.Minute), Txn: txn.id}
		g.solo().indexes.get(g.topic.ID).completeCache(time.Hour).insert([]item{itemOf(a.Partition, &ahead)})
		txn.abort()
		g.wantDuplicates(g.wantStored(a), a)
	})
}

func TestCommitOfDuplicatesAloneStillNeedsItsTransactionAndOwner(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		a := g.event("a")
		g.wantStored(a)

		aborted := g.begin(broker.TxnSpec{})
		aborted.abort()
		_, err := aborted.try(a)
		expect.Code(t, err, broker.CodeTransactionAborted)

		ending := g.begin(broker.TxnSpec{})
		if _, err := g.Commit(t.Context(), broker.Commit{Appends: []broker.Append{a}, Txn: ending.id, End: true}); err != nil {
			t.Fatal(err)
		}
		_, err = ending.try(a)
		expect.Code(t, err, broker.CodeTransactionCommitted)

		owner, err := g.Own(t.Context(), "pipeline")
		expect.NoError(t, err)
		owner.Release()
		_, err = g.Commit(t.Context(), broker.Commit{Appends: []broker.Append{a}, Owner: owner})
		expect.Code(t, err, broker.CodeFenced)
	})
}

func TestZombieHearsThatItIsFencedNotThatItsIDsArePending(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		spec := broker.TxnSpec{Producer: "billing"}
		zombie := g.begin(spec)
		g.begin(spec).add(g.event("a"))
		_, err := zombie.try(g.event("a"))
		wantError(t, err, broker.CodeFenced, "billing")
	})
}

func TestContainsCountsOnlyCommittedRecords(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		committed, aborted, open := g.begin(broker.TxnSpec{}), g.begin(broker.TxnSpec{}), g.begin(broker.TxnSpec{})
		committed.add(g.event("committed"))
		aborted.add(g.event("aborted"))
		open.add(g.event("open"))
		committed.commit()
		aborted.abort()

		got, err := g.Contains(t.Context(), g.topic.ID, []broker.Event{{ID: "committed"}, {ID: "aborted"}, {ID: "open"}})
		if want := []bool{true, false, false}; !slices.Equal(got, want) {
			t.Fatalf("got %v (%v), want %v", got, err, want)
		}
	})
}

func TestLargeTransactionStaysWithinTheMemoryCap(t *testing.T) {
	const maxBytes = 128 << 10
	g := startGateway(t, Options{MaxMemoryBytes: maxBytes})
	txn := g.begin(broker.TxnSpec{})
	for batch := range slices.Chunk(g.events("a", 10_000), 500) {
		txn.add(batch...)
	}
	if n := g.cacheBytes(); n > maxBytes {
		t.Fatalf("the cache takes %d bytes of %d", n, maxBytes)
	}
	g.wantWindow(0, time.Minute, "memory cap")
}
