package cdc

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/units"
	"github.com/eventweir/weir/internal/watch"
)

// After a commit of busyTransactions or more, the next waits for linger. A sync
// costs processor time that a backlog needs, and a quiet source never waits.
const (
	busyTransactions = 16
	linger           = 2 * time.Millisecond
)

// pipe runs read, and meanwhile stores what it puts in the outbox. Stored is
// notified after each commit. If pipe returns nil, everything is stored.
func (s *source) pipe(ctx context.Context, out *outbox, stored chan<- struct{}, read func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(contain(func() error {
		err := read(ctx)
		if err == nil {
			out.close()
		}
		return err
	}))
	group.Go(contain(func() error {
		w := writer{source: s}
		defer w.abort(ctx)
		for l, ok := out.take(ctx, load{}); ok; l, ok = out.take(ctx, l) {
			if err := w.store(ctx, l); err != nil {
				return err
			}
			if watch.Notify(stored); l.transactions >= busyTransactions && l.bytes < loadBytes {
				time.Sleep(linger)
			}
		}
		return ctx.Err()
	}))
	return group.Wait()
}

// writer commits loads, each with its position.
type writer struct {
	*source
	// open hides the parts of a large transaction until its last one.
	open   broker.Transaction
	hidden int64
}

func (w *writer) store(ctx context.Context, l load) (err error) {
	if l.extent == part && w.open.ID == 0 {
		spec := broker.TxnSpec{Producer: fmt.Sprintf("__weir.source.%.240s", w.job.Name), Timeout: broker.MaxTxnTimeout}
		if w.open, err = w.engine.Begin(ctx, spec); err != nil {
			return fmt.Errorf("begin to store a large transaction: %w", err)
		}
	}
	// A transaction that outlasted the engine's would be aborted and read again
	// for ever. It is shown in several pieces instead.
	splits := l.extent == part && time.Since(w.open.Began) >= w.tuning.splitAfter
	shows := l.extent != part || splits

	commit := broker.Commit{Appends: l.appends, Owner: w.job.Owner, Txn: w.open.ID, End: shows && w.open.ID != 0}
	w.hidden += int64(len(l.appends))
	if l.position.Events = w.position().Events + w.hidden; shows {
		commit.State = []broker.State{l.position.state(w.job.Name)}
	}
	if err := w.commit(ctx, commit); err != nil {
		return fmt.Errorf("store changes: %w", err)
	}
	if splits {
		w.job.Logger.Warn("a transaction takes too long to store at once, so readers will see it in pieces", "lsn", l.position.SplitLSN.String())
	}
	if shows {
		w.open, w.hidden = broker.Transaction{}, 0
		w.setPosition(l.position)
	}
	w.report(func(p *Progress) {
		if p.Lag = 0; !l.committed.IsZero() {
			p.Lag = units.Duration(max(0, time.Since(l.committed)).Round(time.Millisecond))
		}
	})
	return nil
}

// commit waits out a full queue, which is no reason to read a transaction again.
func (w *writer) commit(ctx context.Context, c broker.Commit) error {
	const pause = 20 * time.Millisecond
	for ; ; time.Sleep(pause) {
		if _, err := w.engine.Commit(ctx, c); broker.CodeOf(err) != broker.CodeOverloaded {
			return err
		}
	}
}

// abort frees the readers that wait behind an unfinished transaction. Should it
// fail, the engine does so itself: on restart, at the next Begin or at the timeout.
func (w *writer) abort(ctx context.Context) {
	if w.open.ID != 0 {
		_ = w.engine.Abort(context.WithoutCancel(ctx), w.open.ID)
	}
}
