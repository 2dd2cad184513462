package client

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// Start is a place in a topic: [Earliest], [Latest] or [At] a time. Empty
// leaves the choice to the server.
type Start string

// The two ends of a topic.
const (
	Earliest Start = "earliest"
	Latest   Start = "latest"
)

// At is the first event that arrived at or after t.
func At(t time.Time) Start { return Start(t.UTC().Format(time.RFC3339Nano)) }

// Duration is a [time.Duration] that is written as Weir writes it, as in "7d".
type Duration time.Duration

// Forever is the retention that removes nothing.
const Forever Duration = math.MaxInt64

const day = 24 * time.Hour

// String returns d without its units that are zero.
func (d Duration) String() string {
	days, rest := time.Duration(d)/day, time.Duration(d)%day
	switch {
	case d == Forever:
		return "forever"
	case days > 0 && rest == 0:
		return fmt.Sprintf("%dd", days)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(time.Duration(d).String())
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	if string(text) == "forever" {
		*d = Forever
		return nil
	}
	days, rest, hasDays := strings.Cut(string(text), "d")
	if !hasDays {
		days, rest = "0", days
	} else if rest == "" {
		rest = "0s"
	}
	hourPerDay, daysErr := time.ParseDuration(days + "h")
	more, restErr := time.ParseDuration(rest)
	if daysErr != nil || restErr != nil || hourPerDay < 0 || more < 0 || hourPerDay > (math.MaxInt64-more)/24 {
		return fmt.Errorf("%.64q is not a duration; write a number and a unit, as in 30s, 1h30m or 7d", text)
	}
	*d = Duration(24*hourPerDay + more)
	return nil
}
