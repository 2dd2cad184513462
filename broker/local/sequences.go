package local

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/eventweir/weir/broker"
)

// rememberedBatches is as many as a Kafka producer may have unanswered for a partition.
const rememberedBatches = 5

// sequenced is a stored batch of an idempotent producer.
type sequenced struct {
	producer int64
	epoch    int16
	txn      broker.TxnID
	atMs     int64
	recordRun
}

// recordRun is count records, from a sequence number and an offset on.
type recordRun struct {
	first, count int32
	offset       int64
}

// next is the sequence number after the records. They wrap around to 0.
func (n recordRun) next() int32 { return (n.first + n.count) & math.MaxInt32 }

const (
	recordRunBytes = 16
	sequencedBytes = 26 + recordRunBytes
)

func (n recordRun) appendTo(dst []byte) []byte {
	return be.AppendUint64(be.AppendUint32(be.AppendUint32(dst, uint32(n.first)), uint32(n.count)), uint64(n.offset))
}

func parseRecordRun(b []byte) recordRun {
	return recordRun{first: int32(be.Uint32(b)), count: int32(be.Uint32(b[4:])), offset: int64(be.Uint64(b[8:]))}
}

func (o ops) sequence(p broker.Partition, s sequenced) ops {
	return s.appendTo(o.beginAt(opSequence, p, sequencedBytes))
}

func (s sequenced) appendTo(dst []byte) []byte {
	dst = be.AppendUint16(be.AppendUint64(dst, uint64(s.producer)), uint16(s.epoch))
	dst = be.AppendUint64(be.AppendUint64(dst, uint64(s.txn)), uint64(s.atMs))
	return s.recordRun.appendTo(dst)
}

func parseSequenced(b []byte) sequenced {
	return sequenced{
		producer: int64(be.Uint64(b)), epoch: int16(be.Uint16(b[8:])), txn: broker.TxnID(be.Uint64(b[10:])), atMs: int64(be.Uint64(b[18:])),
		recordRun: parseRecordRun(b[26:]),
	}
}

type sequenceKey struct {
	producer  int64
	partition broker.Partition
}

// sequence is the last batches that one producer has stored in one partition,
// all of one epoch and one transaction.
type sequence struct {
	sequenceKey
	txn     broker.TxnID
	atMs    int64
	epoch   int16
	n       int8
	batches [rememberedBatches]recordRun // the first n, latest first
}

func (s *sequence) add(b sequenced) {
	if b.epoch != s.epoch || b.txn != s.txn {
		s.n = 0
	}
	copy(s.batches[1:], s.batches[:])
	s.batches[0], s.n = b.recordRun, min(s.n+1, rememberedBatches)
	s.epoch, s.txn, s.atMs = b.epoch, b.txn, b.atMs
}

// admit returns the offset of a batch that is already stored, and -1 for one
// that comes next. A batch of an earlier transaction is no duplicate: if that
// was aborted, answering with its offset would let this one commit with a hole.
func (s *sequence) admit(b sequenced, maybeForgotten bool) (int64, error) {
	var want int32
	switch {
	case s.n == 0 && maybeForgotten:
		return -1, nil
	case s.n > 0 && b.epoch < s.epoch:
		return 0, broker.Errorf(broker.CodeStaleEpoch, "producer %d sent epoch %d, but has since written with epoch %d", b.producer, b.epoch, s.epoch)
	case s.n > 0 && b.epoch == s.epoch:
		for _, stored := range s.batches[:s.n] {
			if stored.first == b.first && stored.count == b.count && s.txn == b.txn {
				return stored.offset, nil
			}
		}
		want = s.batches[0].next()
	}
	if b.first != want {
		return 0, broker.Errorf(broker.CodeOutOfSequence, "producer %d sent sequence number %d where %d comes next", b.producer, b.first, want)
	}
	return -1, nil
}

// sequenceTable is part of the catalog.
type sequenceTable struct {
	tree *btree.BTreeG[*sequence] // whose items are never changed, so that a copy can share them
	// forgotten is the highest producer id of which anything was dropped. Ids rise
	// with time, so a later producer that is not here has stored nothing, and must
	// begin at 0: or its second batch could overtake a first that was refused.
	forgotten int64
}

func (t *sequenceTable) init() {
	t.tree = btree.NewBTreeGOptions(func(a, b *sequence) bool {
		if a.producer != b.producer {
			return a.producer < b.producer
		}
		return cmp.Or(cmp.Compare(a.partition.Index, b.partition.Index), bytes.Compare(a.partition.Topic[:], b.partition.Topic[:])) < 0
	}, btree.Options{NoLocks: true})
}

func (t *sequenceTable) copy() sequenceTable { return sequenceTable{t.tree.Copy(), t.forgotten} }

// get returns a copy, which is empty for a key that is not there.
func (t *sequenceTable) get(key sequenceKey) (_ *sequence, found bool) {
	s := &sequence{sequenceKey: key}
	stored, found := t.tree.Get(s)
	if found {
		*s = *stored
	}
	return s, found
}

func (t *sequenceTable) forget(s *sequence) {
	t.tree.Delete(s)
	t.forgotten = max(t.forgotten, s.producer)
}

// forgetTopic lets producers carry on in a new topic of the same name.
func (t *sequenceTable) forgetTopic(id broker.TopicID) {
	for _, s := range t.tree.Items() {
		if s.partition.Topic == id {
			t.forget(s)
		}
	}
}

func (c *catalog) noteSequence(p broker.Partition, b sequenced) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, _ := c.sequences.get(sequenceKey{b.producer, p})
	s.add(b)
	c.sequences.tree.Set(s)
}

// savedSequences is a sequenceTable as the checkpoint holds it.
type savedSequences struct {
	// Batches has, for each sequence, its number of batches, the body of an
	// opSequence for the oldest, and a recordRun for each of the rest.
	Batches   []byte `json:"batches,omitempty"`
	Forgotten int64  `json:"forgotten,omitempty"`
}

func (t *sequenceTable) save() savedSequences {
	var data []byte
	t.tree.Scan(func(s *sequence) bool {
		data = be.AppendUint32(append(append(data, byte(s.n)), s.partition.Topic[:]...), uint32(s.partition.Index))
		data = sequenced{s.producer, s.epoch, s.txn, s.atMs, s.batches[s.n-1]}.appendTo(data)
		for _, run := range slices.Backward(s.batches[:s.n-1]) {
			data = run.appendTo(data)
		}
		return true
	})
	return savedSequences{data, t.forgotten}
}

// each passes on the batches in the order in which they were stored.
func (s savedSequences) each(yield func(broker.Partition, sequenced)) error {
	for data := s.Batches; len(data) > 0; {
		n := int(data[0])
		size := 1 + partitionBytes + sequencedBytes + (n-1)*recordRunBytes
		if n == 0 || size > len(data) {
			return errors.New("the producers' sequences are malformed")
		}
		p, rest := cutPartition(data[1:size])
		b := parseSequenced(rest)
		for run := range slices.Chunk(rest[sequencedBytes-recordRunBytes:], recordRunBytes) {
			b.recordRun = parseRecordRun(run)
			yield(p, b)
		}
		data = data[size:]
	}
	return nil
}

func (s savedSequences) check() error { return s.each(func(broker.Partition, sequenced) {}) }

func (c *catalog) loadSequences(saved savedSequences) {
	c.sequences.forgotten = saved.Forgotten
	_ = saved.each(c.noteSequence) // it has been checked
}
