package simclock

import (
	"testing"
	"time"
)

func TestAJumpMovesOnlyTheWallReading(t *testing.T) {
	for _, jump := range []time.Duration{time.Hour, -time.Hour} {
		var c Clock
		before := c.Now()
		c.Jump(jump)
		after := c.Now()
		if elapsed := after.Sub(before); elapsed < 0 || elapsed > time.Minute {
			t.Errorf("a jump of %s moved the monotonic reading by %s", jump, elapsed)
		}
		if moved := after.UTC().Sub(before.UTC()); (moved - jump).Abs() > time.Minute {
			t.Errorf("a jump of %s moved the wall reading by %s", jump, moved)
		}
	}
}
