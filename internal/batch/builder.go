package batch

import "slices"

// targetBytes is the size at which a frame is closed. A reader must check a
// whole frame to return any of it, so frames stay near the size of a small poll.
const targetBytes = 64 << 10

// Builder appends records to a buffer as frames. The zero Builder is ready.
type Builder struct {
	buf []byte

	// The open frame, if count > 0.
	start      int
	kind       Kind
	count      int
	baseOffset int64
	lastOffset int64
	baseTimeMs int64
	maxTimeMs  int64
}

// Reset empties the buffer and keeps its memory.
func (b *Builder) Reset() { b.buf, b.count = b.buf[:0], 0 }

// Grow makes room for n more bytes.
func (b *Builder) Grow(n int) { b.buf = slices.Grow(b.buf, n) }

// Add appends a record. Offsets must rise from one record to the next until
// Flush. It starts a new frame when the kind changes or the frame is full.
func (b *Builder) Add(kind Kind, r *Record) {
	if b.count > 0 && (kind != b.kind || len(b.buf)-b.start >= targetBytes) {
		b.Flush()
	}
	if b.count == 0 {
		b.start, b.kind = len(b.buf), kind
		b.baseOffset, b.baseTimeMs, b.maxTimeMs = r.Offset, r.TimeMs, r.TimeMs
		b.buf = append(b.buf, make([]byte, HeaderBytes)...)
	}
	b.buf = appendRecord(b.buf, r, r.Offset-b.baseOffset, r.TimeMs-b.baseTimeMs)
	b.count++
	b.lastOffset, b.maxTimeMs = r.Offset, max(b.maxTimeMs, r.TimeMs)
}

// Flush closes the open frame and returns every frame built since Reset. Each
// still needs Frame.Place. The bytes are valid until the next Add or Reset.
func (b *Builder) Flush() []byte { return b.flush(0) }

func (b *Builder) flush(attributes uint16) []byte {
	if b.count == 0 {
		return b.buf
	}
	body := b.start + HeaderBytes
	if b.kind.Codec != None {
		if packed := b.kind.Codec.compress(b.buf[body:]); len(packed) < len(b.buf)-body {
			b.buf = append(b.buf[:body], packed...)
			attributes |= uint16(b.kind.Codec)
		}
	}

	f := Frame(b.buf[b.start:])
	producerID, producerEpoch, baseSequence := int64(-1), int16(-1), int32(-1)
	if b.kind.Txn != 0 {
		attributes |= attributeTransactional
		producerID, producerEpoch = b.kind.Txn, 0
	}
	var flags uint32
	if b.kind.Indexed {
		flags |= flagIndexed
	}
	if b.kind.JSON {
		flags |= flagJSON
	}
	be.PutUint32(f[atFlags:], flags)
	be.PutUint64(f[atBaseOffset:], uint64(b.baseOffset))
	be.PutUint32(f[atLength:], uint32(len(f)-atLeaderEpoch))
	f[atMagic] = magic
	be.PutUint16(f[atAttributes:], attributes)
	be.PutUint32(f[atLastOffsetDelta:], uint32(b.lastOffset-b.baseOffset))
	be.PutUint64(f[atBaseTime:], uint64(b.baseTimeMs))
	be.PutUint64(f[atMaxTime:], uint64(b.maxTimeMs))
	be.PutUint64(f[atProducerID:], uint64(producerID))
	be.PutUint16(f[atProducerEpoch:], uint16(producerEpoch))
	be.PutUint32(f[atBaseSequence:], uint32(baseSequence))
	be.PutUint32(f[atCount:], uint32(b.count))
	be.PutUint32(f[atBatchCRC:], f.batchCRC())
	b.count = 0
	return b.buf
}
