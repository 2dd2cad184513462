package machine

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

func TestJoinsAndLeavesMoveAsFewPartitionsAsPossible(t *testing.T) {
	g, now := New(Config{LookAhead: 10}, rand.New(rand.NewPCG(1, 1))), time.UnixMilli(0)
	for p := range int32(7) {
		g.Add(Source{ID: broker.Partition{Index: p}}, Progress{})
	}
	for _, step := range []struct {
		after   time.Duration
		polling string // one letter a member
		want    string // the owner of each partition
	}{
		{0, "a", "aaaaaaa"},
		{0, "ab", "aaaabbb"},
		{0, "abc", "aaacbbc"},
		{10 * time.Second, "ac", "aaacbbc"},
		{10 * time.Second, "ac", "aaacacc"}, // b has been silent for too long
		{0, "acd", "aaacdcd"},
	} {
		now = now.Add(step.after)
		for _, name := range step.polling {
			g.Arrive(string(name), time.Hour, now)
			g.Depart(string(name), now)
		}
		g.Advance(now)
		got := ""
		for _, c := range g.Cursors() {
			got += g.Status(c).Owner
		}
		if got != step.want {
			t.Fatalf("with %q polling, the owners are %s, want %s", step.polling, got, step.want)
		}
	}
}

func TestBackoffDoublesWithinItsBounds(t *testing.T) {
	g := New(Config{BackoffMin: 100 * time.Millisecond, BackoffMax: time.Second}, nil)
	for strikes, want := range map[int][2]time.Duration{0: {100, 125}, 1: {100, 125}, 2: {200, 250}, 3: {400, 500}, 1 << 30: {800, 1000}} {
		if got := [2]time.Duration{g.backoff(strikes, 0) / time.Millisecond, g.backoff(strikes, 1) / time.Millisecond}; got != want {
			t.Errorf("after %d strikes the delay is from %d to %d ms, want %d to %d", strikes, got[0], got[1], want[0], want[1])
		}
	}
}
