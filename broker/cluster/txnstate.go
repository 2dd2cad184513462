package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eventweir/weir/broker"
)

// storedTxn is a long transaction as the state holds it: under openKey, and then
// under endedKey. A commit moves it within the transaction itself. Any gateway
// may move it as aborted, once it has fenced its id and still finds it open.
type storedTxn struct {
	ID       broker.TxnID    `json:"id"`
	Producer string          `json:"producer,omitempty"`
	Group    string          `json:"group,omitempty"`
	Began    time.Time       `json:"began"`
	Deadline time.Time       `json:"deadline"`
	State    broker.TxnState `json:"state"`
	// Shard and Term name the tenure that hosts it, and Slot its transactional id.
	Shard int    `json:"shard"`
	Term  uint64 `json:"term"`
	Slot  int    `json:"slot"`

	offset int64 // of its entry
}

func openKey(id broker.TxnID) string { return openTxnPrefix + id.String() }

func endedKey(id broker.TxnID) string { return endedTxnPrefix + id.String() }

// boundKey says that whoever next takes a shard must fence a transaction too.
func boundKey(shard int, id broker.TxnID) string { return boundKeys(shard) + id.String() }

func boundKeys(shard int) string { return fmt.Sprintf("%s%d/", boundTxnPrefix, shard) }

func (s storedTxn) public() broker.Transaction {
	return broker.Transaction{ID: s.ID, Producer: s.Producer, Group: s.Group, Began: s.Began, Deadline: s.Deadline, State: s.State}
}

// ending returns the entries that record an outcome.
func (s storedTxn) ending(state broker.TxnState) []broker.State {
	s.State = state
	return []broker.State{entryOf(endedKey(s.ID), s), {Key: openKey(s.ID)}}
}

func (e *Engine) openTxns() []storedTxn {
	var all []storedTxn
	for _, entry := range e.state.under(openTxnPrefix) {
		if s := (storedTxn{offset: entry.offset}); json.Unmarshal(entry.value, &s) == nil {
			all = append(all, s)
		}
	}
	return all
}

// findTxn looks among the open ones first, since a transaction moves from there.
func (e *Engine) findTxn(ctx context.Context, id broker.TxnID) (storedTxn, error) {
	if s, ok := stored[storedTxn](&e.state, endedKey(id)); ok {
		return s, nil
	}
	if err := e.catchUp(ctx); err != nil {
		return storedTxn{}, err
	}
	for _, key := range []string{openKey(id), endedKey(id)} {
		if s, ok := stored[storedTxn](&e.state, key); ok {
			return s, nil
		}
	}
	return storedTxn{}, broker.Errorf(broker.CodeTransactionNotFound,
		"transaction %s is not open, nor among the last %d that ended", id, e.tuning.rememberedTxns)
}

// Transaction implements broker.Transactor.
func (e *Engine) Transaction(ctx context.Context, id broker.TxnID) (broker.Transaction, error) {
	s, err := e.findTxn(ctx, id)
	return s.public(), err
}

// Transactions implements broker.Transactor.
func (e *Engine) Transactions(ctx context.Context) ([]broker.Transaction, error) {
	if err := e.catchUp(ctx); err != nil {
		return nil, err
	}
	open := []broker.Transaction{}
	for _, s := range e.openTxns() {
		open = append(open, s.public())
	}
	slices.SortFunc(open, func(a, b broker.Transaction) int { return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.ID, b.ID)) })
	return open, nil
}

// LocateTxn implements broker.Locator. Any gateway can answer for one that has ended.
func (e *Engine) LocateTxn(ctx context.Context, id broker.TxnID) (broker.Gateway, error) {
	if e.txns.get(id) != nil {
		return broker.Gateway{}, nil
	}
	s, open := stored[storedTxn](&e.state, openKey(id))
	if !open {
		var err error
		if s, err = e.findTxn(ctx, id); err != nil || s.State != broker.TxnOpen {
			return broker.Gateway{}, err
		}
	}
	e.shards.mu.Lock()
	defer e.shards.mu.Unlock()
	return e.shards.locate(s.Shard)
}

// fence ends a transaction in Kafka, whoever hosts it, and returns it as the state then has it.
func (e *Engine) fence(ctx context.Context, s storedTxn) (storedTxn, error) {
	// Once it has ended, its id may be another's; and this gateway may have slept through that.
	stillOpen := func() error {
		if err := e.state.catchUp(ctx); err != nil {
			return err
		}
		if _, ended := e.state.get(endedKey(s.ID)); ended {
			return errFenced
		}
		return nil
	}
	if _, err := e.newProducer(ctx, e.names.txnID(s.Shard, s.Slot), s.Slot, shardTxnTimeout, stillOpen); err != nil && !isAny(err, errFenced, errWedged) {
		return s, err
	}
	return e.findTxn(ctx, s.ID)
}

// terminate aborts a transaction unless it has ended, and returns its outcome.
func (e *Engine) terminate(s storedTxn, why broker.TxnState) (storedTxn, error) {
	ctx, cancel := context.WithTimeout(e.running, e.tuning.writeTimeout)
	defer cancel()
	s, err := e.fence(ctx, s)
	if err == nil && s.State == broker.TxnOpen {
		if err = e.store(ctx, nil, s.ending(why)...); err == nil {
			s.State, err = why, e.state.catchUp(ctx)
		}
	}
	if broker.CodeOf(err) == broker.CodeOutcomeUnknown { // of the entry; the transaction is aborted
		err = errTimedOut
	}
	return s, unavailable(ctx, "abort a transaction", err)
}

// interruptOrphans fences the transactions that a shard's earlier tenures hosted
// or were ending, and returns the entries that say so.
func (e *Engine) interruptOrphans(ctx context.Context, shard int) ([]broker.State, error) {
	orphans := slices.DeleteFunc(e.openTxns(), func(s storedTxn) bool {
		_, bound := e.state.get(boundKey(shard, s.ID))
		return s.Shard != shard && !bound
	})
	var g errgroup.Group
	g.SetLimit(16)
	for i := range orphans {
		g.Go(func() (err error) {
			orphans[i], err = e.fence(ctx, orphans[i])
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	var entries []broker.State
	for _, s := range orphans {
		if s.State == broker.TxnOpen {
			entries = append(entries, s.ending(broker.TxnInterrupted)...)
		}
	}
	for _, entry := range e.state.under(boundKeys(shard)) {
		entries = append(entries, broker.State{Key: entry.key})
	}
	return entries, nil
}
