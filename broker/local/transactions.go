package local

import (
	"cmp"
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/batch"
	"github.com/eventweir/weir/internal/watch"
	"github.com/eventweir/weir/log"
)

// rememberedTxns is how many ended transactions can still be asked about, and
// so have their commit repeated.
const rememberedTxns = 10_000

// txn is a transaction. Its records go straight to the log, so all it keeps is
// the partitions that will need a marker.
type txn struct {
	broker.Transaction
	// expires is Deadline by the monotonic clock. Readers wait for an open
	// transaction, so setting the wall clock back must not prolong it.
	expires time.Time

	// The committer's.
	partitions map[broker.Partition]struct{}
	ending     bool // in the round under way
}

// txnTable is part of the catalog.
type txnTable struct {
	byID       map[broker.TxnID]*txn
	open       map[broker.TxnID]*txn
	byProducer map[string]*txn // open ones
	ended      []*txn          // oldest first
}

func (t *txnTable) init() {
	t.byID, t.open, t.byProducer = map[broker.TxnID]*txn{}, map[broker.TxnID]*txn{}, map[string]*txn{}
}

// storedTxn is a transaction as the journal and the checkpoint hold it.
type storedTxn struct {
	ID       broker.TxnID    `json:"id"`
	Producer string          `json:"producer,omitempty"`
	Group    string          `json:"group,omitempty"`
	Began    time.Time       `json:"began"`
	Deadline time.Time       `json:"deadline"`
	State    broker.TxnState `json:"state"`
}

// putTxn records that a transaction has begun or ended.
func (e *Engine) putTxn(stored storedTxn) {
	e.catalog.mu.Lock()
	defer e.catalog.mu.Unlock()
	table, t := &e.catalog.txns, &txn{Transaction: broker.Transaction(stored)}
	if table.byID[t.ID] = t; t.State == broker.TxnOpen {
		t.expires = time.Now().Add(t.Deadline.Sub(t.Began))
		t.partitions, table.open[t.ID] = map[broker.Partition]struct{}{}, t
		if t.Producer != "" {
			table.byProducer[t.Producer] = t
		}
		return
	}
	delete(table.open, t.ID)
	if current := table.byProducer[t.Producer]; current != nil && current.ID == t.ID {
		delete(table.byProducer, t.Producer)
	}
	if table.ended = append(table.ended, t); len(table.ended) > rememberedTxns {
		delete(table.byID, table.ended[0].ID)
		table.ended = table.ended[1:]
	}
}

// Begin implements broker.Transactor.
func (e *Engine) Begin(_ context.Context, spec broker.TxnSpec) (broker.Transaction, error) {
	if err := spec.Validate(); err != nil {
		return broker.Transaction{}, err
	}
	t := e.newTxn(spec)
	err := e.run(func() error {
		r := &request{ops: ops(nil).putTxn(t)}
		if zombie := e.catalog.txns.byProducer[spec.Producer]; zombie != nil {
			r.txn, r.end = zombie.ID, broker.TxnFenced
		} else if n := len(e.catalog.txns.open); n >= e.opts.MaxTransactions {
			return errTooManyTxns(n)
		}
		return e.write(r)
	})
	if err != nil {
		return broker.Transaction{}, err
	}
	watch.Notify(e.txnBegan)
	return t, nil
}

func (e *Engine) newTxn(spec broker.TxnSpec) broker.Transaction {
	now := e.opts.Clock.Now().UTC().Truncate(time.Millisecond)
	return broker.Transaction{
		ID: broker.TxnID(1 + rand.Int64N(math.MaxInt64-1)), Producer: spec.Producer, Group: spec.Group,
		Began: now, Deadline: now.Add(cmp.Or(spec.Timeout, broker.DefaultTxnTimeout)), State: broker.TxnOpen,
	}
}

func errTooManyTxns(open int) error {
	return broker.Busyf("%d transactions are open, the limit (--max-transactions); retry when one has ended", open)
}

// Abort implements broker.Transactor.
func (e *Engine) Abort(_ context.Context, id broker.TxnID) error {
	return e.abort(id, broker.TxnAborted)
}

func (e *Engine) abort(id broker.TxnID, why broker.TxnState) error {
	r := e.newRequest()
	defer r.release()
	r.txn, r.end = id, why
	if err := e.queue.push(r, 0); err != nil {
		return err
	}
	err := <-r.done
	if code := broker.CodeOf(err); code == broker.CodeTransactionAborted || code == broker.CodeFenced {
		return nil
	}
	return err
}

// Transaction implements broker.Transactor.
func (e *Engine) Transaction(_ context.Context, id broker.TxnID) (broker.Transaction, error) {
	e.catalog.mu.RLock()
	defer e.catalog.mu.RUnlock()
	if t := e.catalog.txns.byID[id]; t != nil {
		return t.Transaction, nil
	}
	return broker.Transaction{}, errUnknownTxn(id)
}

func errUnknownTxn(id broker.TxnID) error {
	return broker.Errorf(broker.CodeTransactionNotFound, "transaction %s is not open, nor among the last %d that ended", id, rememberedTxns)
}

// Transactions implements broker.Transactor.
func (e *Engine) Transactions(context.Context) ([]broker.Transaction, error) {
	return e.catalog.openTxns(), nil
}

func (c *catalog) openTxns() []broker.Transaction {
	c.mu.RLock()
	defer c.mu.RUnlock()
	open := make([]broker.Transaction, 0, len(c.txns.open))
	for _, t := range c.txns.open {
		open = append(open, t.Transaction)
	}
	slices.SortFunc(open, func(a, b broker.Transaction) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.ID, b.ID)) })
	return open
}

var fates = map[log.Fate]broker.TxnState{log.Open: broker.TxnOpen, log.Committed: broker.TxnCommitted, log.Aborted: broker.TxnAborted}

// Fate implements broker.Transactor.
func (e *Engine) Fate(ctx context.Context, id broker.TxnID, p broker.Partition, offset int64) (broker.TxnState, error) {
	_, partition, err := e.catalog.partition(p)
	if err != nil {
		return "", err
	}
	if fate, known, err := partition.Fate(int64(id), offset); err != nil {
		return "", e.readError(err)
	} else if known {
		return fates[fate], nil
	}
	if t, err := e.Transaction(ctx, id); err == nil && t.State == broker.TxnCommitted {
		return broker.TxnCommitted, nil
	}
	return broker.TxnAborted, nil
}

// checkTxn returns the open transaction of a request, or why it has none. A
// transaction past its deadline can only be aborted.
func (e *Engine) checkTxn(r *request, now time.Time) (*txn, error) {
	t := e.catalog.txns.byID[r.txn]
	if t == nil {
		return nil, errUnknownTxn(r.txn)
	}
	effective := t.Transaction
	switch aborts := r.end != "" && r.end != broker.TxnCommitted; {
	case t.State != broker.TxnOpen || aborts:
	case now.After(t.expires):
		effective.State = broker.TxnTimedOut
	case r.raw == nil && e.catalog.producerOf(t) != nil:
		return nil, broker.Errorf(broker.CodeInvalidRequest, "transaction %s belongs to a Kafka producer; over HTTP it can only be aborted", t.ID)
	}
	return t, effective.Err()
}

// placeInTxn notes where a request's records went and, if it ends the
// transaction, adds a marker to each of its partitions. They share one journal
// entry with the request's offsets and state, so all take effect or none.
func (e *Engine) placeInTxn(r *request, t *txn, now time.Time) {
	for _, chunk := range r.chunks {
		t.partitions[chunk.partition] = struct{}{}
	}
	if r.end == "" {
		return
	}
	for p := range t.partitions {
		if e.catalog.byID[p.Topic] != nil {
			e.targetFor(p).add(batch.Marker(int64(t.ID), r.end == broker.TxnCommitted, now.UnixMilli()), now)
		}
	}
	ended := t.Transaction
	ended.State, t.ending = r.end, true
	e.committer.ending = append(e.committer.ending, t)
	e.committer.ops = e.committer.ops.putTxn(ended)
}

// abortInterrupted ends the transactions that were open when the engine last
// stopped. Their producers cannot know which of their requests were stored.
// Kafka's can, so theirs go on, unless a restore or a repair may have cost them a part.
func (e *Engine) abortInterrupted() error {
	for _, topic := range e.catalog.byID {
		for i, partition := range topic.partitions {
			for _, span := range partition.Snapshot().State.Open {
				if t := e.catalog.txns.open[broker.TxnID(span.Txn)]; t != nil {
					t.partitions[broker.Partition{Topic: topic.ID, Index: int32(i)}] = struct{}{}
				}
			}
		}
	}
	var round []*request
	for id, t := range e.catalog.txns.open {
		if p := e.catalog.producerOf(t); p != nil && p.Store == e.epoch {
			t.expires = time.Now().Add(min(t.Deadline.Sub(e.opts.Clock.Now()), t.Deadline.Sub(t.Began)))
		} else {
			round = append(round, &request{txn: id, end: broker.TxnInterrupted})
		}
	}
	return e.write(round...)
}

// expireTransactions aborts each transaction at its deadline, until the engine closes.
func (e *Engine) expireTransactions() {
	const retryAfter = time.Second
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-e.closing.Done():
			return
		case <-e.txnBegan:
		case <-timer.C:
		}
		next := broker.MaxTxnTimeout
		e.catalog.mu.RLock()
		open := slices.Collect(maps.Values(e.catalog.txns.open))
		e.catalog.mu.RUnlock()
		for _, t := range open {
			if left := time.Until(t.expires); left > 0 {
				next = min(next, left)
			} else if err := e.abort(t.ID, broker.TxnTimedOut); err != nil {
				next = min(next, retryAfter)
			} else {
				e.opts.Logger.Warn("aborted a transaction at its timeout", "transaction", t.ID.String(), "producer", t.Producer)
			}
		}
		timer.Reset(next)
	}
}
