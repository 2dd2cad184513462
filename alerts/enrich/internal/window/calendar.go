package window

import (
	"sort"
	"time"
)

const (
	daySeconds = 24 * 60 * 60
	dayMillis  = 1000 * daySeconds
	// firstMonday, in days since 1970, is where windows of several days are counted from.
	firstMonday = 4
)

// calendar divides time into tumbling windows. Times are Unix milliseconds.
type calendar struct {
	size int64
	zone *time.Location
	// start and end are the latest answer, which is usually the next one too.
	start, end int64
}

// around returns the window [start, end) that holds a time.
func (c *calendar) around(t int64) (start, end int64) {
	if c.size%dayMillis != 0 {
		start = roundDown(t, c.size)
		return start, start + c.size
	}
	if t < c.start || t >= c.end {
		days := c.size / dayMillis
		// No zone is a day ahead of UTC, so this window is t's or a later one.
		first := roundDown(roundDown(t, dayMillis)/dayMillis+1-firstMonday, days) + firstMonday
		for c.midnight(first) > t {
			first -= days
		}
		c.start, c.end = c.midnight(first), c.midnight(first+days)
	}
	return c.start, c.end
}

// midnight returns the first instant of a date. It is searched for, since
// time.Date promises nothing where a change of clocks skips or repeats 00:00.
func (c *calendar) midnight(day int64) int64 {
	earliest := (day - 1) * daySeconds
	return 1000 * (earliest + int64(sort.Search(2*daySeconds, func(i int) bool {
		second := earliest + int64(i)
		_, offset := time.Unix(second, 0).In(c.zone).Zone()
		return second+int64(offset) >= day*daySeconds
	})))
}

func roundDown(n, step int64) int64 { return n - (n%step+step)%step }
