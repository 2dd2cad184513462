package api

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/eventjson"
	"github.com/eventweir/weir/internal/spelling"
	"github.com/eventweir/weir/internal/units"
)

// query reads a request's parameters. An empty one counts as absent. The first
// bad value is kept in err, for the handler to check once it has read them all.
type query struct {
	values url.Values
	err    error
}

func (q *query) parse(raw string, known []string) (err error) {
	if raw == "" {
		return nil
	}
	if q.values, err = url.ParseQuery(raw); err != nil {
		return invalidRequest("the query is malformed (%v); percent-encode its values", err)
	}
	for name, values := range q.values {
		switch {
		case !slices.Contains(known, name):
			return invalidRequest("unknown query parameter %.64q; %s", name, spelling.Advice(name, known))
		case len(values) > 1:
			return invalidRequest("query parameter %q is given %d times; give it once, with commas in a list", name, len(values))
		}
	}
	return nil
}

func (q *query) has(name string) bool { return q.values.Get(name) != "" }

// param parses the named parameter, or returns fallback if it is absent.
func param[T any](q *query, name string, fallback T, parse func(string) (T, error)) T {
	if !q.has(name) {
		return fallback
	}
	value, err := parse(q.values.Get(name))
	if err != nil {
		q.err = cmp.Or(q.err, invalidRequest("query parameter %q: %v", name, err))
	}
	return value
}

func (q *query) text(name string) string {
	return param(q, name, "", func(text string) (string, error) {
		if !utf8.ValidString(text) {
			return "", errors.New("it is not UTF-8")
		}
		return text, nil
	})
}

// list reads items that commas separate.
func (q *query) list(name string) []string {
	if !q.has(name) {
		return nil
	}
	return convert(strings.Split(q.text(name), ","), strings.TrimSpace)
}

// max reads the parameter of that name.
func (q *query) max(fallback, most int) int {
	return param(q, "max", fallback, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > most {
			return 0, fmt.Errorf("%.64q is not a whole number from 1 to %d", text, most)
		}
		return n, nil
	})
}

func (q *query) size(name string, fallback, least int) int {
	return param(q, name, fallback, func(text string) (int, error) {
		n, err := units.ParseBytes(text)
		if err == nil && (n < int64(least) || n > groups.MaxPollBytes) {
			err = fmt.Errorf("%.64q is not from %d to %s", text, least, units.FormatBytes(groups.MaxPollBytes))
		}
		return int(n), err
	})
}

func (q *query) wait(fallback time.Duration) time.Duration {
	return param(q, "wait", fallback, func(text string) (time.Duration, error) {
		d, err := units.ParseDuration(text)
		if err == nil && d > groups.MaxWait {
			err = fmt.Errorf("%.64q is longer than the limit of %s", text, units.FormatDuration(groups.MaxWait))
		}
		return d, err
	})
}

func (q *query) point(name string) groups.Point {
	return param(q, name, groups.Point{}, func(text string) (groups.Point, error) {
		// The plus of an unescaped zone such as +01:00 arrives as a space.
		if i := len(text) - len("+01:00"); i > 0 && text[i] == ' ' {
			text = text[:i] + "+" + text[i+1:]
		}
		return parsePoint(text)
	})
}

// choice reads one of a set of words. The default is the zero T.
func choice[T any](q *query, name string, words map[string]T) (fallback T) {
	return param(q, name, fallback, func(text string) (T, error) {
		value, ok := words[text]
		if !ok {
			return value, fmt.Errorf("%.64q is not one of %s", text, strings.Join(slices.Sorted(maps.Keys(words)), ", "))
		}
		return value, nil
	})
}

var (
	booleans   = map[string]bool{"true": true, "false": false}
	ackLevels  = map[string]broker.Acks{"all": broker.AcksAll, "1": broker.AcksWritten, "0": broker.AcksQueued}
	autoCommit = map[string]bool{"ack": false, "auto": true}
	isolations = map[string]broker.Isolation{"read_committed": broker.ReadCommitted, "read_uncommitted": broker.ReadUncommitted}
	encodings  = map[string]eventjson.Encoding{"value": eventjson.EncodingValue, "text": eventjson.EncodingText, "base64": eventjson.EncodingBase64}
)
