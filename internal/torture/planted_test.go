package torture

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/torture/history"
)

// bug is a flaw in an engine. One of its functions stands in for each call, and
// reports whether it spoilt that one.
type bug struct {
	name   string
	want   history.Invariant
	commit func(engine, broker.Commit) (_ []broker.Placement, spoilt bool, _ error)
	fetch  func(engine, broker.Fetch) (_ broker.Fetched, spoilt bool, _ error)
}

var bugs = []bug{
	{name: "drops an acknowledged append", want: history.NothingLost, commit: dropAppend},
	{name: "applies half a commit", want: history.WritesAreWhole, commit: applyHalf},
	{name: "doubles a retry", want: history.NoValueTwice, commit: doubleRetry},
	{name: "stores what it refuses", want: history.NothingRefused, commit: storeAndRefuse},
	{name: "reverses a request", want: history.ProducerOrder, commit: reverse},
	{name: "forgets acknowledgements", want: history.ProcessedOnce, commit: forgetOffsets},
	{name: "exposes aborted records", want: history.NothingRefused, fetch: exposeAborted},
	{name: "skips an offset", want: history.NoSkipping, fetch: skipOffset},
}

// A run means something only if it fails when Weir is wrong.
func TestPlantedBugsAreCaught(t *testing.T) {
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			r := newRun(t)
			r.brief = true
			var active atomic.Bool
			s := startSimulated(r, nil, func(e broker.Engine) broker.Engine { return &buggy{e, b, r, &active} })
			h := r.torture(s, []fault{{"bug", func() error {
				active.Store(true)
				defer active.Store(false)
				if err := r.await("the bug to show", r.grown(spoiltCalls, 12)); err != nil {
					return err
				}
				return s.crash()
			}}})
			wantViolation(t, h, func(v history.Violation) bool { return v.Invariant == b.want })
		})
	}
}

func TestADiskWhoseSyncDoesNothingIsCaught(t *testing.T) {
	t.Parallel()
	r := newRun(t)
	r.brief = true
	s := startSimulated(r, nil, nil)
	// A power cut may by luck keep all that was unsynced, but hardly ten in a row.
	h := r.torture(s, slices.Repeat([]fault{{"power cut", func() error {
		s.disk.Inject(func(op simdisk.Op, _ string) error {
			if op == simdisk.OpSync {
				return simdisk.ErrSkip
			}
			return nil
		})
		if err := r.await("progress", r.progress()); err != nil {
			return err
		}
		return s.crash()
	}}}, 10))
	// Where the loss leaves a hole, Weir notices it too, and refuses to start.
	wantViolation(t, h, func(v history.Violation) bool {
		return v.Invariant == history.NothingLost || v.Invariant == history.OneValuePerOffset || strings.Contains(v.Detail, "is damaged")
	})
}

func wantViolation(t *testing.T, h *history.History, wanted func(history.Violation) bool) {
	t.Helper()
	violations := history.Check(h)
	i := slices.IndexFunc(violations, wanted)
	if i < 0 {
		t.Fatalf("not caught; the violations are %v", violations[:min(len(violations), 5)])
	}
	t.Logf("%.200s", violations[i])
}
