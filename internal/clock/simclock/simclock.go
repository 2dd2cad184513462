// Package simclock is a clock for tests that can be set, as an operator or NTP
// sets a machine's: its wall reading jumps and its monotonic one does not.
package simclock

import (
	"sync/atomic"
	"time"
	"unsafe"
)

// Clock follows the system's clock at a distance, which is zero at first.
type Clock struct{ skew atomic.Int64 }

// Jump moves the clock forward, or back if by is negative.
func (c *Clock) Jump(by time.Duration) { c.skew.Add(int64(by)) }

// Now is a clock.Clock.
func (c *Clock) Now() time.Time {
	skew := time.Duration(c.skew.Load())
	t := time.Now().Add(skew)
	if t != t.Round(0) { // unlike Equal, != tells whether t has a monotonic reading
		// Add moved both readings, and package time has no way to move only one.
		(*timeLayout)(unsafe.Pointer(&t)).monotonic -= skew
	}
	return t
}

// timeLayout is how a time.Time begins. This package's test fails if that changes.
type timeLayout struct {
	_         uint64
	monotonic time.Duration
}
