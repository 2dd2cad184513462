// Package pgoutput speaks Postgres's logical replication protocol, version 1.
//
// Rows are decoded in place, with no allocation: whatever a Message points to
// is valid only until the next one is received.
package pgoutput

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
)

// Kind says which fields of a Message are set.
type Kind byte

// The kinds. Any other carries nothing that Weir needs.
const (
	Keepalive Kind = 'k' // LSN, WantsReply
	Begin     Kind = 'B' // LSN, where the commit record begins; Time, XID
	Commit    Kind = 'C' // LSN, where the commit record ends
	Describe  Kind = 'R' // Relation
	NameType  Kind = 'Y' // OID, Schema, Name
	Insert    Kind = 'I' // OID, New
	Update    Kind = 'U' // OID, New, and perhaps Old
	Delete    Kind = 'D' // OID, Old
	Truncate  Kind = 'T' // OIDs
)

// Message is one message from the server.
type Message struct {
	Kind       Kind
	LSN        pglogrepl.LSN
	WantsReply bool
	Time       time.Time
	XID        uint32

	OID  uint32
	OIDs []uint32
	// Old is empty if there is no old row. Unless OldIsFull, only the columns of
	// the replica identity hold values, and the rest are padding.
	Old, New  []Value
	OldIsFull bool

	Relation     Relation
	Schema, Name string
}

// Relation is a table as it was when the changes that follow were made. Unlike
// the rest of a Message, it may be kept.
type Relation struct {
	OID          uint32
	Schema, Name string
	// FullIdentity flags every column as part of the identity.
	FullIdentity bool
	Columns      []Column
}

// Column is a column of a Relation.
type Column struct {
	Name     string
	Type     uint32
	Identity bool
}

// Value is one column of a row.
type Value struct {
	Form Form
	Text []byte
}

// Form says whether a Value has text.
type Form byte

// The forms.
const (
	Null      Form = 'n'
	Unchanged Form = 'u' // stored out of line, and untouched by this update
	Text      Form = 't'
)

// epochMicros is Postgres's epoch, the year 2000, in Unix time.
const epochMicros = 946_684_800_000_000

// decode reads the payload of a CopyData message.
func (m *Message) decode(data []byte) error {
	r := reader{rest: data}
	switch m.Kind = Kind(r.byte()); m.Kind {
	case Keepalive:
		m.LSN = r.lsn()
		r.take(8) // the server's clock
		m.WantsReply = r.byte() != 0
	case pglogrepl.XLogDataByteID:
		r.take(24) // two positions and the server's clock
		m.decodeLogical(&r)
	default:
		r.malformed = true
	}
	if r.malformed {
		return fmt.Errorf("the replication stream holds a malformed message of kind %q and %d bytes", m.Kind, len(data))
	}
	return nil
}

func (m *Message) decodeLogical(r *reader) {
	switch m.Kind = Kind(r.byte()); m.Kind {
	case Begin:
		m.LSN, m.Time, m.XID = r.lsn(), time.UnixMicro(epochMicros+int64(r.uint64())), r.uint32()
	case Commit:
		r.take(9) // flags, and the position that Begin gave
		m.LSN = r.lsn()
	case Describe:
		m.Relation = r.relation()
	case NameType:
		m.OID, m.Schema, m.Name = r.uint32(), r.string(), r.string()
	case Insert, Update, Delete:
		m.decodeRows(r)
	case Truncate:
		n := r.uint32()
		r.take(1) // options
		for m.OIDs = m.OIDs[:0]; n > 0 && !r.malformed; n-- {
			m.OIDs = append(m.OIDs, r.uint32())
		}
	}
}

func (m *Message) decodeRows(r *reader) {
	m.OID, m.Old, m.New = r.uint32(), m.Old[:0], m.New[:0]
	tag := r.byte()
	if m.OldIsFull = tag == 'O'; m.OldIsFull || tag == 'K' {
		if m.Old = r.row(m.Old); m.Kind == Delete {
			return
		}
		tag = r.byte()
	}
	r.malformed = r.malformed || tag != 'N' || m.Kind == Delete
	m.New = r.row(m.New)
}

// reader gives zeros once it has run out of bytes.
type reader struct {
	rest      []byte
	malformed bool
}

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.rest, r.malformed = nil, true
		return make([]byte, 8)
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) byte() byte         { return r.take(1)[0] }
func (r *reader) uint16() uint16     { return binary.BigEndian.Uint16(r.take(2)) }
func (r *reader) uint32() uint32     { return binary.BigEndian.Uint32(r.take(4)) }
func (r *reader) uint64() uint64     { return binary.BigEndian.Uint64(r.take(8)) }
func (r *reader) lsn() pglogrepl.LSN { return pglogrepl.LSN(r.uint64()) }

func (r *reader) string() string {
	text := string(r.take(bytes.IndexByte(r.rest, 0)))
	r.take(1)
	return text
}

func (r *reader) relation() Relation {
	relation := Relation{OID: r.uint32(), Schema: r.string(), Name: r.string(), FullIdentity: r.byte() == 'f'}
	for n := r.uint16(); n > 0 && !r.malformed; n-- {
		relation.Columns = append(relation.Columns, Column{Identity: r.byte()&1 != 0, Name: r.string(), Type: r.uint32()})
		r.take(4) // the type's modifier
	}
	return relation
}

func (r *reader) row(row []Value) []Value {
	for n := r.uint16(); n > 0 && !r.malformed; n-- {
		value := Value{Form: Form(r.byte())}
		if value.Form == Text {
			value.Text = r.take(int(r.uint32()))
		} else if value.Form != Null && value.Form != Unchanged {
			r.malformed = true
		}
		row = append(row, value)
	}
	return row
}
