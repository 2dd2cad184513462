package dedup

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testredis"
)

// holdUp starts a publish on a member, and returns when it has come to a step.
func (g *gateway) holdUp(m *member, step string, appends ...broker.Append) (finish func() []broker.Placement) {
	c := broker.Commit{Appends: []broker.Append{g.event("warm")}}
	if _, err := g.retryOn(m.ids, c); err != nil {
		g.t.Fatal(err)
	}
	struck, resume := m.strikeWhen(func(s string) bool { return s == step }, stalls)
	var placements []broker.Placement
	var err error
	done := inBackground(func() { placements, err = g.retryOn(m.ids, broker.Commit{Appends: appends}) })
	<-struck
	return func() []broker.Placement {
		resume()
		if <-done; err != nil {
			g.t.Fatal(err)
		}
		return placements
	}
}

func (g *gateway) wantRefusedBriefly(e *Engine, a broker.Append) {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), 150*time.Millisecond)
	defer cancel()
	_, err := e.Commit(ctx, broker.Commit{Appends: []broker.Append{a}})
	expect.Code(g.t, err, broker.CodeUnavailable)
}

func TestContainsWaitsForACommitThatHasYetToLand(t *testing.T) {
	g := startFleet(t)
	a, first := g.event("a"), g.fleet.members[0]
	_, resume := first.strikeWhen(func(step string) bool { return step == "before Redis land" }, losesOne)
	resume()
	if _, err := g.retryOn(first.ids, broker.Commit{Appends: []broker.Append{a}}); err != nil {
		t.Fatal(err)
	}
	got, err := g.fleet.members[1].ids.Contains(t.Context(), g.topic.ID, []broker.Event{a.Event, {ID: "b"}})
	if want := []bool{true, false}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func TestFencedCommitFindsItsDuplicatesAfresh(t *testing.T) {
	g := startFleet(t)
	a, fenced := g.event("a"), g.fleet.members[0]
	finish := g.holdUp(fenced, "before commit", a, a)
	fenced.fenceOff()
	first, err := g.retryOn(g.fleet.members[1].ids, broker.Commit{Appends: []broker.Append{a}})
	expect.NoError(t, err)
	if got, want := finish(), asDuplicate(first[0]); !slices.Equal(got, []broker.Placement{want, want}) {
		t.Fatalf("got %+v, want %+v twice", got, want)
	}
}

func TestClaimOutlastsAChangeOfWindow(t *testing.T) {
	for name, window := range map[string]time.Duration{"longer": 2 * time.Hour, "shorter": time.Minute} {
		t.Run(name, func(t *testing.T) {
			g := startFleet(t)
			a, other := g.event("a"), g.fleet.members[1].ids
			finish := g.holdUp(g.fleet.members[0], "before commit", a)
			g.setWindow(window)
			if _, err := g.retryOn(other, broker.Commit{Appends: []broker.Append{g.event("b")}}); err != nil {
				t.Fatal(err)
			}
			g.wantRefusedBriefly(other, a)
			g.wantDuplicates(finish(), a)
		})
	}
}

func TestGatewayThatCannotReachRedisDoesNotHoldUpANewEra(t *testing.T) {
	g := startFleet(t)
	a, cutOff := g.event("a"), g.fleet.members[0]
	first, err := g.retryOn(cutOff.ids, broker.Commit{Appends: []broker.Append{a}})
	expect.NoError(t, err)
	cutOff.disturb.Store(new(func(step string) error {
		if strings.Contains(step, "Redis") {
			return errLost
		}
		return nil
	}))
	g.redis.FlushAll()
	g.wantDuplicates(first, a) // through the others
}

// Neither Redis loses anything, but each misses what goes to the other.
func TestGatewaysOnDifferentRedisServersStayExact(t *testing.T) {
	g := startFleet(t)
	g.opts.RedisURL = testredis.Start(t).URL()
	g.fleet.members = append(g.fleet.members, g.newMember())
	here, there := g.fleet.members[0], g.fleet.members[3]
	for _, pair := range [][2]*member{{here, there}, {there, here}, {here, there}} {
		a := g.event(randomName())
		finish := g.holdUp(pair[0], "before commit", a)
		g.wantRefusedBriefly(pair[1].ids, a)
		first := finish()
		again, err := g.retryOn(pair[1].ids, broker.Commit{Appends: []broker.Append{a}})
		if err != nil || again[0] != asDuplicate(first[0]) {
			t.Fatalf("stored at %+v, and then answered with %+v, %v", first, again, err)
		}
	}
	if g.logged("the same --redis") == 0 {
		t.Error("the log does not say what to check")
	}
}

func TestSharedRedisThatWasSetToEvictIsDistrusted(t *testing.T) {
	g := startFleet(t)
	a := g.event("a")
	first := g.wantStored(a)
	g.redis.Do("CONFIG", "SET", "maxmemory", "100mb", "maxmemory-policy", "allkeys-lru")
	current := g.fleet.members[1].ids.strategy.(*shared).topics.get(g.topic.ID).generation.Load()
	if g.redis.Do("DEL", string(appendEntryKey(nil, current.entryPrefix(), keyOf(g.topic.ID, &a.Event)))) != "1" {
		t.Fatal("no key to evict")
	}
	g.redis.Do("CLIENT", "KILL", "TYPE", "normal")
	_, err := g.try(a)
	wantError(t, err, broker.CodeUnavailable, "set maxmemory-policy to noeviction")
	expect.Eventually(t, "the others have heard", func() bool {
		enrolled, err := g.State(t.Context(), enrolmentPrefix)
		return err == nil && len(enrolled) == 0
	})
	g.redis.Do("CONFIG", "SET", "maxmemory-policy", "noeviction")
	g.wantDuplicates(first, a) // through a gateway that has not seen the policy itself
}

func TestNothingIsLeftOfFlightsAndEndedTerms(t *testing.T) {
	g := startFleet(t)
	appends := g.events("a", 5000) // more than Lua can unpack at once
	g.wantDuplicates(g.wantStored(appends...), appends...)
	if keys := g.redis.Do("DBSIZE"); keys != "5002" {
		t.Errorf("Redis has %s keys, want the entries, the era and the topic's head", keys)
	}
	g.restart()
	err := g.strategy.(*shared).tidy(t.Context())
	if left, stateErr := g.State(t.Context(), enrolmentPrefix); len(left) > 0 || errors.Join(err, stateErr) != nil {
		t.Errorf("enrolments left: %v (%v, %v)", left, err, stateErr)
	}
}

func TestRestartOfEveryGatewayReadsNothingFromTheLog(t *testing.T) {
	g := startFleet(t)
	appends := g.events("a", 100)
	first := g.wantStored(appends...)
	g.restart()
	g.wantDuplicates(first, appends...)
	if n := g.log.recordsRead.Load(); n > 0 {
		t.Fatalf("read %d records", n)
	}
}

func FuzzParseManifest(f *testing.F) {
	f.Add(appendManifest(nil, manifest{[]key{{1}, {2}}, []origin{{broker.Partition{Topic: broker.TopicID{3}, Index: 4}, 5}}}))
	f.Fuzz(func(t *testing.T, b []byte) {
		if m, ok := parseManifest(b); ok && !bytes.Equal(appendManifest(nil, m), b) {
			t.Fatalf("%x was read as %+v", b, m)
		}
	})
}
