package groups

import (
	"testing"
	"time"

	"github.com/eventweir/weir/internal/clock/simclock"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

// This runs in real time, because synctest's clock has no monotonic reading.
func TestSettingTheClockBackProlongsNoBackoff(t *testing.T) {
	var wall simclock.Clock
	f := &fixture{T: t, disk: simdisk.New(1), clock: wall.Now}
	f.open(1)
	defer f.close()
	f.publish(0, "a")
	pollAndFail := func(want string) {
		t.Helper()
		d, err := f.Poll(t.Context(), "g", Poll{Topics: []string{"t"}, Wait: time.Minute})
		if got := summary(d); got != want {
			t.Fatalf("polled %q (%v), want %q", got, err, want)
		}
		f.ack(d, Ack{Retry: at(0)})
		wall.Jump(-time.Hour)
	}

	pollAndFail("a")
	pollAndFail("a#2")
	f.close()
	f.open(1)
	pollAndFail("a#3")
}
