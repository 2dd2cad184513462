package machine

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/eventweir/weir/broker"
)

// backlog returns a group that has read the given number of 100-byte events, of a million.
func backlog(events int) *Group {
	g := New(Config{Order: ByPartition, LookAhead: 10_000}, rand.New(rand.NewPCG(1, 1)))
	c := g.Add(Source{Topic: "orders"}, Progress{})
	g.SetBounds(c, broker.Bounds{Stable: 1e6, End: 1e6})
	g.Arrive("", time.Minute, time.Time{})
	g.Advance(time.Time{})
	arrivals := make([]Arrival, events)
	for i := range arrivals {
		arrivals[i] = Arrival{Offset: int64(i), Size: 100}
	}
	g.Admit(Read{Cursor: c}, arrivals, int64(events))
	return g
}

func TestASettledLeaseIsNotKeptByTheEventsAfterIt(t *testing.T) {
	g := backlog(100)
	l := g.Grant("", g.Select(Want{Max: 10, MaxBytes: 1 << 20}), time.Minute, time.Time{})
	g.Apply(g.Settle(l, Verdict{All: Done}, time.Time{}), true)
	settled := weak.Make(l)
	if runtime.GC(); settled.Value() != nil {
		t.Error("the lease is still reachable, so a long drain would keep every one")
	}
	runtime.KeepAlive(g)
}

func TestNothingIsReadForRoomThatNoEventWouldFit(t *testing.T) {
	g := backlog(10)
	for want, reads := range map[Want]int{
		{Max: 100, MaxBytes: 1099}:                 0,
		{Max: 100, MaxBytes: 1100}:                 1,
		{Max: 100, MinBytes: 1099, MaxBytes: 1099}: 1, // only a read can show that it is full
	} {
		if got := len(g.Reads(want, g.Select(want), 0, false)); got != reads {
			t.Errorf("%+v beside 1,000 bytes: %d reads, want %d", want, got, reads)
		}
	}
}
