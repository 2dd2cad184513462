package api

import (
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/eventjson"
	"github.com/eventweir/weir/internal/units"
)

// These types give the JSON form of values that people write in more than one way.
type (
	// duration is "30s" or "7d".
	duration time.Duration
	// retention is a duration or "forever".
	retention time.Duration
	// instant is RFC 3339 or epoch milliseconds; it is written as RFC 3339.
	instant time.Time
	// arrival is an instant that selects a place in a topic.
	arrival time.Time
	// point is "earliest", "latest" or an arrival.
	point groups.Point
)

const (
	forever  = "forever"
	earliest = "earliest"
	latest   = "latest"
)

// unmarshalScalar parses the content of a string, or the text of any other
// value, so that a number in the wrong place gets the parser's own hint.
func unmarshalScalar[T any](raw []byte, to *T, parse func(string) (T, error)) (err error) {
	const maxScalarBytes = 100
	if len(raw) > maxScalarBytes {
		return fmt.Errorf("the value is %d bytes long; no valid one exceeds %d", len(raw), maxScalarBytes)
	}
	if jsontext.Value(raw).Kind() == '"' {
		if raw, err = jsontext.AppendUnquote(nil, raw); err != nil {
			return err
		}
	}
	*to, err = parse(string(raw))
	return err
}

func (d *duration) UnmarshalJSON(raw []byte) error {
	return unmarshalScalar(raw, (*time.Duration)(d), units.ParseDuration)
}

func (d duration) MarshalText() ([]byte, error) {
	return []byte(units.FormatDuration(time.Duration(d))), nil
}

func (r *retention) UnmarshalJSON(raw []byte) error {
	return unmarshalScalar(raw, (*time.Duration)(r), func(text string) (time.Duration, error) {
		if text == forever {
			return broker.Forever, nil
		}
		d, err := units.ParseDuration(text)
		if err != nil {
			return 0, fmt.Errorf("%w; or write %q", err, forever)
		}
		return d, nil
	})
}

func (r retention) MarshalText() ([]byte, error) {
	if time.Duration(r) == broker.Forever {
		return []byte(forever), nil
	}
	return duration(r).MarshalText()
}

func (t *instant) UnmarshalJSON(raw []byte) error {
	return unmarshalScalar(raw, (*time.Time)(t), eventjson.ParseTime)
}

func (t instant) MarshalJSON() ([]byte, error) { return eventjson.AppendTime(nil, time.Time(t)), nil }

func (t *arrival) UnmarshalJSON(raw []byte) error {
	return unmarshalScalar(raw, (*time.Time)(t), parseArrival)
}

// minArrivalMillis, in 1973, is above any likely offset or time in epoch seconds.
const minArrivalMillis = 100_000_000_000

// parseArrival refuses a small number, which as a time would precede every event.
func parseArrival(text string) (time.Time, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n < minArrivalMillis {
		return time.Time{}, fmt.Errorf(`%d is too small for a time, which counts milliseconds (not seconds) since 1970; `+
			`an offset goes in "offsets" of a seek or "offset" of a partition read, and a time can be RFC 3339, such as "2026-03-01T09:30:00Z"`, n)
	}
	return eventjson.ParseTime(text)
}

func (p *point) UnmarshalJSON(raw []byte) error {
	return unmarshalScalar(raw, (*groups.Point)(p), parsePoint)
}

func (p point) MarshalJSON() ([]byte, error) {
	switch {
	case p.Latest:
		return eventjson.AppendString(nil, latest), nil
	case p.Time.IsZero():
		return eventjson.AppendString(nil, earliest), nil
	}
	return instant(p.Time).MarshalJSON()
}

func parsePoint(text string) (groups.Point, error) {
	if text == earliest || text == latest {
		return groups.Point{Latest: text == latest}, nil
	}
	t, err := parseArrival(text)
	if err != nil {
		return groups.Point{}, fmt.Errorf("%w; or write %q or %q", err, earliest, latest)
	}
	return groups.Point{Time: t}, nil
}

// parseLease refuses zero, which package groups would take to mean its default.
func parseLease(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if err == nil && d == 0 {
		err = fmt.Errorf("a lease of %q would end before it began; give a longer one", text)
	}
	return d, err
}
