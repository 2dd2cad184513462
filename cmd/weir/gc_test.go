package main

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

func TestGOGCFollowsTheLiveHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	tuneGC()
	percent := func() uint64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	large := make([]byte, 2*busyGarbageBytes)
	waitFor(t, "a lower GOGC with a large heap", func() bool { return percent() < 100 })
	runtime.KeepAlive(large)
	waitFor(t, "a higher GOGC with a small heap", func() bool { return percent() > 100 })
}

func TestOnlyABusyServerKeepsMuchGarbage(t *testing.T) {
	for _, c := range []struct {
		liveBytes     uint64
		resting, busy int
	}{{1 << 20, 400, 1600}, {16 << 20, 100, 400}, {100 << 20, 20, 50}, {1 << 30, 20, 20}} {
		if resting, busy := gcPercent(c.liveBytes, false), gcPercent(c.liveBytes, true); resting != c.resting || busy != c.busy {
			t.Errorf("%d live bytes: GOGC is %d at rest and %d when busy; want %d and %d", c.liveBytes, resting, busy, c.resting, c.busy)
		}
	}
}
