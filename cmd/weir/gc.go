package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// By default Go collects when the garbage equals the live memory. Weir's is a few
// megabytes under a flood of events, which would mean hundreds of collections a
// second, and hundreds under a crowd of waiting polls, which would be doubled for
// nothing. So it aims at a fixed amount of garbage instead.
const (
	// restingGarbageBytes keeps a server that is at rest small.
	restingGarbageBytes = 16 << 20
	busyGarbageBytes    = 64 << 20
	busyBytesPerSecond  = 64 << 20 // allocated
	// leastGCPercent bounds the collector's share of the processors.
	leastGCPercent = 20
)

// tuneGC keeps adjusting GOGC, unless the user has tuned the collector.
func tuneGC() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		retuneGC(collection{})
	}
}

// limitMemory has the collector work harder as the process nears softBytes,
// unless the user has set that limit.
func limitMemory(softBytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softBytes)
	}
}

// collection is the state of things after one.
type collection struct {
	ended          time.Time
	allocatedBytes uint64 // since the start
	percent        int
}

// retuneGC runs again after every collection, as the cleanup of an object that
// is garbage from the start.
func retuneGC(last collection) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	this := collection{ended: time.Now(), allocatedBytes: samples[0].Value.Uint64()}
	busy := float64(this.allocatedBytes-last.allocatedBytes) > busyBytesPerSecond*this.ended.Sub(last.ended).Seconds()
	if this.percent = gcPercent(samples[1].Value.Uint64()+samples[2].Value.Uint64(), busy); this.percent != last.percent {
		debug.SetGCPercent(this.percent) // which stops the world
	}
	runtime.AddCleanup(new(*byte), retuneGC, this) // holding a pointer, it shares its slot with nothing
}

// gcPercent moves by doubling, so that it seldom changes.
func gcPercent(liveBytes uint64, busy bool) int {
	const smallestHeapBytes = 4 << 20 // the runtime scales this by GOGC too
	garbageBytes := uint64(restingGarbageBytes)
	if busy {
		garbageBytes = busyGarbageBytes
	}
	exact, percent := int(100*garbageBytes/max(liveBytes, smallestHeapBytes)), leastGCPercent
	for next := 25; next <= exact; next *= 2 {
		percent = next
	}
	return percent
}
