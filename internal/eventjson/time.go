package eventjson

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	timeLayout = "2006-01-02T15:04:05.000Z"
	// maxEpochMilli is the last instant that RFC 3339 can express.
	maxEpochMilli = 253402300799999
)

// ParseTime reads RFC 3339 or epoch milliseconds, to the millisecond. Like
// Kafka, it refuses times before 1970.
func ParseTime(text string) (time.Time, error) {
	milli, ok := epochMilli(text)
	switch {
	case !ok:
		return time.Time{}, fmt.Errorf(`%.64q is not a time; write RFC 3339 with a zone, such as "2026-03-01T09:30:00Z", or whole milliseconds since 1970`, text)
	case milli < 0 || milli > maxEpochMilli:
		return time.Time{}, fmt.Errorf("%.64q is outside the years 1970 to 9999; a number counts milliseconds since 1970", text)
	}
	return time.UnixMilli(milli).UTC(), nil
}

func epochMilli(text string) (int64, bool) {
	if !strings.Contains(text, ":") {
		milli, err := strconv.ParseInt(text, 10, 64)
		return milli, err == nil
	}
	// RFC 3339 permits lower case, and a space for the T; package time does not.
	t, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	return t.UnixMilli(), err == nil
}

// AppendTime appends t as a JSON string: RFC 3339 in UTC, to the millisecond.
func AppendTime(dst []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), timeLayout), '"')
}

// timeCache remembers the text of one time. Events that were published together
// share theirs, and formatting it would cost more than all their other fields.
type timeCache struct {
	milli  int64
	length int
	text   [48]byte // enough for any year
}

func (c *timeCache) append(dst []byte, t time.Time) []byte {
	if milli := t.UnixMilli(); c.length == 0 || milli != c.milli {
		c.milli, c.length = milli, len(AppendTime(c.text[:0], t))
	}
	return append(dst, c.text[:c.length]...)
}
