package local

import (
	"context"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

const maxGroupsInTxn = 16

// kafkaProducers is what deciding for Kafka's producers needs, off the committer.
type kafkaProducers struct {
	// A name's lock is held from reading its producer until the change to that is
	// stored, so the committer need only check that the transaction is still open.
	locks   [1024]sync.Mutex
	lastID  atomic.Int64
	crowded chan struct{} // asks for idle producers to be forgotten early
}

func (k *kafkaProducers) lock(name string) (unlock func()) {
	mu := &k.locks[crc32.ChecksumIEEE([]byte(name))%uint32(len(k.locks))]
	mu.Lock()
	return mu.Unlock
}

// newProducerID is the time, above 21 random bits. A stored counter would give
// its ids out again after a restore.
func (e *Engine) newProducerID() int64 {
	const randomBits = 21
	for {
		last := e.kafka.lastID.Load()
		id := max(last+1, e.opts.Clock.Now().UnixMilli()<<randomBits|rand.Int64N(1<<randomBits))
		if e.kafka.lastID.CompareAndSwap(last, id) {
			return id
		}
	}
}

// InitProducer implements broker.Raw.
func (e *Engine) InitProducer(_ context.Context, asked broker.Producer, timeout time.Duration) (broker.Producer, error) {
	if asked.Name == "" {
		return broker.Producer{ID: e.newProducerID()}, nil
	}
	if err := (broker.TxnSpec{Producer: asked.Name, Timeout: timeout}).Validate(); err != nil {
		return broker.Producer{}, err
	}
	defer e.kafka.lock(asked.Name)()
	next := storedProducer{Name: asked.Name, instance: instance{ID: e.newProducerID()}, Timeout: timeout, Store: e.epoch}
	had := instance{asked.ID, asked.Epoch}
	if had.ID >= 0 {
		next.Previous = &had
	}
	e.catalog.mu.RLock()
	last, producers := e.catalog.producers[asked.Name], len(e.catalog.producers)
	e.catalog.mu.RUnlock()
	switch {
	case last == nil && producers >= e.tuning.maxProducers:
		watch.Notify(e.kafka.crowded)
		return broker.Producer{}, broker.Busyf("%d transactional ids are in use, the limit; reuse them, or retry in %s", producers, minProducerIdle)
	case last == nil || last.Store != e.epoch: // later epochs than the last may have been given out, and lost
	case last.Previous != nil && *last.Previous == had:
		return broker.Producer{Name: last.Name, ID: last.ID, Epoch: last.Epoch}, nil
	case had.ID >= 0 && had != last.instance:
		return broker.Producer{}, errProducerFenced(asked)
	case last.Epoch < math.MaxInt16-1:
		next.instance = instance{last.ID, last.Epoch + 1}
	}
	if err := e.fence(asked.Name); err != nil {
		return broker.Producer{}, err
	}
	next.UsedMs = e.opts.Clock.Now().UnixMilli()
	err := e.submit(rawRequest{}, 0, "", ops(nil).putProducer(next))
	return broker.Producer{Name: next.Name, ID: next.ID, Epoch: next.Epoch}, err
}

// fence aborts the transaction that is open under a name, through either door.
func (e *Engine) fence(name string) error {
	e.catalog.mu.RLock()
	zombie := e.catalog.txns.byProducer[name]
	e.catalog.mu.RUnlock()
	if zombie == nil {
		return nil
	}
	if err := e.abort(zombie.ID, broker.TxnFenced); broker.CodeOf(err) != broker.CodeTransactionCommitted {
		return err
	}
	return nil
}

func errProducerFenced(p broker.Producer) error {
	return broker.Errorf(broker.CodeProducerFenced, "epoch %d of producer %q is not its latest; this instance of it should stop", p.Epoch, p.Name)
}

// current returns the producer, if the asker is its latest instance and may go
// on. The caller holds the catalog's mutex.
//
// A transaction that anything but its producer has ended, as a timeout does,
// uses up the epoch. Otherwise the producer's next request would begin another,
// and it would be told that the whole had committed.
func (e *Engine) current(asker broker.Producer) (*producer, error) {
	switch p := e.catalog.producers[asker.Name]; {
	case p != nil && p.Store != e.epoch:
		return nil, broker.Errorf(broker.CodeStaleEpoch, "the data was restored or repaired after producer %q got its epoch; it needs a new one", p.Name)
	case p == nil || p.ID != asker.ID:
		return nil, broker.Errorf(broker.CodeUnknownProducer, "transactional id %q does not have producer id %d", asker.Name, asker.ID)
	case p.Epoch != asker.Epoch:
		return nil, errProducerFenced(asker)
	case p.Txn != 0 && e.catalog.txns.open[p.Txn] == nil:
		return nil, broker.Errorf(broker.CodeStaleEpoch, "transaction %s timed out or was aborted; producer %q needs a new epoch", p.Txn, p.Name)
	default:
		return p, nil
	}
}

// hasLapsed reports whether something other than the asker has aborted its transaction.
func (e *Engine) hasLapsed(asker broker.Producer) bool {
	e.catalog.mu.RLock()
	defer e.catalog.mu.RUnlock()
	p := e.catalog.producers[asker.Name]
	return p != nil && p.instance == instance{asker.ID, asker.Epoch} && p.Txn != 0 && e.catalog.txns.open[p.Txn] == nil
}

// lockCurrent is current for a caller that holds no lock. Until unlock, nothing
// else changes the producer.
func (e *Engine) lockCurrent(asker broker.Producer) (p *producer, unlock func(), err error) {
	unlock = e.kafka.lock(asker.Name)
	e.catalog.mu.RLock()
	defer e.catalog.mu.RUnlock()
	p, err = e.current(asker)
	return p, unlock, err
}

// asProducerError translates what the committer says of a transaction that has ended.
func asProducerError(err error) error {
	switch broker.CodeOf(err) {
	case broker.CodeTransactionAborted, broker.CodeFenced, broker.CodeTransactionNotFound:
		return broker.Errorf(broker.CodeStaleEpoch, "%w", err)
	case broker.CodeTransactionCommitted:
		return broker.Errorf(broker.CodeInvalidTxnState, "%w", err)
	default:
		return err
	}
}

// txnFor returns the transaction in which a producer may write to a partition.
// So a batch that arrives after its transaction has ended opens no other.
func (e *Engine) txnFor(asker broker.Producer, partition broker.Partition) (broker.TxnID, error) {
	e.catalog.mu.RLock()
	defer e.catalog.mu.RUnlock()
	p, err := e.current(asker)
	if err != nil {
		return 0, err
	}
	if !p.partitions[partition] {
		return 0, broker.Errorf(broker.CodeInvalidTxnState, "producer %q has no open transaction to which partition %d was added", p.Name, partition.Index)
	}
	return p.Txn, nil
}

// submit stores operations in a round with whatever else is queued.
func (e *Engine) submit(raw rawRequest, txn broker.TxnID, end broker.TxnState, o ops) error {
	r := e.newRequest()
	defer r.release()
	r.raw, r.txn, r.end, r.ops = &raw, txn, end, append(r.ops, o...)
	if err := e.queue.push(r, 0); err != nil {
		return err
	}
	return asProducerError(<-r.done)
}

// AddPartitions implements broker.Raw.
func (e *Engine) AddPartitions(_ context.Context, asker broker.Producer, partitions []broker.Partition) error {
	p, unlock, err := e.lockCurrent(asker)
	defer unlock()
	if err != nil {
		return err
	}
	var n enlistment
	for _, partition := range partitions {
		if _, _, err := e.catalog.partition(partition); err != nil {
			return err
		}
		n.Partitions = append(n.Partitions, savedPartition(partition))
	}
	return e.enlist(p, n)
}

// AddGroup implements broker.Raw.
func (e *Engine) AddGroup(_ context.Context, asker broker.Producer, group string) error {
	p, unlock, err := e.lockCurrent(asker)
	defer unlock()
	switch {
	case err != nil || p.offsets[group] != nil:
		return err
	case len(p.offsets) >= maxGroupsInTxn:
		return broker.Errorf(broker.CodeInvalidRequest, "a transaction can commit the offsets of up to %d groups", maxGroupsInTxn)
	}
	return e.enlist(p, enlistment{Groups: []string{group}})
}

// StageOffsets implements broker.Raw.
func (e *Engine) StageOffsets(_ context.Context, asker broker.Producer, offsets []broker.GroupOffset, state []broker.State) error {
	p, unlock, err := e.lockCurrent(asker)
	defer unlock()
	if err != nil {
		return err
	}
	if p.Txn == 0 || slices.ContainsFunc(offsets, func(o broker.GroupOffset) bool { return p.offsets[o.Group] == nil }) {
		return broker.Errorf(broker.CodeInvalidTxnState, "producer %q has no open transaction to which the group was added", p.Name)
	}
	var n enlistment
	for _, o := range offsets {
		n.Offsets = append(n.Offsets, saveOffset(o))
	}
	for _, s := range state {
		n.State = append(n.State, savedState(s))
	}
	return e.enlist(p, n)
}

// enlist adds to the producer's transaction, and begins one if it has none.
func (e *Engine) enlist(p *producer, n enlistment) error {
	if n.Producer, n.Txn = p.Name, p.Txn; p.Txn != 0 {
		return e.submit(rawRequest{}, p.Txn, "", ops(nil).enlist(n))
	}
	if err := e.fence(p.Name); err != nil {
		return err
	}
	t, next := e.newTxn(broker.TxnSpec{Producer: p.Name, Timeout: p.Timeout}), p.storedProducer
	next.Txn, next.Outcome, next.UsedMs, n.Txn = t.ID, "", t.Began.UnixMilli(), t.ID
	defer watch.Notify(e.txnBegan)
	return e.submit(rawRequest{begins: p.Name}, 0, "", ops(nil).putTxn(t).putProducer(next).enlist(n))
}

// EndTxn implements broker.Raw.
func (e *Engine) EndTxn(_ context.Context, asker broker.Producer, commit bool) error {
	p, unlock, err := e.lockCurrent(asker)
	defer unlock()
	outcome := broker.TxnAborted
	if commit {
		outcome = broker.TxnCommitted
	}
	switch {
	case err != nil && !commit && e.hasLapsed(asker): // Java asks for a new epoch only once its abort succeeds
		return nil
	case err != nil || p.Txn == 0 && p.Outcome == outcome:
		return err
	case p.Txn == 0:
		return broker.Errorf(broker.CodeInvalidTxnState, "producer %q has no open transaction", p.Name)
	}
	var o ops
	if commit {
		staged := p.enlisted()
		for _, s := range staged.Offsets {
			o = o.setOffset(s.offset())
		}
		for _, s := range staged.State {
			o = o.setState(broker.State(s))
		}
	}
	next := p.storedProducer
	next.Txn, next.Outcome, next.UsedMs = 0, outcome, e.opts.Clock.Now().UnixMilli()
	return e.submit(rawRequest{}, p.Txn, outcome, o.putProducer(next))
}
