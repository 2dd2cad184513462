package cluster

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/eventweir/weir/broker"
)

// txn is a long transaction that this gateway hosts. It has a transactional id
// to itself, and ends with its tenure: the shard's next holder fences that id too.
type txn struct {
	storedTxn
	tenure  *tenure
	expires time.Time // Deadline by the monotonic clock

	mu       sync.Mutex // held for a whole commit or abort
	producer *producer
	// closing says that it may have been committed or aborted.
	closing atomic.Bool
	// doom is how it ends, once that is decided and until it is recorded.
	doom broker.TxnState
	// reaping says that the supervisor is at work on it.
	reaping atomic.Bool
}

func (t *txn) surelyOpen() bool { return !t.closing.Load() && !isClosed(t.tenure.over) }

// Begin implements broker.Transactor.
func (e *Engine) Begin(ctx context.Context, spec broker.TxnSpec) (broker.Transaction, error) {
	if err := spec.Validate(); err != nil {
		return broker.Transaction{}, err
	}
	var host *tenure
	var err error
	if spec.Group != "" {
		host, err = e.shards.tenureOf(ctx, broker.GroupName(spec.Group))
	} else {
		host, err = e.shards.any(ctx)
	}
	if err != nil {
		return broker.Transaction{}, err
	}
	now, timeout := time.Now(), cmp.Or(spec.Timeout, broker.DefaultTxnTimeout)
	began := now.UTC().Truncate(time.Millisecond)
	t := &txn{tenure: host, expires: now.Add(timeout), storedTxn: storedTxn{
		ID: broker.TxnID(1 + rand.Int64N(math.MaxInt64-1)), Producer: spec.Producer, Group: spec.Group,
		Began: began, Deadline: began.Add(timeout), State: broker.TxnOpen, Shard: host.shard, Term: host.term,
	}}
	t.mu.Lock()
	defer t.mu.Unlock()
	for tries := 1; ; tries++ {
		if err = e.host(t); err == nil {
			err = e.open(t, timeout)
		}
		if err == nil {
			return t.public(), nil
		} else if !errors.Is(err, errWedged) || tries == restingSlots { // else another slot will do
			return broker.Transaction{}, err
		}
	}
}

func (e *Engine) open(t *txn, timeout time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(e.running, e.tuning.writeTimeout)
	defer cancel()
	// A gateway that has been paused must hear of its successor, whose id this may now be.
	stillHeld := func() error {
		if err := e.state.catchUp(ctx); err != nil || !t.tenure.isSucceeded() {
			return err
		}
		return errFenced
	}
	// The id is initialised before the tenure records it. So if the record is
	// made, the shard's next holder fences the id after this, and not before.
	t.producer, err = e.newProducer(ctx, e.names.txnID(t.Shard, t.Slot), t.Slot, min(timeout+shardTxnTimeout, broker.MaxTxnTimeout), stillHeld)
	if err == nil {
		err = e.store(ctx, t.tenure, entryOf(openKey(t.ID), t.storedTxn))
	}
	if err != nil {
		e.txns.remove(t)
	} else if err = e.supersede(ctx, t); err != nil {
		t.doomAs(broker.TxnAborted)
	}
	switch {
	case errors.Is(err, kerr.InvalidTransactionTimeout):
		return broker.Errorf(broker.CodeInvalidRequest, "timeout is %s, which with a minute to spare is more than the brokers' transaction.max.timeout.ms", timeout)
	case errors.Is(err, errFenced), broker.CodeOf(err) == broker.CodeOutcomeUnknown:
		return errChangingHands
	}
	return unavailable(ctx, "begin a transaction", err)
}

// supersede aborts all but the last of a producer's open transactions. Of two
// that begin at once, at least one finds the other.
func (e *Engine) supersede(ctx context.Context, t *txn) error {
	if err := e.state.catchUp(ctx); err != nil || t.Producer == "" {
		return err
	}
	rivals := e.openTxnsOf(t.Producer)
	for i := 0; i+1 < len(rivals); i++ {
		if _, err := e.terminate(rivals[i], broker.TxnFenced); err != nil {
			return err
		}
	}
	return nil
}

// openTxnsOf returns a producer's open transactions, in the order that they began.
func (e *Engine) openTxnsOf(producer string) []storedTxn {
	all := slices.DeleteFunc(e.openTxns(), func(s storedTxn) bool { return s.Producer != producer })
	slices.SortFunc(all, func(a, b storedTxn) int { return cmp.Compare(a.offset, b.offset) })
	return all
}

// hostedTxn returns an open transaction of this gateway's, or says why it is none.
func (e *Engine) hostedTxn(ctx context.Context, id broker.TxnID) (*txn, error) {
	if t := e.txns.get(id); t != nil {
		return t, nil
	}
	s, err := e.findTxn(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case s.State != broker.TxnOpen:
		return nil, s.public().Err()
	case e.storedTenure(s.Shard).Gateway.ID == e.shards.self.ID: // its tenure is over, and the next will say how it ended
		return nil, errChangingHands
	}
	return nil, broker.Errorf(broker.CodeNotOwner, "transaction %s is another gateway's", id)
}

func (e *Engine) commitInTxn(ctx context.Context, r *request, o *owner, end bool) error {
	t, err := e.hostedTxn(ctx, r.txn)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.isDue(t) {
		return e.whyOver(t)
	}
	bounded, cancel := context.WithTimeout(e.running, e.tuning.writeTimeout)
	defer cancel()
	if end {
		if err := e.prepareEnd(bounded, t, r, o); err != nil {
			return err
		}
	}

	if err = t.producer.write(bounded, []*request{r}); err == nil && end {
		t.closing.Store(true)
		err = t.producer.commit()
	}
	switch {
	case err == nil && end:
		_ = e.state.catchUp(bounded) // it only spares Fate a fetch
		t.doom = broker.TxnCommitted
		e.txns.remove(t)
		return nil
	case err == nil:
		return nil
	case errors.Is(err, errFenced):
		t.doomAs(e.whyFenced(bounded, t))
		return e.whyOver(t)
	}
	// Part of the request may be in the transaction, and only all of that can be undone.
	t.doomAs(broker.TxnAborted)
	outcome, abortErr := e.finish(t)
	switch unknown := broker.CodeOf(err) == broker.CodeOutcomeUnknown; {
	case !unknown:
		return broker.Errorf(broker.CodeTransactionAborted, "transaction %s was aborted, for a part of it failed: %s", t.ID, err.Error())
	case abortErr != nil:
		t.tenure.end(err)
		if o != nil {
			o.tenure.end(err)
		}
		return err
	case outcome.State == broker.TxnCommitted:
		return nil
	}
	return outcome.public().Err()
}

// prepareEnd adds the record of the commit to its request. If the owner's shard
// is not the transaction's, it first binds the transaction to that shard as well.
func (e *Engine) prepareEnd(ctx context.Context, t *txn, r *request, o *owner) error {
	entries := t.ending(broker.TxnCommitted)
	if o != nil && o.tenure != t.tenure {
		key := boundKey(o.tenure.shard, t.ID)
		if err := e.store(ctx, o.tenure, broker.State{Key: key, Value: []byte{}}); broker.CodeOf(err) == broker.CodeOutcomeUnknown {
			return errFenced
		} else if err != nil {
			return err
		}
		entries = append(entries, broker.State{Key: key})
	}
	for _, entry := range entries {
		r.setState(e.stateTopic, entry)
	}
	return r.checkWritable(e.catalog.snapshot())
}

// doomAs decides how a transaction ends, unless that is decided. It needs t.mu.
func (t *txn) doomAs(why broker.TxnState) {
	t.doom = cmp.Or(t.doom, why)
	t.closing.Store(true)
}

// isDue reports whether a transaction can take no more commits. It needs t.mu.
func (e *Engine) isDue(t *txn) bool {
	if _, ended := e.state.get(endedKey(t.ID)); ended || isClosed(t.tenure.over) {
		t.doomAs(broker.TxnInterrupted)
	} else if time.Now().After(t.expires) {
		t.doomAs(broker.TxnTimedOut)
	}
	return t.doom != ""
}

// whyFenced guesses the reason that whoever fenced a transaction is about to record.
func (e *Engine) whyFenced(ctx context.Context, t *txn) broker.TxnState {
	if t.Producer != "" && e.state.catchUp(ctx) == nil {
		if rivals := e.openTxnsOf(t.Producer); len(rivals) > 0 && rivals[len(rivals)-1].ID != t.ID {
			return broker.TxnFenced
		}
	}
	return broker.TxnInterrupted
}

func (e *Engine) whyOver(t *txn) error {
	outcome, err := e.finish(t)
	return cmp.Or(err, outcome.public().Err())
}

// finish ends a doomed transaction, and returns its outcome. It needs t.mu.
// If it fails, the supervisor tries again.
func (e *Engine) finish(t *txn) (storedTxn, error) {
	outcome, err := t.storedTxn, error(nil)
	switch outcome.State = t.doom; {
	case t.doom == broker.TxnCommitted:
	case isClosed(t.tenure.over):
		// Its id may already be in use under the next tenure, which ends it.
		e.txns.remove(t)
		ctx, cancel := e.readContext()
		defer cancel()
		if outcome, err = e.findTxn(ctx, t.ID); err == nil && outcome.State == broker.TxnOpen {
			err = errChangingHands
		}
	default:
		if outcome, err = e.terminate(t.storedTxn, t.doom); err == nil {
			e.txns.remove(t)
		}
	}
	return outcome, err
}

// Abort implements broker.Transactor. It works on any gateway.
func (e *Engine) Abort(ctx context.Context, id broker.TxnID) error {
	var outcome storedTxn
	var err error
	if t := e.txns.get(id); t != nil {
		t.mu.Lock()
		t.doomAs(broker.TxnAborted)
		outcome, err = e.finish(t)
		t.mu.Unlock()
	} else if outcome, err = e.findTxn(ctx, id); err == nil && outcome.State == broker.TxnOpen {
		outcome, err = e.terminate(outcome, broker.TxnAborted)
	}
	if err == nil && outcome.State == broker.TxnCommitted {
		return outcome.public().Err()
	}
	return err
}
