package local

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch"
)

// A journal entry is a run of operations, each a kind, a 32-bit length and a
// body. The numbers are part of the disk format.
type opKind uint8

const (
	opAppend      opKind = 1 // partition, frames
	opSetOffset   opKind = 2 // partition, offset, group
	opSetState    opKind = 3 // key length, key, value
	opDeleteState opKind = 4 // key
	opPutTopic    opKind = 5 // storedTopic as JSON
	opDeleteTopic opKind = 6 // topic id
	opTrim        opKind = 7 // partition, new start
	opPutTxn      opKind = 8 // storedTxn as JSON

	opSequence    opKind = 9  // partition, sequenced
	opPutProducer opKind = 10 // storedProducer as JSON
	opEnlist      opKind = 11 // enlistment as JSON
)

const (
	opHeaderBytes  = 5
	partitionBytes = len(broker.TopicID{}) + 4
)

var be = binary.BigEndian

// ops is encoded operations.
type ops []byte

func (o ops) begin(kind opKind, bodyBytes int) ops {
	return be.AppendUint32(append(o, byte(kind)), uint32(bodyBytes))
}

// beginAt begins an operation on a partition, with restBytes still to append.
func (o ops) beginAt(kind opKind, p broker.Partition, restBytes int) ops {
	return be.AppendUint32(append(o.begin(kind, partitionBytes+restBytes), p.Topic[:]...), uint32(p.Index))
}

func (o ops) setOffset(offset broker.GroupOffset) ops {
	o = o.beginAt(opSetOffset, offset.Partition, 8+len(offset.Group))
	return append(be.AppendUint64(o, uint64(offset.Offset)), offset.Group...)
}

func (o ops) setState(s broker.State) ops {
	if s.Value == nil {
		return append(o.begin(opDeleteState, len(s.Key)), s.Key...)
	}
	o = be.AppendUint32(o.begin(opSetState, 4+len(s.Key)+len(s.Value)), uint32(len(s.Key)))
	return append(append(o, s.Key...), s.Value...)
}

func (o ops) deleteTopic(id broker.TopicID) ops {
	return append(o.begin(opDeleteTopic, len(id)), id[:]...)
}

func (o ops) trim(p broker.Partition, start int64) ops {
	return be.AppendUint64(o.beginAt(opTrim, p, 8), uint64(start))
}

func (o ops) putTopic(t broker.Topic) ops      { return appendJSON(o, opPutTopic, storeTopic(t)) }
func (o ops) putTxn(t broker.Transaction) ops  { return appendJSON(o, opPutTxn, storedTxn(t)) }
func (o ops) putProducer(p storedProducer) ops { return appendJSON(o, opPutProducer, p) }
func (o ops) enlist(n enlistment) ops          { return appendJSON(o, opEnlist, n) }

func appendJSON[T storedTopic | storedTxn | storedProducer | enlistment](o ops, kind opKind, stored T) ops {
	body, _ := json.Marshal(stored) // plain fields cannot fail
	return append(o.begin(kind, len(body)), body...)
}

// each calls apply for every operation. The journal's checksum vouches for the
// bodies, so only the framing is checked.
func (o ops) each(apply func(opKind, []byte) error) error {
	for len(o) > 0 {
		if len(o) < opHeaderBytes || len(o)-opHeaderBytes < int(be.Uint32(o[1:])) {
			return errors.New("an operation runs past the end of its entry")
		}
		end := opHeaderBytes + int(be.Uint32(o[1:]))
		if err := apply(opKind(o[0]), o[opHeaderBytes:end]); err != nil {
			return fmt.Errorf("operation of kind %d: %w", o[0], err)
		}
		o = o[end:]
	}
	return nil
}

// plausible checks a journal entry's payload without the journal's checksum.
func plausible(payload []byte) bool {
	return ops(payload).each(func(kind opKind, body []byte) error {
		if !wellFormed(kind, body) {
			return errors.New("malformed")
		}
		return nil
	}) == nil
}

func wellFormed(kind opKind, body []byte) bool {
	switch kind {
	case opAppend:
		return len(body) > partitionBytes && batch.AreIntact(body[partitionBytes:])
	case opSetOffset:
		return len(body) >= partitionBytes+8
	case opSetState:
		return len(body) >= 4 && int64(be.Uint32(body)) <= int64(len(body)-4)
	case opDeleteState:
		return true
	case opSequence:
		return len(body) == partitionBytes+sequencedBytes
	case opPutTopic, opPutTxn, opPutProducer, opEnlist:
		return json.Valid(body)
	case opDeleteTopic:
		return len(body) == len(broker.TopicID{})
	case opTrim:
		return len(body) == partitionBytes+8
	}
	return false
}

func cutPartition(body []byte) (broker.Partition, []byte) {
	p := broker.Partition{Topic: broker.TopicID(body), Index: int32(be.Uint32(body[partitionBytes-4:]))}
	return p, body[partitionBytes:]
}

// storedTopic is a topic as the journal and the checkpoint hold it.
type storedTopic struct {
	ID             broker.TopicID     `json:"id"`
	Name           string             `json:"name"`
	Partitions     int32              `json:"partitions"`
	Retention      time.Duration      `json:"retention_ns"`
	RetentionBytes int64              `json:"retention_bytes"`
	Compact        bool               `json:"compact"`
	DedupWindow    time.Duration      `json:"dedup_window_ns"`
	SegmentBytes   int64              `json:"segment_bytes"`
	MaxEventBytes  int                `json:"max_event_bytes"`
	Compression    broker.Compression `json:"compression"`
}

func storeTopic(t broker.Topic) storedTopic {
	c := t.Config
	return storedTopic{
		ID: t.ID, Name: t.Name, Partitions: c.Partitions, Retention: c.Retention, RetentionBytes: c.RetentionBytes,
		Compact: c.Compact, DedupWindow: c.DedupWindow, SegmentBytes: c.SegmentBytes,
		MaxEventBytes: c.MaxEventBytes, Compression: c.Compression,
	}
}

func (s storedTopic) topic() broker.Topic {
	return broker.Topic{ID: s.ID, Name: s.Name, Config: broker.TopicConfig{
		Partitions: s.Partitions, Retention: s.Retention, RetentionBytes: s.RetentionBytes,
		Compact: s.Compact, DedupWindow: s.DedupWindow, SegmentBytes: s.SegmentBytes,
		MaxEventBytes: s.MaxEventBytes, Compression: s.Compression,
		ReplicationFactor: 1, MinInsyncReplicas: 1,
	}}
}
