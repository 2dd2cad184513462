package cluster

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

// restingSlots is how many of a shard's transactional ids are left unused after
// their last transaction, lest a gateway that is late in fencing that hit the next.
const restingSlots = 4

// txnTable is the long transactions that this gateway hosts. Their transactional
// ids are numbered slots of a shard, and are reused so as not to pile up in Kafka.
type txnTable struct {
	wake chan struct{}

	mu     sync.Mutex
	byID   map[broker.TxnID]*txn
	slots  map[int]*slotPool // by shard
	closed bool
}

type slotPool struct {
	term uint64
	made int
	free []int // longest unused first
}

func (table *txnTable) init() {
	table.wake, table.byID, table.slots = make(chan struct{}, 1), map[broker.TxnID]*txn{}, map[int]*slotPool{}
}

func (table *txnTable) get(id broker.TxnID) *txn {
	table.mu.Lock()
	defer table.mu.Unlock()
	return table.byID[id]
}

func (table *txnTable) all() []*txn {
	table.mu.Lock()
	defer table.mu.Unlock()
	return slices.Collect(maps.Values(table.byID))
}

// host gives a transaction a slot, if there is room for it.
func (e *Engine) host(t *txn) error {
	open := len(e.state.under(openTxnPrefix))
	replaces := open >= e.opts.MaxTransactions && t.Producer != "" && len(e.openTxnsOf(t.Producer)) > 0
	table := &e.txns
	table.mu.Lock()
	defer table.mu.Unlock()
	for id := range table.byID {
		_, recorded := e.state.get(openKey(id))
		if _, ended := e.state.get(endedKey(id)); !recorded && !ended {
			open++
		}
	}
	pool := table.slots[t.Shard]
	switch {
	case table.closed:
		return errClosed
	case open >= e.opts.MaxTransactions && !replaces:
		return broker.Busyf("%d transactions are open, the limit (--max-transactions); retry when one has ended", open)
	case pool == nil || pool.term < t.Term:
		pool = &slotPool{term: t.Term}
		table.slots[t.Shard] = pool
	case pool.term > t.Term:
		return errChangingHands
	}
	if len(pool.free) > restingSlots {
		t.Slot, pool.free = pool.free[0], pool.free[1:]
	} else {
		t.Slot, pool.made = pool.made, pool.made+1
	}
	table.byID[t.ID] = t
	watch.Notify(table.wake)
	return nil
}

func (table *txnTable) remove(t *txn) {
	table.mu.Lock()
	defer table.mu.Unlock()
	if pool := table.slots[t.Shard]; table.byID[t.ID] == t && pool.term == t.Term {
		pool.free = append(pool.free, t.Slot)
	}
	delete(table.byID, t.ID)
}

// superviseTransactions ends those that have timed out, that another gateway has
// ended, or whose abort has failed, until the engine closes.
func (e *Engine) superviseTransactions() {
	const retryAfter = time.Second
	defer e.state.watchers.Add(endedTxnPrefix, e.txns.wake)()
	var reapers sync.WaitGroup
	defer reapers.Wait()
	timer := time.NewTimer(retryAfter)
	defer timer.Stop()
	for {
		select {
		case <-e.running.Done():
			return
		case <-e.txns.wake:
		case <-timer.C:
		}
		next := retryAfter
		for _, t := range e.txns.all() {
			_, ended := e.state.get(endedKey(t.ID))
			if left := time.Until(t.expires); left > 0 && !ended && t.surelyOpen() {
				next = min(next, left)
			} else if t.reaping.CompareAndSwap(false, true) {
				reapers.Go(func() { e.reap(t) })
			}
		}
		timer.Reset(next)
	}
}

func (e *Engine) reap(t *txn) {
	defer t.reaping.Store(false)
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.txns.get(t.ID) == nil || !e.isDue(t) {
		return
	}
	if outcome, err := e.finish(t); err == nil && outcome.State == broker.TxnTimedOut {
		e.opts.Logger.Warn("aborted a transaction at its timeout", "transaction", t.ID.String(), "producer", t.Producer)
	}
}

// interruptTransactions frees the readers that wait for this gateway's
// transactions, even if no other gateway is left to.
func (e *Engine) interruptTransactions() {
	e.txns.mu.Lock()
	e.txns.closed = true
	e.txns.mu.Unlock()
	var wg sync.WaitGroup
	for _, t := range e.txns.all() {
		wg.Go(func() {
			t.mu.Lock()
			t.doomAs(broker.TxnInterrupted)
			t.mu.Unlock()
			e.reap(t)
		})
	}
	wg.Wait()
}
