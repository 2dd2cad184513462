package pgsink

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/envelope"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/groups"
)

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
	// key and fromKey encode the keys of row and from.
	key, fromKey string
	// kept holds the columns of a patch or a move that keep their value.
	kept []int
}

// reader turns the events of a batch into changes of one table.
type reader struct {
	*table
	definition Definition
	batch      *sink.Batch
	// ignore is told of each field that has no column.
	ignore func(name []byte)
	// prefix begins the keys of the source table's events, in a topic that tables share.
	prefix []byte
	moves  map[sink.Rank]envelope.Change
	// previous is the last event read of each partition.
	previous map[int32]broker.Event

	decoder jsontext.Decoder
	buffer  bytes.Buffer
}

func newReader(ctx context.Context, t *table, d Definition, b *sink.Batch, ignore func([]byte)) (*reader, error) {
	r := &reader{table: t, definition: d, batch: b, ignore: ignore}
	if d.appends() {
		return r, nil
	}
	source := d.sourceTable()
	r.prefix, r.moves = []byte(source.Schema+"."+source.Table+":"), movesIn(b)
	r.previous = map[int32]broker.Event{}
	return r, r.lookBack(ctx)
}

// read takes either the redriven events in [from, to) or the others, and rejects those that it cannot make sense of.
func (r *reader) read(from, to int, redriven bool) (changes []change) {
	if !redriven {
		changes = make([]change, 0, to-from)
	}
	for i := from; i < to; i++ {
		var c change
		var err error
		switch e := &r.batch.Events[i]; {
		case e.Redriven != redriven:
		case r.definition.appends():
			c, err = r.plain(e)
		case redriven:
			c, err = r.captured(e)
		default:
			if previous := r.previous[e.Partition]; !echoes(&e.Event, &previous) {
				c, err = r.captured(e)
			}
			r.previous[e.Partition] = e.Event
		}
		if c.event = i; err != nil {
			r.batch.Reject(i, err)
		} else if c.action != pass {
			changes = append(changes, c)
		}
	}
	return changes
}

// movesIn finds the changes of key whose create lacks unchanged values, by the rank
// of their delete. The row has to be moved then, while those values still exist.
func movesIn(b *sink.Batch) map[sink.Rank]envelope.Change {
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

// captured reads a change event, and passes over those of other tables.
func (r *reader) captured(e *groups.Event) (c change, err error) {
	value := envelope.Of(&e.Event)
	if value == nil {
		return r.removal(e.Key)
	}
	v, err := envelope.Parse(value)
	if !bytes.HasPrefix(e.Key, r.prefix) && bytes.HasPrefix(e.Key, []byte(v.Source.Schema+"."+v.Source.Table+":")) {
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
	if c.row, c.key, err = r.keyed(v.Before, nil); err != nil && e.Value == nil {
		return c, errOtherKey
	} else if err != nil {
		return c, fmt.Errorf("%w; the source's replica identity must include the sink's key", err)
	}
	if next, ok := r.moves[v.Source.Rank()]; ok {
		if moved, err := r.written(&next); err == nil && moved.action == patch {
			moved.action, moved.from, moved.fromKey = move, c.row, c.key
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
			c.action, c.from, c.fromKey = move, old, key
		}
	}
	return c, nil
}
