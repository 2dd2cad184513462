package cdc

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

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
	if s.members, err = listMembers(ctx, conn, s.spec.publication); err != nil {
		return nil, err
	}
	s.tables = plan.Tables
	owed = s.ledger.reconcile(s.spec, s.tables, s.members)
	if err := s.save(ctx, at); err != nil {
		return nil, err
	}
	if len(plan.SQL) == 0 {
		return owed, nil
	}
	if err := plan.Apply(ctx, conn); err != nil {
		return nil, err
	}
	s.members, err = listMembers(ctx, conn, s.spec.publication)
	return owed, err
}

// plan runs the preflight, except on someone else's publication that is being
// streamed: to stop reading that would cure nothing and hold WAL back.
func (s *source) plan(ctx context.Context, conn *pgx.Conn) (catalog.Plan, error) {
	if s.ledger.Streaming && !s.spec.ownsPublication() {
		publication, found, err := catalog.InspectPublication(ctx, conn, s.spec.publication)
		if err != nil {
			return catalog.Plan{}, err
		} else if found {
			return catalog.Plan{Tables: publication.Tables}, s.spec.checkTables(publication.Tables)
		}
	}
	return s.spec.preflight(ctx, conn)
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
		s.report(func(*Progress) { s.state = supervise.Starting })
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
// snapshot. Members are the publication's, before Weir changes it.
func (l *ledger) reconcile(s *spec, tables []catalog.Table, members []member) (owed []catalog.Table) {
	captured := make(map[uint32]string, len(tables))
	for _, table := range tables {
		topic, named := s.topicOf(table.Name), slices.ContainsFunc(members, func(m member) bool { return m.OID == table.OID })
		was, known := l.Captured[table.OID]
		complete := was == topic
		switch {
		case !l.Streaming, s.ownsPublication() && !named:
			complete = false
		case !known && !named && l.Captured != nil:
			complete = true // published with its schema, and so from its creation on
		}
		if slices.Contains(l.Requested, table.OID) || !complete && s.snapshots(table.Name) {
			owed = append(owed, table)
			topic = ""
		}
		captured[table.OID] = topic
	}
	l.Captured = captured
	return owed
}
