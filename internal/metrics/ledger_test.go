package metrics

import (
	"fmt"
	"testing"
	"time"

	"github.com/eventweir/weir/groups"
)

type thing struct {
	name, incarnation string
	count, level      float64
}

func TestFoldedCountersNeitherFallNorJump(t *testing.T) {
	l := newLedger(func(x *thing) (string, string) { return x.name, x.incarnation },
		column[thing]{family: counter("count", ""), of: func(x *thing) float64 { return x.count }},
		column[thing]{family: gauge("sum", ""), of: func(x *thing) float64 { return x.level }},
		column[thing]{family: gauge("worst", ""), of: func(x *thing) float64 { return x.level }, worst: true},
	)
	l.maxNamed = 1
	for _, step := range []struct {
		what   string
		things []thing
		want   string
	}{
		{
			"the first has its name, and an internal one takes no place",
			[]thing{{"__weir.x", "", 9, 9}, {"b", "", 1, 1}, {"c", "", 10, 2}, {"d", "", 100, 3}},
			"map[(internal):[9 9 9] (other):[110 5 3] b:[1 1 1]]",
		},
		{
			"a newcomer displaces none",
			[]thing{{"a", "", 1000, 4}, {"b", "", 2, 0}, {"c", "", 20, 2}, {"d", "", 100, 3}},
			"map[(other):[1120 9 4] b:[2 0 0]]",
		},
		{
			"a folded one is deleted",
			[]thing{{"b", "", 2, 0}, {"c", "", 20, 2}, {"d", "", 100, 3}},
			"map[(other):[1120 5 3] b:[2 0 0]]",
		},
		{
			"a freed place is taken, and only the increase moves with it",
			[]thing{{"c", "", 25, 2}, {"d", "", 100, 3}},
			"map[(other):[1120 3 3] c:[5 2 2]]",
		},
		{
			"one is deleted and made again between two scrapes",
			[]thing{{"c", "new", 30, 2}},
			"map[c:[35 2 2]]",
		},
	} {
		l.update(step.things)
		if got := fmt.Sprint(l.rows); got != step.want {
			t.Fatalf("%s: got %s, want %s", step.what, got, step.want)
		}
	}
	if l.update(nil); len(l.accounts)+len(l.rows)+l.named != 0 {
		t.Errorf("left behind: %v, %v, %d named", l.accounts, l.rows, l.named)
	}
}

func TestAGroupIsStalledWhileItHasLagAndFinishesNothing(t *testing.T) {
	c, now := newConsumers(nil), time.Now()
	for i, step := range []struct {
		stats groups.Stats
		want  time.Duration
	}{
		{groups.Stats{}, 0},
		{groups.Stats{Lag: 1}, 0},
		{groups.Stats{Lag: 5}, time.Minute},
		{groups.Stats{Lag: 2}, 2 * time.Minute}, // retention is no progress
		{groups.Stats{Lag: 9, Finished: 1}, 0},
		{groups.Stats{Lag: 9, Finished: 1}, time.Minute},
		{groups.Stats{Lag: 9, Finished: 1, Paused: true}, 0},
		{groups.Stats{Lag: 9, Finished: 1}, 0},
	} {
		now = now.Add(time.Minute)
		if got := c.timeStalls([]groups.Stats{step.stats}, now)[0].stalled; got != step.want {
			t.Errorf("step %d: stalled for %s, want %s", i, got, step.want)
		}
	}
}

func BenchmarkObserveRequest(b *testing.B) {
	observe := newRequests(nil).Route("POST", "/v1/topics/{topic}/events")
	b.ReportAllocs()
	for b.Loop() {
		observe(200, time.Millisecond)
	}
}
