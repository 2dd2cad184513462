package access

import (
	"context"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

// Where gateways share a store, a revocation holds on all of them by the time it
// is answered, even on one that is paused or cut off: a gateway honours its copy of
// the tokens for only trustedFor after it began to read it, and Revoke waits that
// long. Only the rates of their clocks need agree.
const trustedFor = time.Second

// refreshTimeout bounds how long a request waits for the tokens to be read.
const refreshTimeout = 5 * time.Second

// Watcher is the part of a broker.Engine that tells of other gateways' changes.
type Watcher interface {
	WatchState(prefix string, wake chan<- struct{}) (stop func())
}

// follow ends the requests of tokens that are revoked elsewhere, and reads ahead of need.
func (t *Tokens) follow(ctx context.Context, store Watcher) {
	defer store.WatchState(tokenPrefix, t.stale)()
	for {
		var retry <-chan time.Time
		if t.Refresh(ctx) != nil {
			retry = time.After(trustedFor)
		}
		select {
		case <-t.stale:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// holder returns the holder of a secret, or nil.
func (t *Tokens) holder(ctx context.Context, sum digest, looksIssued bool) (*Principal, error) {
	table := t.table.Load()
	p := table.byDigest[sum]
	if t.stale == nil || p == nil && !looksIssued {
		return p, nil
	}
	if age := time.Since(table.readAt); p != nil && age < trustedFor {
		if age > trustedFor/2 && t.readAhead.Swap(table) != table {
			watch.Notify(t.stale)
		}
		return p, nil
	}
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout) // an unknown one may have just been issued
	defer cancel()
	if t.Refresh(ctx) != nil { // a stranger is not told why
		return nil, broker.Errorf(broker.CodeUnavailable, "tokens cannot be checked at present; retry shortly")
	}
	return t.table.Load().byDigest[sum], nil
}

// Unmetered returns the same caller without its quota, which another gateway has charged.
func (p *Principal) Unmetered() *Principal {
	unmetered := *p
	unmetered.Meter = nil
	return &unmetered
}
