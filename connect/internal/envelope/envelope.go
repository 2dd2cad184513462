// Package envelope reads the change events that a source writes.
package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/sink"
)

// The operations.
const (
	Create   = "c"
	Update   = "u"
	Delete   = "d"
	Read     = "r"
	Truncate = "t"
)

// Lenient admits all that a Postgres json column can hold.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Change is a change event's value.
type Change struct {
	Op string `json:"op"`
	// Before and After are objects, or nil.
	Before    jsontext.Value `json:"before"`
	After     jsontext.Value `json:"after"`
	Unchanged []string       `json:"unchanged"`
	Omitted   []string       `json:"omitted"`
	// Exact holds Postgres's text for the columns of After whose JSON is ambiguous.
	Exact  map[string]string `json:"exact"`
	Moved  bool              `json:"moved"`
	Source Source            `json:"source"`
}

// Source says where a change was made.
type Source struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
	LSN    uint64 `json:"lsn"`
	Seq    uint64 `json:"seq"`
}

// Rank is the change's place in commit order.
func (s Source) Rank() sink.Rank { return sink.Rank{Major: s.LSN, Minor: s.Seq} }

// Of returns an event's value or, for a captured tombstone, the delete that it repeats. Any other tombstone gives nil.
func Of(e *broker.Event) []byte {
	if e.Value != nil {
		return e.Value
	}
	value, _ := e.Header(broker.DeleteHeader)
	return value
}

// Parse reads a change.
func Parse(value []byte) (c Change, err error) {
	if err := json.Unmarshal(value, &c, Lenient); err != nil {
		return c, fmt.Errorf("the value is not a change event: %w", err)
	}
	for _, row := range []*jsontext.Value{&c.Before, &c.After} {
		if row.Kind() != '{' {
			*row = nil
		}
	}
	switch c.Op {
	case Create, Update, Read:
		if c.After == nil {
			return c, errors.New(`the change has no row in "after"`)
		}
	case Delete, Truncate:
	default:
		return c, fmt.Errorf(`the value is not a change event: its "op" is %.20q, not one of c, u, d, r and t`, c.Op)
	}
	if len(c.Omitted) > 0 {
		return c, fmt.Errorf("the row was too large to be captured whole, and lacks %s", strings.Join(c.Omitted, ", "))
	}
	return c, nil
}

// Rank reads a record's place in commit order, with which a source ends its value.
func Rank(r *broker.Record) (rank sink.Rank, ok bool) {
	rest, closed := bytes.CutSuffix(Of(&r.Event), []byte("}}"))
	rest, rank.Minor, ok = cutNumber(rest, `,"seq":`)
	if !closed || !ok {
		return rank, false
	}
	_, rank.Major, ok = cutNumber(rest, `,"lsn":`)
	return rank, ok
}

// cutNumber takes a label and a number off the end of text.
func cutNumber(text []byte, label string) (rest []byte, n uint64, ok bool) {
	rest = bytes.TrimRight(text, "0123456789")
	n, err := strconv.ParseUint(string(text[len(rest):]), 10, 64)
	rest, ok = bytes.CutSuffix(rest, []byte(label))
	return rest, n, ok && err == nil
}
