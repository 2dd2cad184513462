package broker

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/google/uuid"
)

// MaxIDBytes is the longest event id.
const MaxIDBytes = 256

// SourceHeader holds a CloudEvent's source, which scopes its id.
const SourceHeader = "ce_source"

// DeleteHeader holds, in a captured tombstone, the value of its delete with only the key's columns.
const DeleteHeader = "weir_delete"

// Event is what a producer publishes and a consumer receives.
type Event struct {
	ID   string
	Type string
	// Time is the producer's time for the event, kept to the millisecond.
	Time time.Time
	// Key is nil when the event has none, which differs from an empty key.
	Key []byte
	// Value is nil in a tombstone, which differs from an empty value.
	Value   []byte
	Headers []Header
	// JSON vouches that Value is one JSON value with nothing around it, which
	// spares each reader the check. An engine may forget it.
	JSON bool
}

// Header is a Kafka record header. Names may repeat, and a nil Value is null.
type Header struct {
	Name  string
	Value []byte
}

// Record is an event as read from a partition.
type Record struct {
	Event
	Offset int64
	// Received is when the event arrived. On one machine it never decreases along
	// a partition; among gateways it can, by their delays and their clocks' errors.
	Received time.Time
	// Indexed reports that the id takes part in deduplication.
	Indexed bool
	// Txn is the transaction that wrote it, if that may matter: under
	// ReadUncommitted it can be open or aborted.
	Txn TxnID
}

// Size is the number of bytes that count towards limits on an event.
func (e *Event) Size() int {
	n := len(e.ID) + len(e.Type) + len(e.Key) + len(e.Value)
	for _, h := range e.Headers {
		n += len(h.Name) + len(h.Value)
	}
	return n
}

// Header returns the value of the last header with the given name.
func (e *Event) Header(name string) (value []byte, ok bool) {
	for i := len(e.Headers) - 1; i >= 0; i-- {
		if e.Headers[i].Name == name {
			return e.Headers[i].Value, true
		}
	}
	return nil, false
}

// AppendIdentity appends the bytes by which two events count as the same: the
// CloudEvents source if there is one, and the id, a UUID in lower case.
func (e *Event) AppendIdentity(dst []byte) []byte {
	source, _ := e.Header(SourceHeader)
	dst = binary.AppendUvarint(dst, uint64(len(source)))
	dst = append(dst, source...)
	if isUUID(e.ID) {
		return append(dst, strings.ToLower(e.ID)...)
	}
	return append(dst, e.ID...)
}

func isUUID(s string) bool {
	const canonicalLength = 36
	return len(s) == canonicalLength && uuid.Validate(s) == nil
}

// PositionID is the id of a record that was stored without one.
func PositionID(p Partition, offset int64) string {
	position := binary.BigEndian.AppendUint32(nil, uint32(p.Index))
	position = binary.BigEndian.AppendUint64(position, uint64(offset))
	return uuid.NewSHA1(uuid.UUID(p.Topic), position).String()
}
