// Package change turns rows into events: their envelope, key, id and partition.
// It does no I/O, and serves the snapshot and the stream alike.
package change

import (
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/pgjson"
	"github.com/eventweir/weir/cdc/internal/pgoutput"
)

// Table is the shape of a table's rows, and where their events go.
type Table struct {
	// Topic may be replaced between two events, as its settings change.
	Topic broker.Topic

	columns []Column
	key     []int
	shared  bool
	// keyPrefix names the table in a shared topic.
	keyPrefix []byte
	// source is the envelope from "source" up to the transaction's id.
	source []byte
}

// Column is one position in a table's rows.
type Column struct {
	Name string
	Type pgjson.Type
	// Identity says that an old row which is not full has this column.
	Identity         bool
	Excluded, Masked bool

	quoted []byte
}

// Shape describes a table to NewTable.
type Shape struct {
	Database, Schema, Name string
	Columns                []Column
	// Key holds indexes of Columns. With none, events have no key.
	Key []int
	// Shared says that other tables go to the same topic, on its one partition.
	Shared bool
}

// NewTable takes over shape's slices.
func NewTable(shape Shape, topic broker.Topic) *Table {
	t := &Table{Topic: topic, columns: shape.Columns, key: shape.Key, shared: shape.Shared}
	for i := range t.columns {
		t.columns[i].quoted = pgjson.AppendString(nil, []byte(t.columns[i].Name))
	}
	if shape.Shared {
		t.keyPrefix = []byte(shape.Schema + "." + shape.Name + ":")
	}
	t.source = pgjson.AppendString([]byte(`,"source":{"db":`), []byte(shape.Database))
	t.source = pgjson.AppendString(append(t.source, `,"schema":`...), []byte(shape.Schema))
	t.source = pgjson.AppendString(append(t.source, `,"table":`...), []byte(shape.Name))
	t.source = append(t.source, `,"txId":`...)
	return t
}

// Width is the number of values in each row.
func (t *Table) Width() int { return len(t.columns) }

// appendKey appends a row's key, and reports whether it has one.
func (t *Table) appendKey(dst []byte, row []pgoutput.Value) ([]byte, bool) {
	dst = append(dst, t.keyPrefix...)
	switch {
	case len(t.key) == 0, len(t.key) == 1 && row[t.key[0]].Form != pgoutput.Text:
		return dst, t.shared
	case len(t.key) == 1:
		return t.columns[t.key[0]].Type.AppendKey(dst, row[t.key[0]].Text), true
	}
	separator := byte('[')
	for _, i := range t.key {
		dst, separator = t.columns[i].appendValue(append(dst, separator), row[i]), ','
	}
	return append(dst, ']'), true
}

func (c *Column) appendValue(dst []byte, value pgoutput.Value) []byte {
	switch {
	case value.Form != pgoutput.Text:
		return append(dst, "null"...)
	case c.Masked:
		return append(dst, `"***"`...)
	}
	return c.Type.Append(dst, value.Text)
}

func (t *Table) partitions() int32 {
	if t.shared {
		return 1
	}
	return t.Topic.Config.Partitions
}

// partitionFor keeps events with no key together, and so in order.
func (t *Table) partitionFor(key []byte) int32 {
	if key == nil || t.partitions() == 1 {
		return 0
	}
	return broker.PartitionFor(key, t.partitions())
}
