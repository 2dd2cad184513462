package pgsink

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/envelope"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/groups"
)

// row has a cell for each column of the table.
type row []cell

type cell struct {
	text  []byte // nil is NULL
	given bool
}

type action uint8

const (
	pass   action = iota
	add           // a row that is probably new
	put           // a row that probably exists
	patch         // some columns of a row that must exist
	remove        // row holds the key
	move          // patch, where the row now has the key of from
	truncate
)

// change is what one event does to the table.
type change struct {
	event     int // in the batch
	action    action
	row, from row
	// key encodes the row's key.
	key string
	// kept holds the columns of a patch or a move that keep their value.
	kept []int
}

// reader turns events into changes of one table.
type reader struct {
	*table
	definition Definition
	// ignore is told of each field that has no column.
	ignore  func(name []byte)
	decoder jsontext.Decoder
	buffer  bytes.Buffer
}

// read rejects the events that it cannot make sense of.
func (r *reader) read(b *sink.Batch) []change {
	changes := make([]change, 0, len(b.Events))
	one := r.plain
	if !r.definition.appends() {
		moves, source := r.movesIn(b), r.definition.sourceTable()
		prefix := []byte(source.Schema + "." + source.Table + ":")
		one = func(e *groups.Event) (change, error) { return r.captured(e, prefix, moves) }
	}
	for i := range b.Events {
		if c, err := one(&b.Events[i]); err != nil {
			b.Reject(i, err)
		} else if c.action != pass {
			c.event = i
			changes = append(changes, c)
		}
	}
	return changes
}

// movesIn finds the changes of key whose create lacks unchanged values, by the rank
// of their delete. The row has to be moved then, while those values still exist.
func (r *reader) movesIn(b *sink.Batch) map[sink.Rank]envelope.Change {
	moves := map[sink.Rank]envelope.Change{}
	look := func(e *broker.Event) {
		if e.Type != "create" || !bytes.Contains(e.Value, []byte(`"moved":true`)) {
			return
		}
		if c, err := envelope.Parse(e.Value); err == nil && c.Moved && len(c.Unchanged) > 0 {
			c.Source.Seq--
			moves[c.Source.Rank()] = c
		}
	}
	for i := range b.Events {
		look(&b.Events[i].Event)
	}
	for i := range b.Ahead {
		look(&b.Ahead[i].Event)
	}
	return moves
}

// captured reads a change event. In a topic that tables share, keys begin with the table, as in prefix.
func (r *reader) captured(e *groups.Event, prefix []byte, moves map[sink.Rank]envelope.Change) (c change, err error) {
	if e.Value == nil {
		return r.tombstone(e.Key)
	}
	v, err := envelope.Parse(e.Value)
	if !bytes.HasPrefix(e.Key, prefix) && bytes.HasPrefix(e.Key, []byte(v.Source.Schema+"."+v.Source.Table+":")) {
		return c, nil
	}
	switch {
	case err != nil:
		return c, err
	case v.Op == envelope.Truncate && e.Redriven:
		return c, errors.New("a redriven truncate would also delete the rows that came after it; snapshot the source table again")
	case v.Op == envelope.Truncate:
		return change{action: truncate}, nil
	case v.Op != envelope.Delete:
		return r.written(&v)
	}
	c.action = remove
	if c.row, c.key, err = r.keyed(v.Before, nil); err != nil {
		return c, fmt.Errorf("%w; the source's replica identity must include the sink's key", err)
	}
	if next, ok := moves[v.Source.Rank()]; ok {
		if moved, err := r.written(&next); err == nil && moved.action == patch {
			moved.action, moved.from = move, c.row
			return moved, nil
		}
	}
	return c, nil
}

// written reads a create, an update or a snapshot's row.
func (r *reader) written(v *envelope.Change) (c change, err error) {
	if c.action = add; v.Op == envelope.Update {
		c.action = put
	}
	if c.row, c.key, err = r.keyed(v.After, v.Exact); err != nil {
		return c, err
	}
	for _, name := range v.Unchanged {
		if i, ok := r.byName[name]; ok && !r.columns[i].generated && !c.row[i].given {
			c.action, c.kept = patch, append(c.kept, i)
		}
	}
	if v.Before != nil { // the sink's key may have changed where the source's has not
		if old, key, err := r.keyed(v.Before, nil); err == nil && key != c.key {
			c.action, c.from = move, old
		}
	}
	return c, nil
}

// tombstone deletes by the event's key, for compaction may have taken the delete before it.
func (r *reader) tombstone(key []byte) (c change, err error) {
	var values []jsontext.Value
	if first := r.columns[r.key[0]].form; len(r.key) > 1 {
		_ = json.Unmarshal(key, &values, envelope.Lenient) // the count tells
	} else if (first.json || first.array) && jsontext.Value(key).IsValid() {
		values = []jsontext.Value{key}
	} else if quoted, err := jsontext.AppendQuote(nil, key); err == nil {
		values = []jsontext.Value{quoted}
	}
	if key == nil || len(values) != len(r.key) {
		return c, fmt.Errorf("the tombstone's key does not fit the table's, which has %d columns", len(r.key))
	}
	c = change{action: remove, row: make(row, len(r.columns))}
	for n, i := range r.key {
		if err := r.set(c.row, i, values[n]); err != nil {
			return c, err
		}
	}
	c.key, err = r.keyOf(c.row)
	return c, err
}

func (r *reader) keyed(object []byte, exact map[string]string) (row, string, error) {
	fields, err := r.fields(object)
	if err != nil {
		return nil, "", err
	}
	for name, text := range exact {
		if i, ok := r.byName[name]; ok && fields[i].given && (r.columns[i].form.json || r.columns[i].form.array) {
			fields[i].text = []byte(text)
		}
	}
	key, err := r.keyOf(fields)
	return fields, key, err
}

func (r *reader) keyOf(fields row) (string, error) {
	key := make([]byte, 0, 64)
	for _, i := range r.key {
		if fields[i].text == nil {
			return "", fmt.Errorf("the row has no value for the key column %s", r.columns[i].sql)
		}
		key = append(binary.AppendUvarint(key, uint64(len(fields[i].text))), fields[i].text...)
	}
	return string(key), nil
}

// fields puts the members of a JSON object in the columns of the same names.
func (r *reader) fields(object []byte) (row, error) {
	r.buffer = *bytes.NewBuffer(object) // which the decoder reads in place
	r.decoder.Reset(&r.buffer, envelope.Lenient)
	if token, err := r.decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errors.New("the row is not a JSON object")
	}
	fields := make(row, len(r.columns))
	for r.decoder.PeekKind() != '}' {
		name, nameErr := r.next(object)
		value, err := r.next(object)
		if nameErr != nil || err != nil {
			return nil, errors.New("the row is not valid JSON")
		}
		if i, ok := r.byName[string(unquote(name))]; !ok {
			r.ignore(unquote(name))
		} else if err := r.set(fields, i, value); err != nil {
			return nil, err
		}
	}
	_, _ = r.decoder.ReadToken() // the brace that was peeked at
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("the row has more after its JSON object")
	}
	return fields, nil
}

// next returns the decoder's next name or value, as a part of its input that stays valid.
func (r *reader) next(input []byte) (jsontext.Value, error) {
	value, err := r.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(r.decoder.InputOffset())
	return input[end-len(value) : end : end], nil
}

func (r *reader) set(fields row, i int, value jsontext.Value) (err error) {
	c := &r.columns[i]
	if c.generated {
		return nil
	}
	fields[i].given = true
	if fields[i].text, err = c.form.text(value); err != nil {
		return fmt.Errorf("column %s: %w", c.sql, err)
	}
	return nil
}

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
