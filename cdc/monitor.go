package cdc

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/eventweir/weir/cdc/internal/catalog"
)

// errTablesChanged makes a source set itself up again.
var errTablesChanged = errors.New("the publication's tables have changed")

// monitor measures lag and returns when the publication changes. Its own failures
// do not stop a stream that works.
func (s *source) monitor(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(s.tuning.monitorEvery):
		}
		if err := s.look(ctx); errors.Is(err, errTablesChanged) {
			return err
		} else if err != nil && ctx.Err() == nil {
			s.job.Logger.Debug("could not measure the lag", "error", err)
		}
	}
}

// measureLag is monitor for a snapshot, which a change to the publication need not end.
func (s *source) measureLag(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var measuring sync.WaitGroup
	measuring.Go(func() {
		for ctx.Err() == nil {
			_ = s.monitor(ctx)
		}
	})
	return func() { cancel(); measuring.Wait() }
}

// look connects anew each time: a session left open would hold up a smart shutdown.
func (s *source) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := catalog.Connect(ctx, s.job.Definition.Postgres)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	var walEnd pglogrepl.LSN
	err = conn.QueryRow(ctx, `SELECT (CASE WHEN pg_is_in_recovery()
		THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END)::text`).Scan(&walEnd)
	if err != nil {
		return err
	}
	slot, _, err := catalog.InspectSlot(ctx, conn, s.spec.slot)
	if err != nil {
		return err
	}
	s.report(func(p *Progress) { s.walEnd, p.RetainedWALBytes = walEnd, slot.RetainedBytes })
	entries, err := catalog.ListEntries(ctx, conn, s.spec.publication)
	if err == nil && !slices.Equal(entries, s.entries) {
		return errTablesChanged
	}
	return err
}
