package pgsink

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/eventweir/weir/groups"
)

// parts are what Definition.Columns can put in a column.
var parts = map[string]func(*groups.Event) []byte{
	"id":        func(e *groups.Event) []byte { return nullIfEmpty(e.ID) },
	"type":      func(e *groups.Event) []byte { return nullIfEmpty(e.Type) },
	"time":      func(e *groups.Event) []byte { return e.Time.UTC().AppendFormat(nil, time.RFC3339Nano) },
	"key":       func(e *groups.Event) []byte { return e.Key },
	"value":     func(e *groups.Event) []byte { return e.Value },
	"topic":     func(e *groups.Event) []byte { return []byte(e.Topic) },
	"partition": func(e *groups.Event) []byte { return strconv.AppendInt(nil, int64(e.Partition), 10) },
	"offset":    func(e *groups.Event) []byte { return strconv.AppendInt(nil, e.Offset, 10) },
}

func nullIfEmpty(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

// plain reads an event to append. Its value's fields are spread over the columns, unless one takes it whole.
func (r *reader) plain(e *groups.Event) (c change, err error) {
	whole := false
	for _, part := range r.definition.Columns {
		whole = whole || part == "value"
	}
	if c.action = add; whole {
		c.row = make(row, len(r.columns))
	} else if c.row, err = r.fields(e.Value); err != nil {
		return c, err
	}
	for name, part := range r.definition.Columns {
		i := r.byName[name]
		c.row[i] = cell{text: r.columns[i].form.raw(parts[part](e)), given: true}
	}
	if !slices.ContainsFunc(c.row, func(c cell) bool { return c.given }) {
		return c, errors.New("none of the value's fields names a column")
	}
	return c, nil
}
