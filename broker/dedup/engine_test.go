package dedup

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

func TestOneIDTwentyTimesAtOnceIsStoredOnce(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		var wg sync.WaitGroup
		got := make([]broker.Placement, 20)
		for i := range got {
			wg.Go(func() {
				a := g.event("once")
				a.Partition.Index = int32(i % 4) // as keyless requests rotate
				if placements, err := g.try(a); err != nil {
					t.Error(err)
				} else {
					got[i] = placements[0]
				}
			})
		}
		wg.Wait()

		places := g.stored()["once"]
		if len(places) != 1 {
			t.Fatalf("stored at %+v", places)
		}
		others := slices.DeleteFunc(got, func(p broker.Placement) bool { return p == asDuplicate(places[0]) })
		if !slices.Equal(others, places) {
			t.Fatalf("stored at %+v, but besides duplicates of that the answers were %+v", places, others)
		}
	})
}

func TestRepeatedIDWithOtherContentIsAConflictAndStoresNothing(t *testing.T) {
	changes := map[string]func(*broker.Event){
		"another value":        func(e *broker.Event) { e.Value = []byte("1") },
		"a tombstone":          func(e *broker.Event) { e.Value = nil },
		"another key":          func(e *broker.Event) { e.Key = []byte("bob") },
		"an empty key":         func(e *broker.Event) { e.Key = []byte{} },
		"key and value traded": func(e *broker.Event) { e.Key, e.Value = e.Value, e.Key },
	}
	forEachStore(t, func(t *testing.T, g *gateway) {
		for id, change := range changes {
			original := g.event(id)
			original.Event.Value = []byte{}
			changed := original
			change(&changed.Event)

			_, err := g.try(g.event("bystander"), original, changed)
			wantError(t, err, broker.CodeIDConflict, "event 2: id \""+id+"\" is also the id of event 1")
			first := g.wantStored(original)
			_, err = g.try(g.event("bystander"), changed)
			wantError(t, err, broker.CodeIDConflict, "event 1: id \""+id+"\" is already stored")

			changed.Dedup = broker.DedupByID
			g.wantDuplicates(first, changed)
		}
		g.wantStored(g.event("bystander"))
	})
}

func TestRetryMayDifferInTimeTypeAndHeaders(t *testing.T) {
	forEachStore(t, func(_ *testing.T, g *gateway) {
		a := g.event("a")
		first := g.wantStored(a)
		a.Event.Time, a.Event.Type = time.Now().Add(time.Hour), "retried"
		a.Event.Headers = []broker.Header{{Name: "traceparent", Value: []byte("2")}}
		g.wantDuplicates(first, a)
	})
}

func TestIdentityIsTopicSourceAndID(t *testing.T) {
	const uuid = "0190b6a2-7c1e-7d3a-9f10-5b2c8e4a6d01"
	forEachStore(t, func(_ *testing.T, g *gateway) {
		sourced := g.event(uuid)
		sourced.Event.Headers = []broker.Header{{Name: broker.SourceHeader, Value: []byte("/shop")}}
		appends := []broker.Append{g.event(uuid), sourced, eventIn(g.createTopic("other"), uuid), g.event("a"), g.event("A")}
		first := g.wantStored(appends...)

		for i := range 3 {
			appends[i].Event.ID = strings.ToUpper(uuid)
		}
		g.wantDuplicates(first, appends...)
		g.restart()
		g.wantDuplicates(first, appends...)
	})
}

func TestRestOfACommitGoesThroughBesideDuplicates(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		old := g.wantStored(g.event("old"))[0]
		unindexed := g.event("old")
		unindexed.Dedup = broker.DedupOff

		got, err := g.try(g.event("new"), g.event("old"), unindexed, g.event("new"))
		expect.NoError(t, err)
		stored := g.stored()
		if len(stored["new"]) != 1 || len(stored["old"]) != 2 {
			t.Fatalf("stored %+v", stored)
		}
		want := []broker.Placement{stored["new"][0], asDuplicate(old), stored["old"][1], asDuplicate(stored["new"][0])}
		if !slices.Equal(got, want) {
			t.Fatalf("placed at %+v, want %+v", got, want)
		}

		partition := broker.Partition{Topic: g.topic.ID}
		if _, err := g.Commit(t.Context(), broker.Commit{
			Appends: []broker.Append{g.event("old")},
			Offsets: []broker.GroupOffset{{Group: "billing", Partition: partition, Offset: 1}},
			State:   []broker.State{{Key: "position", Value: []byte("7")}},
		}); err != nil {
			t.Fatal(err)
		}
		offsets, _ := g.Offsets(t.Context(), "billing")
		state, _ := g.State(t.Context(), "position")
		if offsets[partition] != 1 || len(state) != 1 {
			t.Fatalf("beside a duplicate, committed offsets %v and state %v", offsets, state)
		}
	})
}

func TestFailedCommitLeavesItsIDsFree(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		owner, err := g.Own(t.Context(), "pipeline")
		expect.NoError(t, err)
		owner.Release()
		fenced := broker.Commit{Appends: []broker.Append{g.event("a")}, Owner: owner}
		_, err = g.Commit(t.Context(), fenced)
		expect.Code(t, err, broker.CodeFenced)

		g.wantStored(g.event("a"))
		_, err = g.Commit(t.Context(), fenced)
		expect.Code(t, err, broker.CodeFenced) // even with nothing left to store
	})
}

func TestWaitForAnIDInFlightEndsWithTheContext(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		defer g.stall(g.event("slow"))()
		e := g.next()
		_, err := g.retryOn(e, broker.Commit{Appends: []broker.Append{g.event("warm")}}) // so that it waits for nothing else
		expect.NoError(t, err)
		expect.Eventually(t, "a commit gets as far as the wait", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			_, err := e.Commit(ctx, broker.Commit{Appends: []broker.Append{g.event("other"), g.event("slow")}})
			expect.Code(t, err, broker.CodeUnavailable)
			return strings.Contains(err.Error(), "still under way")
		})
		g.wantStored(g.event("other"))
	})
}

func TestRecreatedTopicStartsClean(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		old := g.event("a")
		g.wantStored(old)
		expect.NoError(t, g.DeleteTopic(t.Context(), g.topic.ID))
		_, err := g.try(old)
		expect.Code(t, err, broker.CodeTopicNotFound)

		g.topic = g.createTopic(g.topic.Name)
		g.wantStored(g.event("a"))
	})
}

func TestContainsSeesWhatIsStored(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		g.wantStored(g.event("a"))
		g.restart()
		g.wantStored(g.event("c"))
		got, err := g.Contains(t.Context(), g.topic.ID, []broker.Event{{ID: "a"}, {ID: "b"}, {ID: "c"}})
		if want := []bool{true, false, true}; err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestCommitAfterCloseIsRefused(t *testing.T) {
	forEachStore(t, func(t *testing.T, g *gateway) {
		g.wantStored(g.event("a"))
		g.stop()
		_, err := g.try(g.event("b"))
		expect.Code(t, err, broker.CodeUnavailable)
	})
}
