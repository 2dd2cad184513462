package main

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

func TestGOGCIsRaisedOnlyWhileTheHeapIsSmall(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	keepGCHeadroom()
	percent := func() uint64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	large := make([]byte, gcHeadroomBytes)
	waitFor(t, "the default with a large heap", func() bool { return percent() == 100 })
	runtime.KeepAlive(large)
	waitFor(t, "a higher GOGC with a small heap", func() bool { return percent() > 100 })
}
