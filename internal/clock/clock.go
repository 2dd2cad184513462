// Package clock is the seam through which tests make the wall clock jump.
//
// A time.Time from Now holds two readings. The monotonic one never jumps, and
// decides comparisons between two such times, so deadlines that stay in the
// process need no seam. It is lost when a time is stored, rounded or given a
// zone; code that does so, or compares with a stored time, asks a Clock.
package clock

import "time"

// Clock tells the time. The nil Clock is the system's.
type Clock func() time.Time

// Now returns the current time.
func (c Clock) Now() time.Time {
	if c == nil {
		return time.Now()
	}
	return c()
}
