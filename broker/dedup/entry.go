package dedup

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
)

// key stands for an event's identity within its topic. It is a cryptographic
// hash, so that a producer cannot craft an id that swallows another's event.
type key [16]byte

func keyOf(topic broker.TopicID, e *broker.Event) key {
	var buf [128]byte
	sum := sha256.Sum256(e.AppendIdentity(append(buf[:0], topic[:]...)))
	return key(sum[:])
}

// fingerprintOf tells a retry from another event that has the same id.
func fingerprintOf(e *broker.Event) uint64 {
	var buf [16]byte
	if e.Key != nil {
		binary.LittleEndian.PutUint64(buf[:8], xxh3.Hash(e.Key))
	}
	if e.Value != nil {
		binary.LittleEndian.PutUint64(buf[8:], xxh3.Hash(e.Value))
	}
	return xxh3.Hash(buf[:])
}

// entry describes a durable record. It holds only what can be read back from
// the log, and no pointers, so that the collector does not scan tables of them.
type entry struct {
	// arrivalMillis is when the record arrived, or a moment later.
	arrivalMillis int64
	offset        int64
	fingerprint   uint64
	// txn wrote the record, and may since have committed or aborted; 0 is none.
	txn       broker.TxnID
	partition int32
}

// item is an entry under its key.
type item struct {
	key key
	entry
}

func itemOf(p broker.Partition, r *broker.Record) item {
	return item{keyOf(p.Topic, &r.Event), entry{
		arrivalMillis: r.Received.UnixMilli(),
		offset:        r.Offset,
		fingerprint:   fingerprintOf(&r.Event),
		txn:           r.Txn,
		partition:     p.Index,
	}}
}

// cutoffMillis is the arrival at or before which an entry is outside the window.
func cutoffMillis(c clock.Clock, window time.Duration) int64 { return c.Now().Add(-window).UnixMilli() }

// pendingLife is how long a cache keeps the entry of a transaction, which holds
// its id for as long as it is open, however short the window.
func pendingLife(window time.Duration) time.Duration { return max(window, broker.MaxTxnTimeout) }

// lifeMillis is long enough for each of the items. One that outlives its window
// does no harm, since a lookup goes by its arrival.
func lifeMillis(c clock.Clock, window time.Duration, items []item) int64 {
	life, cutoff, pendingCutoff := int64(1), cutoffMillis(c, window), cutoffMillis(c, pendingLife(window))
	for i := range items {
		if it := &items[i]; it.txn == 0 {
			life = max(life, it.arrivalMillis-cutoff)
		} else {
			life = max(life, it.arrivalMillis-pendingCutoff)
		}
	}
	return life
}
