// Package batch reads and writes the unit of storage: a frame, which is one
// Kafka v2 record batch behind 16 bytes for what Kafka has no field for.
//
// The frame's checksum covers both headers, including the base offset and
// length that Kafka's own leaves out. So a frame can be skipped safely on its
// header alone, and given its offset without touching its records.
// docs/disk-format.md has the byte diagram.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
)

// Positions of the fields in a frame. Integers are big-endian.
const (
	atFrameCRC = 0
	atFlags    = 4
	atArrival  = 8

	atBaseOffset      = 16 // the Kafka batch begins here
	atLength          = 24
	atLeaderEpoch     = 28
	atMagic           = 32
	atBatchCRC        = 33
	atAttributes      = 37
	atLastOffsetDelta = 39
	atBaseTime        = 43
	atMaxTime         = 51
	atProducerID      = 59
	atProducerEpoch   = 67
	atBaseSequence    = 69
	atCount           = 73

	// HeaderBytes is the size of a frame up to its first record.
	HeaderBytes = 77
)

const (
	magic = 2

	flagIndexed = 1 << 0
	flagJSON    = 1 << 1

	attributeCodec         = 0b111
	attributeTransactional = 1 << 4
	attributeControl       = 1 << 5
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Frame is a frame's bytes, and perhaps more after them. All methods but
// CheckBody, Records, Commits and KafkaBatch need only the header.
type Frame []byte

// CheckHeader reports whether the header is intact. Until it has passed, the
// other methods may return nonsense.
func (f Frame) CheckHeader() error {
	switch {
	case len(f) < HeaderBytes:
		return fmt.Errorf("frame header is cut off after %d bytes", len(f))
	case be.Uint32(f[atFrameCRC:]) != f.headerCRC():
		return errors.New("frame header fails its checksum")
	case f[atMagic] != magic || f.Size() < HeaderBytes:
		return errors.New("frame does not hold a version 2 batch")
	}
	return nil
}

// LooksLikeHeader is a quick test that spares most wrong positions a CheckHeader.
func (f Frame) LooksLikeHeader() bool { return len(f) >= HeaderBytes && f[atMagic] == magic }

// CheckBody reports whether the records are intact. It needs the whole frame.
func (f Frame) CheckBody() error {
	if be.Uint32(f[atBatchCRC:]) != f.batchCRC() {
		return errors.New("batch fails its checksum")
	}
	return nil
}

func (f Frame) headerCRC() uint32 { return crc32.Checksum(f[atFlags:HeaderBytes], castagnoli) }

func (f Frame) batchCRC() uint32 { return crc32.Checksum(f[atAttributes:f.Size()], castagnoli) }

// Place gives the frame its first offset and its arrival time.
func (f Frame) Place(baseOffset, arrivalMs int64) {
	be.PutUint64(f[atBaseOffset:], uint64(baseOffset))
	be.PutUint64(f[atArrival:], uint64(arrivalMs))
	be.PutUint32(f[atFrameCRC:], f.headerCRC())
}

// Size is the frame's length in bytes.
func (f Frame) Size() int { return atLeaderEpoch + int(be.Uint32(f[atLength:])) }

// BaseOffset is the first of the offsets that the frame spans.
func (f Frame) BaseOffset() int64 { return int64(be.Uint64(f[atBaseOffset:])) }

// NextOffset is the first offset after the frame.
func (f Frame) NextOffset() int64 {
	return f.BaseOffset() + int64(be.Uint32(f[atLastOffsetDelta:])) + 1
}

// ArrivalMs is when the frame was committed, in Unix milliseconds.
func (f Frame) ArrivalMs() int64 { return int64(be.Uint64(f[atArrival:])) }

// MaxTimeMs is the latest timestamp of the frame's records.
func (f Frame) MaxTimeMs() int64 { return int64(be.Uint64(f[atMaxTime:])) }

// Count is the number of records. After compaction it can be less than the
// number of offsets spanned.
func (f Frame) Count() int { return int(be.Uint32(f[atCount:])) }

// IsMarker reports whether the frame ends a transaction instead of holding events.
func (f Frame) IsMarker() bool { return f.attributes()&attributeControl != 0 }

func (f Frame) attributes() uint16 { return be.Uint16(f[atAttributes:]) }

// Kind returns what the frame's records have in common.
func (f Frame) Kind() Kind {
	kind := Kind{
		Codec:   Codec(f.attributes() & attributeCodec),
		Indexed: be.Uint32(f[atFlags:])&flagIndexed != 0,
		JSON:    be.Uint32(f[atFlags:])&flagJSON != 0,
	}
	if f.attributes()&attributeTransactional != 0 {
		kind.Txn = int64(be.Uint64(f[atProducerID:]))
	}
	return kind
}

// KafkaBatch returns the part of the frame that a Kafka client can read.
func (f Frame) KafkaBatch() []byte { return f[atBaseOffset:f.Size()] }

// Kind is what all records of one frame have in common.
type Kind struct {
	Codec Codec
	// Indexed says that the ids were chosen by a publisher, and so belong in the
	// deduplication cache.
	Indexed bool
	// JSON says that every value but a null one is known to be JSON.
	JSON bool
	// Txn is the transaction, stored as the batch's producer id, or 0 for none.
	Txn int64
}

// Frames iterates over the frames that fill data. The caller vouches for their
// headers: it built them, or has checked them.
func Frames(data []byte) iter.Seq[Frame] {
	return func(yield func(Frame) bool) {
		for len(data) > 0 {
			size := Frame(data).Size()
			if !yield(data[:size]) {
				return
			}
			data = data[size:]
		}
	}
}

// AreIntact reports whether data is whole frames that pass their checksums.
func AreIntact(data []byte) bool {
	for f := Frame(data); len(f) > 0; f = f[f.Size():] {
		if f.CheckHeader() != nil || f.Size() > len(f) || f.CheckBody() != nil {
			return false
		}
	}
	return true
}
