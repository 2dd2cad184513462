package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// gcHeadroomBytes is the least garbage worth a collection. Weir's live heap is
// a few megabytes, so by default Go would collect hundreds of times a second
// under load. More headroom would take a resting server past 40 MB.
const gcHeadroomBytes = 16 << 20

// keepGCHeadroom raises GOGC for as long as the live heap is small, unless the
// user has tuned the collector.
func keepGCHeadroom() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		retuneGC(0)
	}
}

// limitMemory has the collector work harder as the process nears softBytes,
// unless the user has set that limit.
func limitMemory(softBytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softBytes)
	}
}

// retuneGC runs again after every collection, as the cleanup of an object that
// is garbage from the start.
func retuneGC(previous int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := gcPercent(live[0].Value.Uint64())
	if percent != previous { // setting it stops the world
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), retuneGC, percent) // holding a pointer, it shares its slot with nothing
}

// gcPercent moves in steps of 100, so that it seldom changes.
func gcPercent(liveBytes uint64) int {
	const smallestHeapBytes = 4 << 20 // the runtime scales this by GOGC too
	return 100 * int(max(1, gcHeadroomBytes/max(liveBytes, smallestHeapBytes)))
}
