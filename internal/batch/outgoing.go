package batch

import "slices"

// Outgoing builds one batch for a Kafka broker, as a transactional producer
// sends it. The zero value is ready.
type Outgoing struct{ builder Builder }

// Producer is what a broker needs to tell a batch from its repeats and to fence it.
type Producer struct {
	ID       int64
	Epoch    int16
	Sequence int32
}

// Grow makes room for n more bytes of records.
func (o *Outgoing) Grow(n int) { o.builder.buf = slices.Grow(o.builder.buf, HeaderBytes+n) }

// Add appends a record at the next offset, whatever its own.
func (o *Outgoing) Add(r *Record) {
	b := &o.builder
	if b.count == 0 {
		b.baseTimeMs, b.maxTimeMs = r.TimeMs, r.TimeMs
		b.buf = append(b.buf, make([]byte, HeaderBytes)...)
	}
	b.lastOffset, b.maxTimeMs = int64(b.count), max(b.maxTimeMs, r.TimeMs)
	b.buf = appendRecord(b.buf, r, b.lastOffset, r.TimeMs-b.baseTimeMs)
	b.count++
}

// Size is a little more than the batch's length so far, before compression.
func (o *Outgoing) Size() int { return len(o.builder.buf) }

// Finish returns the batch, which must have a record. It may be called once.
func (o *Outgoing) Finish(codec Codec, p Producer) []byte {
	o.builder.kind.Codec = codec
	f := Frame(o.builder.flush(attributeTransactional))
	be.PutUint64(f[atProducerID:], uint64(p.ID))
	be.PutUint16(f[atProducerEpoch:], uint16(p.Epoch))
	be.PutUint32(f[atBaseSequence:], uint32(p.Sequence))
	be.PutUint32(f[atBatchCRC:], f.batchCRC())
	return f.KafkaBatch()
}
