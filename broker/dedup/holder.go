package dedup

import (
	"context"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
)

// holder is the record that keeps an id from being stored again.
type holder struct {
	entry
	// pending reports that its transaction is still open.
	pending bool
}

// found is the answer to a lookup.
type found struct {
	holders map[key]holder
	// latestAbortedMillis is the latest arrival among the entries that an abort
	// has freed. Their successors must not seem older, even if the clock steps back.
	latestAbortedMillis int64
}

// findHolders picks from a cache's entries those that hold one of the keys: the
// committed ones in the window, and those of open transactions.
func findHolders(ctx context.Context, log broker.Engine, c clock.Clock, topic broker.Topic, keys []key, entries map[key]entry) (found, error) {
	if len(entries) == 0 {
		return found{}, nil
	}
	f := found{holders: make(map[key]holder, min(len(keys), len(entries)))}
	cutoff := cutoffMillis(c, topic.Config.DedupWindow)
	for _, k := range keys {
		e, ok := entries[k]
		if !ok {
			continue
		}
		switch state, err := e.fate(ctx, log, topic.ID); {
		case err != nil:
			return found{}, err
		case state == broker.TxnAborted:
			f.latestAbortedMillis = max(f.latestAbortedMillis, e.arrivalMillis)
		case state == broker.TxnOpen || e.arrivalMillis > cutoff:
			f.holders[k] = holder{entry: e, pending: state == broker.TxnOpen}
		}
	}
	return f, nil
}

// fate tells whether the entry's record is TxnOpen, TxnCommitted or TxnAborted.
func (e entry) fate(ctx context.Context, log broker.Engine, topic broker.TopicID) (broker.TxnState, error) {
	if e.txn == 0 {
		return broker.TxnCommitted, nil
	}
	return log.Fate(ctx, e.txn, broker.Partition{Topic: topic, Index: e.partition}, e.offset)
}
