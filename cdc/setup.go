package cdc

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/catalog"
	"github.com/eventweir/weir/internal/supervise"
)

// setUp checks the slot, brings the publication in line with the definition,
// and returns the tables that are owed a snapshot.
func (s *source) setUp(ctx context.Context) (owed []catalog.Table, err error) {
	dsn := s.job.Definition.Postgres
	conn, err := catalog.Connect(ctx, dsn)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)

	// A slot that is lost is the first thing to say, and an unfit server the first
	// thing to say where there is no slot yet.
	at := s.position()
	if s.ledger.exists() {
		if at, err = s.verifySlot(ctx, conn); err != nil {
			return nil, err
		}
	}
	// The entries are read before the tables, so that the monitor notices whatever
	// is published in between.
	if s.entries, err = catalog.ListEntries(ctx, conn, s.spec.publication); err != nil {
		return nil, err
	}
	plan, err := s.plan(ctx, conn)
	if err != nil {
		return nil, err
	}
	for _, warning := range plan.Warnings {
		s.job.Logger.Warn(warning)
	}
	if !s.ledger.exists() {
		if s.ledger, at, err = s.claimSlot(ctx, conn, dsn, s.spec); err != nil {
			return nil, err
		}
	}
	if err := s.ensureTopics(ctx, s.spec, plan.Tables); err != nil {
		return nil, err
	}
	s.tables = plan.Tables
	owed = s.ledger.reconcile(s.spec, s.tables, s.entries)
	s.ledger.rememberHidden(s.spec, s.tables)
	if err := s.mark(ctx, s.job.Name, conn.PgConn()); err != nil {
		return nil, err
	}
	if err := s.save(ctx, at); err != nil { // which fences the session
		return nil, err
	}
	if err := s.evictFormerOwner(ctx, s.job.Name, conn); err != nil {
		s.job.Warn(err) // the slot is freed later
	}
	if len(plan.SQL) == 0 {
		return owed, nil
	}
	if err := plan.Apply(ctx, conn); err != nil {
		return nil, err
	}
	if s.entries, err = catalog.ListEntries(ctx, conn, s.spec.publication); err != nil {
		return nil, err
	}
	s.ledger.rememberEntries(s.entries)
	return owed, s.save(ctx, at)
}

// plan runs the preflight. What that finds is only a warning where the tables are
// being streamed already: to stop reading would cure nothing and hold WAL back.
func (s *source) plan(ctx context.Context, conn *pgx.Conn) (catalog.Plan, error) {
	plan, refusal := s.spec.preflight(ctx, conn)
	if !s.ledger.Streaming || broker.CodeOf(refusal) != supervise.CodeUnusable {
		return plan, refusal
	}
	tables, found, err := catalog.PublishedTables(ctx, conn, s.spec.publication)
	if err != nil {
		return plan, err
	} else if !found || !s.spec.isServedBy(tables) {
		return plan, refusal
	}
	return catalog.Plan{Tables: tables, Warnings: []string{refusal.Error()}}, s.spec.checkTables(tables)
}

// isServedBy reports whether the published tables are just those that the definition asks for.
func (s *spec) isServedBy(published []catalog.Table) bool {
	return !s.ownsPublication() ||
		len(published) == len(s.tables) && !slices.ContainsFunc(published, func(t catalog.Table) bool { return !s.mayCapture(t.Name) })
}

func (s *spec) preflight(ctx context.Context, conn *pgx.Conn) (catalog.Plan, error) {
	plan, err := catalog.Preflight(ctx, conn, s.request())
	if err != nil {
		return plan, err
	}
	return plan, s.checkTables(plan.Tables)
}

// verifySlot returns the position to go on from. A slot that is of no use is
// final, unless the user has asked for a snapshot since it was last looked at.
func (s *source) verifySlot(ctx context.Context, conn *pgx.Conn) (position, error) {
	at, l := s.position(), &s.ledger
	found, err := lookAtSlot(ctx, conn, s.job.Definition.Postgres, l.Slot)
	if err != nil {
		return at, err
	}
	s.walEnd, s.progress.RetainedWALBytes, s.progress.Missed = found.system.WALEnd, found.slot.RetainedBytes, l.Missed
	flaw, mayReplace := l.flawOf(found, at.LSN), l.MayReplaceSlot
	if l.MayReplaceSlot = false; flaw == "" {
		return at, nil
	} else if !mayReplace {
		return at, s.errSlotIsUseless(flaw)
	}
	s.job.Logger.Warn("replacing the slot, as asked; the changes that it held are missed", "reason", flaw)
	if l.Streaming {
		l.Missed = &Interval{FromLSN: at.LSN.String()}
	}
	l.System, l.Database, l.Streaming, l.OwnsSlot, l.Damage = found.system.ID, found.system.Database, false, true, ""
	return position{Events: at.Events}, nil
}

// reconcile makes Captured describe tables, and returns those that are owed a
// snapshot. Entries are the publication's, before Weir changes it.
func (l *ledger) reconcile(s *spec, tables []catalog.Table, entries []catalog.Entry) (owed []catalog.Table) {
	captured := make(map[uint32]string, len(tables))
	for _, table := range tables {
		destination := s.destinationOf(table.Name)
		was, known := l.Captured[table.OID]
		// A new table under an old entry has been published from its creation on.
		complete := l.Streaming && l.Captured != nil && l.stayedPublished(s, table, entries) && (!known || was == destination)
		if slices.Contains(l.Requested, table.OID) || !complete && s.snapshots(table.Name) {
			owed = append(owed, table)
			destination = ""
		}
		captured[table.OID] = destination
	}
	l.Captured = captured
	l.rememberEntries(entries)
	return owed
}

// stayedPublished reports whether what publishes a table was there at the last set-up.
func (l *ledger) stayedPublished(s *spec, table catalog.Table, entries []catalog.Entry) bool {
	named := false
	for _, entry := range entries {
		if entry.Publishes(table) {
			if named = true; slices.Contains(l.Entries, entry.ID) {
				return true
			}
		}
	}
	return !named && !s.ownsPublication() // as in a publication of all tables
}

func (l *ledger) rememberEntries(entries []catalog.Entry) {
	l.Entries = make([]uint32, len(entries))
	for i, entry := range entries {
		l.Entries[i] = entry.ID
	}
}

// rememberHidden brings Hidden up to date. Only a column that a published table
// still has can be uncovered.
func (l *ledger) rememberHidden(s *spec, tables []catalog.Table) {
	if l.Hidden == nil || !l.Streaming {
		l.Hidden = map[uint32][]string{}
	}
	for _, table := range tables {
		gone := slices.DeleteFunc(l.Hidden[table.OID], func(name string) bool { return hasColumn(table, name) })
		rules := s.columns[table.Name]
		if l.Hidden[table.OID] = slices.Concat(gone, rules.Exclude, rules.Mask); len(l.Hidden[table.OID]) == 0 {
			delete(l.Hidden, table.OID)
		}
	}
}
