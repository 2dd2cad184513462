// Package batchtest builds the batches that Kafka's producers send, sound or not,
// with an encoder that is not Weir's.
package batchtest

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Transactional is the attribute of a batch in a transaction.
const Transactional = 1 << 4

// Of returns a batch of no producer, with a record for each value, which is also its key.
func Of(values ...string) *kmsg.RecordBatch {
	records := make([]kmsg.Record, len(values))
	for i, value := range values {
		records[i] = kmsg.Record{OffsetDelta: int32(i), Key: []byte(value), Value: []byte(value)}
	}
	return OfRecords(records...)
}

// OfRecords returns a batch of no producer. It fills in the records' lengths.
func OfRecords(records ...kmsg.Record) *kmsg.RecordBatch {
	b := &kmsg.RecordBatch{
		Magic: 2, PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1), FirstTimestamp: 1, MaxTimestamp: 1,
	}
	for _, r := range records {
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	return b
}

// From returns a batch of an idempotent producer, encoded.
func From(id int64, epoch int16, sequence int32, attributes int16, values ...string) []byte {
	b := Of(values...)
	b.ProducerID, b.ProducerEpoch, b.FirstSequence, b.Attributes = id, epoch, sequence, attributes
	return Encode(b)
}

// Encode gives a batch its length and checksum.
func Encode(b *kmsg.RecordBatch) []byte {
	const lengthAt, crcAt = 8, 17
	encoded := b.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded)-lengthAt-4))
	binary.BigEndian.PutUint32(encoded[crcAt:], crc32.Checksum(encoded[crcAt+4:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}
