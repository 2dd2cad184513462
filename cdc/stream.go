package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"golang.org/x/sync/errgroup"

	"github.com/eventweir/weir/cdc/internal/catalog"
	"github.com/eventweir/weir/cdc/internal/change"
	"github.com/eventweir/weir/cdc/internal/pgoutput"
	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/watch"
)

const (
	forever pglogrepl.LSN = math.MaxUint64

	// minStatusGap spaces the statuses that follow commits.
	minStatusGap = 20 * time.Millisecond
	// A silent server is asked for a sign of life, and in the end given up.
	pingAfter, giveUpAfter = 10 * time.Second, 2 * time.Minute
	// slotPatience is how long the server gets to notice that the slot's last reader has gone.
	slotPatience = 3 * time.Second
)

// stream stores the transactions that commit before until.
func (s *source) stream(ctx context.Context, until pglogrepl.LSN) error {
	wal, err := s.openStream(ctx)
	if err != nil {
		return err
	}
	if err := s.checkSlotHasNotMoved(ctx); err != nil {
		wal.Close()
		return err
	}
	r := &reader{
		wal: wal, out: newOutbox(), confirm: make(chan struct{}, 1), until: until,
		at: s.position(), encoder: s.newEncoder(), relations: newRelations(s),
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := s.pipe(ctx, r.out, r.confirm, r.read); err != nil {
			return err
		}
		stop()
		return nil
	})
	group.Go(contain(func() error { return s.sendStatus(ctx, r) }))
	if until == forever {
		s.enterStreaming()
		group.Go(contain(func() error { return s.monitor(ctx) }))
	}
	return s.explain(context.WithoutCancel(ctx), group.Wait())
}

func (s *source) openStream(ctx context.Context) (*pgoutput.Stream, error) {
	for deadline := time.Now().Add(slotPatience); ; time.Sleep(minStatusGap) {
		conn, err := catalog.ConnectReplication(ctx, s.job.Definition.Postgres)
		if err != nil {
			return nil, err
		}
		if err := s.mark(ctx, s.job.Name, conn); err != nil {
			hangUp(conn)
			return nil, err
		}
		wal, err := pgoutput.Start(ctx, conn, s.ledger.Slot, s.ledger.Publication, s.position().LSN)
		if err == nil {
			return wal, nil
		}
		if hangUp(conn); pgclient.SQLState(err) != pgclient.ObjectInUse || time.Now().After(deadline) {
			return nil, fmt.Errorf("read slot %q: %w", s.ledger.Slot, err)
		}
	}
}

// sendStatus confirms the stored position: after commits, when asked, and on a
// timer of its own, so that the server keeps a reader that is held up.
func (s *source) sendStatus(ctx context.Context, r *reader) error {
	ticker := time.NewTicker(s.tuning.statusEvery)
	defer ticker.Stop()
	for heard := time.Now(); ; time.Sleep(minStatusGap) {
		select {
		case <-ctx.Done():
			return nil
		case <-r.confirm:
		case <-ticker.C:
			if r.out.flush(); r.heard.Swap(false) || !r.out.isEmpty() {
				heard = time.Now()
			} else {
				s.report(func(p *Progress) { p.Lag = 0 })
			}
		}
		silence := time.Since(heard)
		if silence > giveUpAfter {
			return fmt.Errorf("the server has sent nothing for %s", giveUpAfter)
		}
		// A broken connection is for the reader to report: it may hold the server's reason.
		_ = r.wal.Confirm(s.position().LSN, silence > pingAfter)
	}
}

// reader turns the stream's messages into loads.
type reader struct {
	wal     *pgoutput.Stream
	out     *outbox
	confirm chan struct{}
	heard   atomic.Bool
	until   pglogrepl.LSN

	encoder   *change.Encoder
	relations *relations
	// at is the position after everything that is in the outbox.
	at position
	// txn is the transaction being read, if its lsn is not zero.
	txn transaction
}

type transaction struct {
	lsn       pglogrepl.LSN
	committed time.Time
	// stored counts the changes at its start that an earlier run stored.
	stored  uint64
	inParts bool
}

func (r *reader) read(ctx context.Context) error {
	defer r.wal.Close()
	defer context.AfterFunc(ctx, r.wal.Close)()
	for r.at.LSN < r.until {
		m, err := r.wal.Receive()
		if err == nil {
			r.heard.Store(true)
			err = r.handle(ctx, m)
		}
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return nil
}

func (r *reader) handle(ctx context.Context, m *pgoutput.Message) error {
	switch m.Kind {
	case pgoutput.Keepalive:
		return r.keepalive(ctx, m)
	case pgoutput.Begin:
		return r.begin(ctx, m)
	case pgoutput.Commit:
		return r.commit(ctx, m.LSN)
	case pgoutput.Describe:
		r.relations.describe(m.Relation)
	case pgoutput.NameType:
		r.relations.source.types.Announce(m.OID, m.Schema, m.Name)
	case pgoutput.Insert, pgoutput.Update, pgoutput.Delete:
		if err := r.encodeRow(ctx, m); err != nil {
			return err
		}
		return r.spill(ctx)
	case pgoutput.Truncate:
		for _, oid := range m.OIDs {
			table, err := r.relations.table(ctx, oid)
			if err != nil {
				return err
			} else if table != nil {
				r.encoder.Truncate(table)
			}
		}
		return r.spill(ctx)
	}
	return nil
}

// keepalive moves past WAL that holds nothing for this source. Otherwise that
// WAL would pile up, and a server that is shutting down would wait for ever.
func (r *reader) keepalive(ctx context.Context, m *pgoutput.Message) (err error) {
	if r.txn.lsn == 0 && m.LSN > r.at.LSN {
		err = r.skipTo(ctx, min(m.LSN, r.until))
	}
	if m.WantsReply {
		r.out.flush()
		watch.Notify(r.confirm)
	}
	return err
}

func (r *reader) skipTo(ctx context.Context, lsn pglogrepl.LSN) error {
	r.at.LSN = lsn
	return r.out.put(ctx, load{position: r.at})
}

func (r *reader) begin(ctx context.Context, m *pgoutput.Message) error {
	r.txn = transaction{lsn: m.LSN, committed: m.Time}
	switch {
	case m.LSN >= r.until:
		return r.skipTo(ctx, r.until)
	case m.LSN < r.at.LSN: // one that begins exactly there is new
		r.txn.stored = math.MaxUint64
	case m.LSN == r.at.SplitLSN:
		r.txn.stored = r.at.SplitSeq
	}
	r.encoder.Begin(m.LSN, m.XID, m.Time)
	return nil
}

func (r *reader) encodeRow(ctx context.Context, m *pgoutput.Message) error {
	table, err := r.relations.table(ctx, m.OID)
	if table == nil {
		return err
	}
	if m.Kind != pgoutput.Delete && len(m.New) != table.Width() || len(m.Old) > 0 && len(m.Old) != table.Width() {
		return errors.New("the replication stream holds a row that does not match its table")
	}
	switch m.Kind {
	case pgoutput.Insert:
		r.encoder.Insert(table, m.New)
	case pgoutput.Update:
		r.encoder.Update(table, m.Old, m.OldIsFull, m.New)
	default:
		r.encoder.Delete(table, m.Old, m.OldIsFull)
	}
	return nil
}

// spill follows each change. It drops one that is stored already, and hands on
// a part of a transaction that has grown too large to hold.
func (r *reader) spill(ctx context.Context) error {
	if r.encoder.Seq <= r.txn.stored {
		r.encoder.Reset()
	}
	if r.encoder.Bytes < loadBytes {
		return nil
	}
	r.txn.inParts, r.at.SplitLSN, r.at.SplitSeq = true, r.txn.lsn, r.encoder.Seq
	return r.handOn(ctx, part)
}

func (r *reader) commit(ctx context.Context, end pglogrepl.LSN) error {
	extent := whole
	if r.txn.inParts {
		extent = lastPart
	}
	r.at.LSN = max(r.at.LSN, end)
	err := r.handOn(ctx, extent)
	r.txn = transaction{}
	r.relations.expireTopics()
	return err
}

func (r *reader) handOn(ctx context.Context, extent extent) error {
	defer r.encoder.Reset()
	return r.out.put(ctx, load{
		extent: extent, appends: r.encoder.Appends, bytes: r.encoder.Bytes,
		position: r.at, committed: r.txn.committed, transactions: 1,
	})
}
