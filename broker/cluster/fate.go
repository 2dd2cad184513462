package cluster

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/eventweir/weir/broker"
)

// txnOfProducer stands for a Kafka transaction that is not a long one: another
// client's, or a commit under way. Its fate is read from the log.
func txnOfProducer(id int64) broker.TxnID { return broker.TxnID(id | 1<<62) }

// Fate implements broker.Transactor.
func (e *Engine) Fate(ctx context.Context, id broker.TxnID, p broker.Partition, offset int64) (broker.TxnState, error) {
	if _, err := e.topicOf(ctx, p); err != nil {
		return "", err
	}
	if ended, ok := stored[storedTxn](&e.state, endedKey(id)); ok && ended.State == broker.TxnCommitted {
		return broker.TxnCommitted, nil
	} else if ok {
		return broker.TxnAborted, nil
	}
	if t := e.txns.get(id); t != nil && t.surelyOpen() {
		return broker.TxnOpen, nil
	}
	if state, ok := e.fates.get(id, p, offset); ok {
		return state, nil
	}
	bounded, cancel := e.readContext()
	defer cancel()
	var f fate
	err := retry(bounded, func() (err error) {
		f, err = e.readFate(bounded, p, offset)
		return err
	})
	if err != nil {
		return "", unavailable(ctx, "read a transaction's outcome", err)
	}
	if f.state != broker.TxnOpen {
		e.fates.put(id, p, f)
	}
	return f.state, nil
}

// fate is the outcome for a transaction's records within some offsets.
type fate struct {
	broker.Range
	state broker.TxnState
}

const scanBytes = 1 << 20

func (e *Engine) readFate(ctx context.Context, p broker.Partition, offset int64) (fate, error) {
	q := pageQuery{partition: p, offset: offset, maxBytes: 1, isolation: broker.ReadCommitted}
	read, err := e.readPage(ctx, e.reader(p), q)
	if err == nil && offset >= read.bounds.Stable {
		q.isolation = broker.ReadUncommitted
		read, err = e.readPage(ctx, e.reader(p), q)
	}
	if err != nil {
		return fate{}, err
	}
	if offset >= read.bounds.End && !read.beyondEnd { // a new leader has yet to learn how much is replicated
		return fate{}, kerr.OffsetNotAvailable
	}
	if len(read.records) == 0 || read.records[0].Offset != offset {
		return fate{state: broker.TxnAborted}, nil
	}
	r := read.records[0]
	if q.isolation == broker.ReadUncommitted && r.Attrs.IsTransactional() {
		return e.findMarker(ctx, p, offset, r.ProducerID)
	}
	f := fate{Range: broker.Range{From: offset, To: offset}, state: broker.TxnCommitted}
	if read.abortTracker().isAborted(r) {
		f.state = broker.TxnAborted
	}
	for _, next := range read.records {
		if next.ProducerID != r.ProducerID || next.Attrs.IsControl() {
			break
		}
		f.To = next.Offset + 1
	}
	return f, nil
}

// findMarker reads on from one of a producer's records to the end of its transaction.
func (e *Engine) findMarker(ctx context.Context, p broker.Partition, offset, producerID int64) (fate, error) {
	for next := offset; ; {
		read, err := e.readPage(ctx, e.reader(p), pageQuery{partition: p, offset: next, maxBytes: scanBytes, isolation: broker.ReadUncommitted})
		if err != nil {
			return fate{}, err
		}
		if read.bounds.Start > next {
			return fate{}, broker.Errorf(broker.CodeUnavailable, "the transaction's records were removed while its outcome was being read")
		}
		for _, r := range read.records {
			if r.ProducerID == producerID && r.Attrs.IsControl() {
				f := fate{Range: broker.Range{From: offset, To: r.Offset}, state: broker.TxnAborted}
				if commits(r) {
					f.state = broker.TxnCommitted
				}
				return f, nil
			}
		}
		if read.next == next || read.next >= read.bounds.End {
			return fate{state: broker.TxnOpen}, nil
		}
		next = read.next
	}
}

// fateCache spares a reader that asks about each record in turn a fetch for each.
type fateCache struct {
	mu   sync.Mutex
	last map[fateKey]fate
}

type fateKey struct {
	txn       broker.TxnID
	partition broker.Partition
}

func (c *fateCache) get(id broker.TxnID, p broker.Partition, offset int64) (broker.TxnState, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.last[fateKey{id, p}]
	return f.state, f.From <= offset && offset < f.To
}

func (c *fateCache) put(id broker.TxnID, p broker.Partition, f fate) {
	const maxEntries = 10_000
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last == nil || len(c.last) >= maxEntries {
		c.last = map[fateKey]fate{}
	}
	c.last[fateKey{id, p}] = f
}
