package pgsink

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/envelope"
	"github.com/eventweir/weir/groups"
)

var errOtherKey = errors.New("the tombstone comes without its delete, and its key is not known to be the sink's, so it could name another row; " +
	"if the table has the deleted row, snapshot the source table again")

// echoes reports whether e is a tombstone that comes straight after its delete, and so has nothing to add.
func echoes(e, previous *broker.Event) bool {
	if e.Value != nil || previous.Value == nil || !bytes.Equal(e.Key, previous.Key) {
		return false
	}
	c, _ := envelope.Parse(previous.Value) // a delete that is refused is dead-lettered itself
	return c.Op == envelope.Delete
}

// lookBack finds in the topic what came before a tombstone with which a partition's part of the batch begins.
func (r *reader) lookBack(ctx context.Context) error {
	const nearOffsets = 4 // a transaction's marker may lie between
	begun := map[int32]bool{}
	for i := range r.batch.Events {
		e := &r.batch.Events[i]
		if e.Redriven || begun[e.Partition] {
			continue
		}
		if begun[e.Partition] = true; e.Value != nil {
			continue
		}
		o := groups.Offset{Topic: e.Topic, TopicID: e.TopicID, Partition: e.Partition}
		if err := r.batch.History.Passed(ctx, o, max(0, e.Offset-nearOffsets), func(p *groups.Event) { r.previous[e.Partition] = p.Event }); err != nil {
			return err
		}
	}
	return nil
}

// removal takes the key of a tombstone that was not captured for the table's primary key.
func (r *reader) removal(key []byte) (c change, err error) {
	if len(r.definition.Key) > 0 {
		return c, errOtherKey
	}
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
