package change

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/pgjson"
	"github.com/eventweir/weir/cdc/internal/pgoutput"
)

// maxRowBytes bounds the JSON of one row. A column that would pass it is left
// out and named in "omitted", so that an event always fits a commit.
const maxRowBytes = 100 << 20

// operation is a kind of change: its letter in the envelope and its event type.
type operation struct {
	letter byte
	name   string
}

var (
	opCreate   = operation{'c', "create"}
	opUpdate   = operation{'u', "update"}
	opDelete   = operation{'d', "delete"}
	opRead     = operation{'r', "read"}
	opTruncate = operation{'t', "truncate"}
)

// Encoder gathers the events of one transaction or snapshot after another.
type Encoder struct {
	// Appends are the events since the last Reset, and Bytes about the memory
	// that they hold. What they point to is never overwritten.
	Appends []broker.Append
	Bytes   int
	// Seq is the place of the next change in its transaction.
	Seq uint64

	lsn  pglogrepl.LSN
	time time.Time
	// stamp and origin are the parts of the envelope that a transaction's events share.
	stamp, origin []byte

	ids         ids
	arena       arena
	maxRowBytes int

	value, key, oldKey []byte
	unchanged, omitted []*Column
	// exact holds the members of "exact", each after a comma.
	exact []byte
}

// NewEncoder returns an Encoder whose event ids depend on seed and position alone.
func NewEncoder(seed string) *Encoder {
	return &Encoder{ids: newIDs(seed), maxRowBytes: maxRowBytes}
}

// Begin starts the changes that committed at lsn. A snapshot's xid is 0.
func (e *Encoder) Begin(lsn pglogrepl.LSN, xid uint32, at time.Time) {
	e.lsn, e.time, e.Seq = lsn, at, 0
	e.stamp = strconv.AppendInt(append(e.stamp[:0], `,"ts_ms":`...), at.UnixMilli(), 10)
	e.origin = strconv.AppendUint(e.origin[:0], uint64(xid), 10)
	e.origin = strconv.AppendUint(append(e.origin, `,"lsn":`...), uint64(lsn), 10)
	e.origin = append(e.origin, `,"seq":`...)
}

// Reset forgets Appends.
func (e *Encoder) Reset() {
	clear(e.Appends)
	e.Appends, e.Bytes = e.Appends[:0], 0
}

// Read adds a row of a snapshot.
func (e *Encoder) Read(t *Table, row []pgoutput.Value) {
	e.add(t, rowChange{op: opRead, after: row})
}

// Insert adds a new row.
func (e *Encoder) Insert(t *Table, row []pgoutput.Value) {
	e.add(t, rowChange{op: opCreate, after: row})
}

// Delete adds the end of a row. Unless full, old holds only the replica identity.
func (e *Encoder) Delete(t *Table, old []pgoutput.Value, full bool) {
	e.add(t, rowChange{op: opDelete, before: old, full: full})
}

// Update adds a change to a row, or a delete and a create if its key changed.
// Old is as for Delete, or empty. Update fills row's unchanged values from it.
func (e *Encoder) Update(t *Table, old []pgoutput.Value, full bool, row []pgoutput.Value) {
	if len(old) == 0 {
		e.add(t, rowChange{op: opUpdate, after: row})
		return
	}
	for i := range row {
		// An unchanged value is never null, so a null in old is padding.
		if row[i].Form == pgoutput.Unchanged && old[i].Form == pgoutput.Text {
			row[i] = old[i]
		}
	}
	if e.sameKey(t, old, row) {
		e.add(t, rowChange{op: opUpdate, before: old, full: full, after: row})
		return
	}
	e.Delete(t, old, full)
	e.add(t, rowChange{op: opCreate, after: row, moved: true})
}

func (e *Encoder) sameKey(t *Table, old, row []pgoutput.Value) bool {
	var had, has bool
	e.oldKey, had = t.appendKey(e.oldKey[:0], old)
	e.key, has = t.appendKey(e.key[:0], row)
	return had == has && bytes.Equal(e.oldKey, e.key)
}

// Truncate adds the end of every row, to every partition.
func (e *Encoder) Truncate(t *Table) {
	value := e.envelope(t, rowChange{op: opTruncate})
	for partition := range t.partitions() {
		e.emit(t, partition, uint32(partition), opTruncate, t.keyPrefix, value)
	}
	e.Seq++
}

// rowChange is one event. A row that it does not have is nil.
type rowChange struct {
	op            operation
	before, after []pgoutput.Value
	full, moved   bool
}

func (e *Encoder) add(t *Table, c rowChange) {
	keyed := c.after
	if c.op == opDelete {
		keyed = c.before
	}
	var key []byte
	var hasKey bool
	if e.key, hasKey = t.appendKey(e.key[:0], keyed); hasKey {
		key = e.arena.keep(e.key)
	}
	partition := t.partitionFor(key)
	e.emit(t, partition, 0, c.op, key, e.envelope(t, c))
	if c.op == opDelete && hasKey && t.Topic.Config.Compact && !t.shared {
		e.emit(t, partition, 1, c.op, key, nil, broker.Header{Name: broker.DeleteHeader, Value: e.keyEnvelope(t, c.before)})
	}
	e.Seq++
}

// emit appends the nth of the events that one change makes.
func (e *Encoder) emit(t *Table, partition int32, nth uint32, op operation, key, value []byte, headers ...broker.Header) {
	const overheadBytes = 200 // an Append and its id
	e.Bytes += len(key) + len(value) + overheadBytes
	for _, h := range headers {
		e.Bytes += len(h.Value)
	}
	e.Appends = append(e.Appends, broker.Append{
		Partition: broker.Partition{Topic: t.Topic.ID, Index: partition},
		Event: broker.Event{
			ID: e.ids.at(e.lsn, e.Seq, nth), Type: op.name, Time: e.time, Key: key, Value: value, Headers: headers, JSON: value != nil,
		},
	})
}

func (e *Encoder) envelope(t *Table, c rowChange) []byte {
	e.unchanged, e.omitted = e.unchanged[:0], e.omitted[:0]
	v := append(append(e.value[:0], `{"op":"`...), c.op.letter)
	v = e.appendRow(append(v, `","before":`...), t, c.before, c.full)
	e.unchanged, e.exact = e.unchanged[:0], e.exact[:0] // they describe the new row alone
	v = e.appendRow(append(v, `,"after":`...), t, c.after, true)
	v = appendNames(v, `,"unchanged":`, e.unchanged)
	v = appendNames(v, `,"omitted":`, e.omitted)
	if len(e.exact) > 0 {
		v = append(append(append(v, `,"exact":{`...), e.exact[1:]...), '}')
	}
	if c.moved {
		v = append(v, `,"moved":true`...)
	}
	return e.finish(t, v)
}

// keyEnvelope is a delete's envelope with no more of the row than its key, since it outlives compaction.
func (e *Encoder) keyEnvelope(t *Table, row []pgoutput.Value) []byte {
	v, separator := e.value[:0], byte('{')
	v = append(v, `{"op":"d","before":`...)
	for _, i := range t.key {
		v = append(append(append(v, separator), t.columns[i].quoted...), ':')
		v, separator = t.columns[i].appendValue(v, row[i]), ','
	}
	return e.finish(t, append(v, `},"after":null`...))
}

// finish ends an envelope that was begun in e.value.
func (e *Encoder) finish(t *Table, v []byte) []byte {
	v = append(append(append(v, e.stamp...), t.source...), e.origin...)
	v = append(strconv.AppendUint(v, e.Seq, 10), "}}"...)
	if len(v) > arenaBytes {
		e.value = nil // too large to copy, or to hold on to
		return v
	}
	e.value = v
	return e.arena.keep(v)
}

func (e *Encoder) appendRow(dst []byte, t *Table, row []pgoutput.Value, full bool) []byte {
	if row == nil {
		return append(dst, "null"...)
	}
	dst = append(dst, '{')
	start := len(dst)
	for i := range t.columns {
		column, mark := &t.columns[i], len(dst)
		if column.Excluded || !full && !column.Identity {
			continue
		}
		if row[i].Form == pgoutput.Unchanged {
			e.unchanged = append(e.unchanged, column)
			continue
		}
		if mark > start {
			dst = append(dst, ',')
		}
		dst = append(append(dst, column.quoted...), ':')
		named := len(dst)
		dst = column.appendValue(dst, row[i])
		if len(dst)-start > e.maxRowBytes {
			if dst = dst[:mark]; !slices.Contains(e.omitted, column) {
				e.omitted = append(e.omitted, column)
			}
		} else if row[i].Form == pgoutput.Text && !column.Masked && column.Type.IsAmbiguous(row[i].Text, dst[named:]) {
			e.noteExact(column, row[i].Text)
		}
	}
	return append(dst, '}')
}

func (e *Encoder) noteExact(column *Column, text []byte) {
	const maxExactBytes = 1 << 20
	if len(e.exact)+len(text) <= maxExactBytes {
		e.exact = pgjson.AppendString(append(append(append(e.exact, ','), column.quoted...), ':'), text)
	}
}

func appendNames(dst []byte, label string, columns []*Column) []byte {
	if len(columns) == 0 {
		return dst
	}
	dst = append(dst, label...)
	separator := byte('[')
	for _, column := range columns {
		dst, separator = append(append(dst, separator), column.quoted...), ','
	}
	return append(dst, ']')
}

const arenaBytes = 32 << 10

// arena makes one allocation for many small slices, and never reuses it.
type arena struct{ block []byte }

// keep returns a copy of b that is not nil.
func (a *arena) keep(b []byte) []byte {
	if a.block == nil || len(b) > cap(a.block)-len(a.block) {
		a.block = make([]byte, 0, max(arenaBytes, len(b)))
	}
	start := len(a.block)
	a.block = append(a.block, b...)
	return slices.Clip(a.block[start:])
}
