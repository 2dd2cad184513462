package enrich

import (
	"bytes"
	"fmt"
	"maps"
	"strings"

	"github.com/eventweir/weir/alerts/enrich/internal/rowcache"
	"github.com/eventweir/weir/alerts/internal/rawjson"
	"github.com/eventweir/weir/broker"
)

const (
	// deletedKey holds the row that a table's latest change deleted, from which
	// the second half of a key move takes its unchanged columns.
	deletedKey = ".deleted"
	// doubtful begins a stored row whose content is not known. The reason follows.
	doubtful = "!"
)

// badEvent is why one event cannot be enriched. It is dead-lettered.
type badEvent struct{ error }

func badEventf(format string, args ...any) error { return badEvent{fmt.Errorf(format, args...)} }

// edit is the tables as they will be once a commit succeeds. Until then it
// changes nothing, and can be thrown away.
type edit struct {
	checkpoint
	changes rowcache.Changes
	base    *rowcache.Cache
	parser  rawjson.Parser
}

func newEdit(from checkpoint, base *rowcache.Cache) *edit {
	from.Tables = maps.Clone(from.Tables)
	return &edit{checkpoint: from, base: base}
}

// change is what matters of a change event.
type change struct {
	table, op string
	envelope  rawjson.Object
}

// changeOf finds the table of an unreadable event by its key, if that has one.
func changeOf(p *rawjson.Parser, r *broker.Record, envelope rawjson.Object) change {
	source := p.Object(envelope.Get("source"))
	if schema, table := source.Get("schema"), source.Get("table"); schema != nil && table != nil {
		return change{table: rawjson.Plain(schema) + "." + rawjson.Plain(table), op: rawjson.Plain(envelope.Get("op")), envelope: envelope}
	}
	if table, _, prefixed := bytes.Cut(r.Key, []byte(":")); prefixed && r.Value != nil {
		return change{table: string(table)}
	}
	return change{}
}

// apply takes the next input event in. Envelope is its value, if that is an object.
func (e *edit) apply(r *broker.Record, envelope rawjson.Object) error {
	e.Next = r.Offset + 1
	c := changeOf(&e.parser, r, envelope)
	if _, joined := e.Tables[c.table]; !joined {
		return nil
	}
	if c.op == "t" {
		e.clear(c.table)
		return nil
	}
	if r.Key == nil {
		return badEventf("the change to %s has no key", c.table)
	}
	key := rowKey(strings.TrimPrefix(string(r.Key), c.table+":"))
	old, err := e.stored(c.table, key)
	if err != nil {
		return err
	}
	if c.op == "d" {
		e.put(c.table, key, old, nil)
		e.keepDeleted(c.table, old)
		return nil
	}
	earlier := old
	if string(c.envelope.Get("moved")) == "true" {
		if earlier, err = e.stored(c.table, deletedKey); err != nil {
			return err
		}
	}
	row, err := rowAfter(&e.parser, c, earlier, r.Offset)
	e.put(c.table, key, old, row)
	e.keepDeleted(c.table, nil)
	return err
}

// rowAfter returns the row to store, also when the change is a badEvent.
func rowAfter(p *rawjson.Parser, c change, earlier []byte, offset int64) ([]byte, error) {
	after := c.envelope.Get("after")
	if c.op != "c" && c.op != "u" && c.op != "r" || !bytes.HasPrefix(after, []byte("{")) {
		return fmt.Appendf(nil, doubtful+"its change at offset %d was unreadable", offset),
			badEventf("the change to %s is unreadable: it needs source, a known op, and an object in after", c.table)
	}
	unchanged := p.Array(c.envelope.Get("unchanged"))
	if unchanged == nil {
		return bytes.Clone(after), nil
	}
	row, known := p.Object(after), p.Object(earlier)
	if known == nil {
		return fmt.Appendf(nil, doubtful+"its change at offset %d left out columns that were never seen; snapshot the table", offset), nil
	}
	for _, column := range unchanged {
		if value := known.Get(rawjson.Plain(column)); value != nil {
			row = row.With(rawjson.Plain(column), value)
		}
	}
	return row.Encode(), nil
}

func (e *edit) put(table, key string, old, row []byte) {
	t := e.Tables[table]
	switch {
	case old == nil && row == nil:
		return
	case old == nil:
		t.Rows++
	case row == nil:
		t.Rows--
	}
	e.Tables[table] = t
	e.changes.Put(table, key, row)
}

func (e *edit) keepDeleted(table string, row []byte) {
	if t := e.Tables[table]; t.HasDeleted || row != nil {
		t.HasDeleted = row != nil
		e.Tables[table] = t
		e.changes.Put(table, deletedKey, row)
	}
}

func (e *edit) clear(table string) {
	e.Tables[table] = tableState{}
	e.changes.Clear(table)
}

func (e *edit) stored(table, key string) ([]byte, error) {
	if row, decided := e.changes.Get(table, key); decided {
		return row, nil
	}
	return e.base.Get(table, key)
}

// row returns nil if the table has none with the key.
func (e *edit) row(table, key string) ([]byte, error) {
	row, err := e.stored(table, rowKey(key))
	if reason, unknown := bytes.CutPrefix(row, []byte(doubtful)); unknown {
		return nil, badEventf("the row of %s is not known: %s", table, reason)
	}
	return row, err
}
