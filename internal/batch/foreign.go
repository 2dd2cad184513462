package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"unicode/utf8"
)

// The kinds of fault in a client's batch that Kafka has codes of their own for.
var (
	ErrCorrupt  = errors.New("the batch is corrupt")
	ErrTooLarge = errors.New("too large")
	ErrTime     = errors.New("invalid timestamp")
)

const (
	// noTimeMs is Kafka's timestamp for none, and maxTimeMs the last that RFC 3339 can express.
	noTimeMs, maxTimeMs = -1, 253402300799999
	maxHeaders          = 1000
)

// Foreign is a Kafka batch from a client. Its other methods need a CheckHeader that passed.
type Foreign []byte

// at returns the batch from one of a frame's fields on.
func (b Foreign) at(field int) []byte { return b[field-atBaseOffset:] }

func (b Foreign) attributes() uint16 { return be.Uint16(b.at(atAttributes)) }

// CheckHeader makes sure that b is one whole batch of a kind that a client may send.
func (b Foreign) CheckHeader() error {
	if len(b) > atMagic-atBaseOffset && b.at(atMagic)[0] != magic {
		return fmt.Errorf("the records are in format %d; only format 2, of Kafka 0.11 and later, is stored", b.at(atMagic)[0])
	}
	if len(b) < HeaderBytes-atBaseOffset {
		return fmt.Errorf("%w: it ends after %d bytes", ErrCorrupt, len(b))
	}
	switch length, rest := int64(be.Uint32(b.at(atLength))), int64(len(b.at(atLeaderEpoch))); {
	case length > rest:
		return fmt.Errorf("%w: it lacks its last %d bytes", ErrCorrupt, length-rest)
	case length < rest:
		return fmt.Errorf("%d bytes follow the batch; send one batch for a partition in a request", rest-length)
	case be.Uint32(b.at(atBatchCRC)) != crc32.Checksum(b.at(atAttributes), castagnoli):
		return fmt.Errorf("%w: it fails its checksum", ErrCorrupt)
	}
	id, epoch, sequence := b.Producer()
	switch {
	case b.attributes()&attributeControl != 0:
		return errors.New("only Weir writes control batches")
	case b.attributes()&^(attributeCodec|attributeTransactional) != 0 || b.Codec() > Zstd:
		return fmt.Errorf("the batch has the attributes %#x; a producer may set only a known codec and the transactional bit", b.attributes())
	case b.Count() < 1 || int32(be.Uint32(b.at(atLastOffsetDelta))) != b.Count()-1:
		return fmt.Errorf("the batch counts %d records, which must be one for each of its offsets and at least one", b.Count())
	case id < -1 || id == -1 && b.IsTransactional() || id >= 0 && (epoch < 0 || sequence < 0):
		return fmt.Errorf("producer id %d, epoch %d and sequence %d do not suit the batch", id, epoch, sequence)
	}
	return nil
}

// Producer returns who sent the batch, with the id -1 for nobody in particular,
// and the sequence number of its first record.
func (b Foreign) Producer() (id int64, epoch int16, sequence int32) {
	return int64(be.Uint64(b.at(atProducerID))), int16(be.Uint16(b.at(atProducerEpoch))), int32(be.Uint32(b.at(atBaseSequence)))
}

// Count is the number of records.
func (b Foreign) Count() int32 { return int32(be.Uint32(b.at(atCount))) }

// Codec is how the records are compressed.
func (b Foreign) Codec() Codec { return Codec(b.attributes() & attributeCodec) }

// IsTransactional reports whether the batch is meant for a transaction.
func (b Foreign) IsTransactional() bool { return b.attributes()&attributeTransactional != 0 }

// Rules is what a topic asks of each record.
type Rules struct {
	// MaxBytes bounds Record.Size, and MaxIDBytes the id.
	MaxBytes, MaxIDBytes int
	NeedsKey             bool
}

// Checked is what CheckRecords has learned of a batch.
type Checked struct {
	// Expanded is the work done, in bytes decompressed. It is set even after an error.
	Expanded int
	latestMs int64
}

// CheckRecords makes sure that every record keeps the rules, and that any
// client's decoder, as well as Frame.Records, will read it in the same way.
func (b Foreign) CheckRecords(rules Rules) (Checked, error) {
	checked, body := Checked{latestMs: noTimeMs}, b.at(HeaderBytes)
	if b.Codec() != None {
		x := takeExpander()
		defer x.release()
		var err error
		if body, err = x.expand(b.Codec(), body); err != nil {
			return Checked{Expanded: MaxExpandedBytes}, err
		}
		checked.Expanded = len(body)
	}
	baseTimeMs, records := int64(be.Uint64(b.at(atBaseTime))), fields{data: body}
	for i := range int64(b.Count()) {
		timeMs, err := rules.check(records.take(records.varint32()), i, baseTimeMs)
		if err != nil {
			return checked, fmt.Errorf("record %d: %w", i, err)
		}
		checked.latestMs = max(checked.latestMs, timeMs)
	}
	if len(records.data) > 0 {
		return checked, fmt.Errorf("%d bytes follow the last of the batch's %d records", len(records.data), b.Count())
	}
	return checked, nil
}

var errMalformed = errors.New("its fields do not add up to its length")

func (rules *Rules) check(record []byte, index, baseTimeMs int64) (timeMs int64, err error) {
	in := fields{data: record}
	attributes := in.take(1)
	timeMs = baseTimeMs + in.varint()
	offsetDelta, key, value := in.varint32(), in.nullable32(), in.nullable32()
	headerBytes, err := rules.checkHeaders(&in)
	switch size := len(key) + len(value) + headerBytes; {
	case in.short || err == nil && len(in.data) > 0:
		return 0, errMalformed
	case err != nil:
		return 0, err
	case attributes[0] != 0:
		return 0, fmt.Errorf("it has the attributes %#x, and Kafka defines none", attributes[0])
	case offsetDelta != index:
		return 0, fmt.Errorf("its offset delta is %d; they must count up from 0", offsetDelta)
	case timeMs < noTimeMs || timeMs > maxTimeMs:
		return 0, fmt.Errorf("%w: %d milliseconds is outside the years 1970 to 9999", ErrTime, timeMs)
	case size > rules.MaxBytes:
		return 0, fmt.Errorf("%w: it is %d bytes, and the topic accepts up to %d (its max_event_bytes)", ErrTooLarge, size, rules.MaxBytes)
	case key == nil && rules.NeedsKey:
		return 0, errors.New("it has no key; the topic is compacted, so every record needs one")
	}
	return timeMs, nil
}

// checkHeaders returns their part of Record.Size, in which the id and the type count without their names.
func (rules *Rules) checkHeaders(in *fields) (size int, err error) {
	count := in.varint32()
	if count < 0 || count > maxHeaders {
		return 0, fmt.Errorf("it has %d headers; the limit is %d", count, maxHeaders)
	}
	var hasID, hasType bool
	for range count {
		name, value := in.take(in.varint32()), in.nullable32()
		switch size += len(value); {
		case string(name) == idHeader && len(value) > rules.MaxIDBytes:
			return 0, fmt.Errorf("header %q, the event's id, is %d bytes long; the limit is %d", name, len(value), rules.MaxIDBytes)
		case string(name) == idHeader && !hasID && len(value) > 0:
			hasID = true
		case string(name) == typeHeader && !hasType && len(value) > 0:
			hasType = true
		case !utf8.Valid(name):
			return 0, fmt.Errorf("the name of header %.64q is not UTF-8", name)
		default:
			size += len(name)
		}
	}
	return size, nil
}

// varint32 is varint for the fields that Java and librdkafka read as 32 bits.
func (f *fields) varint32() int64 {
	if len(f.data) > 0 && f.data[0] < 0x80 {
		b := int64(f.data[0])
		f.data = f.data[1:]
		return b>>1 ^ -(b & 1)
	}
	before := len(f.data)
	v := f.varint()
	if before-len(f.data) > binary.MaxVarintLen32 || v > math.MaxInt32 || v < math.MinInt32 {
		f.data, f.short = nil, true
		return 0
	}
	return v
}

func (f *fields) nullable32() []byte {
	if n := f.varint32(); n != -1 {
		return f.take(n)
	}
	return nil
}

// AddForeign appends a checked batch as a frame of its own, with its records
// untouched. A transactional one gets txn as its producer id, like the batches
// that Add builds: so no client can write under another's transaction.
func (b *Builder) AddForeign(batch Foreign, checked Checked, txn int64) {
	start := len(b.Flush())
	b.buf = append(append(b.buf, make([]byte, atBaseOffset)...), batch...)
	f := Frame(b.buf[start:])
	be.PutUint32(f[atLeaderEpoch:], 0)
	if !batch.IsTransactional() && f.MaxTimeMs() == checked.latestMs {
		return
	}
	if batch.IsTransactional() {
		be.PutUint64(f[atProducerID:], uint64(txn))
		be.PutUint16(f[atProducerEpoch:], 0)
	}
	be.PutUint64(f[atMaxTime:], uint64(checked.latestMs)) // some clients leave it to the broker
	be.PutUint32(f[atBatchCRC:], f.batchCRC())
}
