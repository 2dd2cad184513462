package pgsink

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"

	"github.com/eventweir/weir/connect/internal/envelope"
	"github.com/eventweir/weir/groups"
)

// eventKeys is what changes have shown of their events' keys. A tombstone has only
// that key, and does not say which columns it is made of. It is the sink's memo.
type eventKeys struct {
	// Same and Other say that one has been the sink's key of its row, and that one has not.
	Same  bool `json:"same,omitzero"`
	Other bool `json:"other,omitzero"`
	// Deleted has the hash of the key of each partition's last event, if that was a delete.
	Deleted map[int32]uint64 `json:"deleted,omitempty"`
}

// learn takes in an event, and what was read from it.
func (r *reader) learn(e *groups.Event, c *change, err error) {
	if e.Redriven {
		return
	}
	if delete(r.keys.Deleted, e.Partition); e.Value == nil || e.Key == nil {
		return
	}
	key := c.key
	if e.Type == "delete" || c.action == remove {
		if r.keys.Deleted == nil {
			r.keys.Deleted = map[int32]uint64{}
		}
		r.keys.Deleted[e.Partition] = xxh3.Hash(e.Key)
		key = cmp.Or(c.fromKey, key)
	}
	switch {
	case err != nil || key == "" || r.keys.Other:
	case len(r.key) == 1 && bytes.Equal(e.Key, c.row[r.key[0]].text): // which is common, and quick
		r.keys.Same = true
	default:
		removal, err := r.removal(e.Key)
		r.keys.Other = err != nil || removal.key != key
		r.keys.Same = r.keys.Same || !r.keys.Other
	}
}

// tombstone deletes by the event's key if compaction has taken the delete before it.
func (r *reader) tombstone(e *groups.Event) (change, error) {
	switch deleted, ok := r.keys.Deleted[e.Partition]; {
	case ok && deleted == xxh3.Hash(e.Key) && !e.Redriven:
		return change{}, nil
	case r.keys.Other || !r.keys.Same && len(r.definition.Key) > 0:
		return change{}, errors.New("the tombstone comes without its delete, and its key is not known to be the sink's, so it could name another row; " +
			"if the table has the deleted row, snapshot the source table again")
	}
	return r.removal(e.Key)
}

// removal takes an event's key for the sink's.
func (r *reader) removal(key []byte) (c change, err error) {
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
