package torture

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
	"github.com/eventweir/weir/internal/torture/history"
)

var (
	seed     = flag.Uint64("seed", rand.Uint64N(1e9), "decides the clients' choices and the order of the faults")
	duration = flag.Duration("duration", 0, "how long faults go on; each kind strikes at least once")
	only     = flag.String("faults", "", "strike only the faults whose names match this `regexp`")
)

func TestMain(m *testing.M) { os.Exit(testweir.Main(m)) }

func TestOnASimulatedDiskAndClock(t *testing.T) {
	t.Parallel()
	r := newRun(t)
	r.bank = newBank(t)
	s := startSimulated(r, testredis.Start(t), nil)
	judge(t, r.torture(s, s.faults()), s.log.String)
}

func TestTheRealBinary(t *testing.T) {
	t.Parallel()
	r := newRun(t)
	r.bank = newBank(t)
	b := startBinary(r) // which shows its own log if the test fails
	judge(t, r.torture(b, b.faults()), nil)
}

// judge checks a history, and saves it if it is bad.
func judge(t *testing.T, h *history.History, log func() string) {
	t.Helper()
	var counts strings.Builder
	for _, what := range slices.Sorted(maps.Keys(h.Counts)) {
		fmt.Fprintf(&counts, "\n%9d %s", h.Counts[what], what)
	}
	t.Logf("seed %d:%s", *seed, &counts)

	violations := history.Check(h)
	if len(violations) == 0 {
		return
	}
	shown := map[history.Invariant]int{}
	for _, v := range violations {
		if shown[v.Invariant]++; shown[v.Invariant] <= 5 {
			t.Error(v)
		}
	}
	dir, err := os.MkdirTemp("", "weir-torture-")
	expect.NoError(t, err)
	text, err := json.Marshal(h)
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "history.json"), text, 0o600))
	if log != nil {
		expect.NoError(t, os.WriteFile(filepath.Join(dir, "weir.log"), []byte(log()), 0o600))
	}
	t.Errorf("%d violations with seed %d; the history is in %s", len(violations), *seed, dir)
}
