// Package units reads and writes durations and sizes the way people type them.
// Whatever a Format function writes for a value that is not negative, its
// Parse function reads back exactly.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	bareNumber  = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`)
	wellFormed  = regexp.MustCompile(`^(([0-9]+\.?[0-9]*|\.[0-9]+)(d|h|m|s|ms|us|µs|μs|ns))+$`)
	leadingDays = regexp.MustCompile(`^([0-9.]+)d`)
)

// ParseDuration reads Go's duration syntax with an optional count of days in
// front, as in "30s", "7d" and "1d12h". It refuses negative durations, and any
// number without a unit, since readers disagree on what that would mean.
func ParseDuration(s string) (time.Duration, error) {
	switch {
	case bareNumber.MatchString(s):
		return 0, fmt.Errorf("%q has no unit; write %q for seconds, or use ms, m, h or d", s, s+"s")
	case strings.HasPrefix(s, "-") && (wellFormed.MatchString(s[1:]) || bareNumber.MatchString(s[1:])):
		return 0, fmt.Errorf(`%q is negative; a duration is "0s" or more`, s)
	}
	days, rest := "0", s
	if m := leadingDays.FindStringSubmatch(s); m != nil {
		days, rest = m[1], s[len(m[0]):]
	}
	if !wellFormed.MatchString(s) || strings.Contains(rest, "d") {
		return 0, fmt.Errorf(`%q is not a duration; write a number and a unit, such as "100ms", "30s", "1h30m" or "7d"`, s)
	}

	// The syntax is right, so only overflow is left to go wrong.
	daysAsHours, daysErr := time.ParseDuration(days + "h")
	remainder, restErr := time.ParseDuration("0s" + rest)
	if daysErr != nil || restErr != nil || daysAsHours > (math.MaxInt64-remainder)/24 {
		return 0, fmt.Errorf(`%q is too long; the limit is "%dd"`, s, math.MaxInt64/int64(day))
	}
	return daysAsHours*24 + remainder, nil
}

// FormatDuration writes d without the units that are zero: "7d", "1h30m", "100ms".
func FormatDuration(d time.Duration) string {
	if d <= 0 {
		return d.String()
	}
	var text []byte
	for _, unit := range [...]struct {
		length time.Duration
		suffix string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= unit.length {
			text = fmt.Appendf(text, "%d%s", d/unit.length, unit.suffix)
			d %= unit.length
		}
	}
	if d > 0 {
		text = append(text, d.String()...)
	}
	return string(text)
}

// Duration is a time.Duration that reads and writes as text, as in "30s".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(FormatDuration(time.Duration(d))), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}
