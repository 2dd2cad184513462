package main

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testweir"
)

func TestMain(m *testing.M) {
	// Many of the tests wait for a timeout or a takeover, so more of them run at once than a small machine has cores.
	_ = flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))) // which the command line overrides
	os.Exit(testweir.Main(m))
}

// patience bounds a wait for something that should happen at once.
const patience = 2 * time.Minute

// waitFor asks ever less often, since asking takes processor time from what is awaited.
func waitFor(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(min(time.Millisecond+time.Since(began)/8, 100*time.Millisecond)) {
		if t.Failed() || time.Since(began) > patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// throttle lets a load run flat out for a number of steps, and then trickle. So a
// slow recovery does not also pile up work, which would have to be done and checked.
type throttle struct{ left atomic.Int64 }

func (th *throttle) open(steps int64) { th.left.Store(steps) }

func (th *throttle) step() {
	if th.left.Add(-1) < 0 {
		time.Sleep(50 * time.Millisecond)
	}
}

// sharedTempDir is a t.TempDir that other users may enter, as Postgres must under root.
func sharedTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "weir-test-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	check(t, os.Chmod(dir, 0o711))
	return dir
}

var check = expect.NoError
