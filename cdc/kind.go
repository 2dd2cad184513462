package cdc

import (
	"context"
	"log/slog"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/catalog"
	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/supervise"
)

// kind is the supervise.Kind of sources.
type kind struct {
	engine        broker.Engine
	topicDefaults broker.TopicConfig
	logger        *slog.Logger
	tuning        tuning
	shared        bool
}

// tuning holds the periods that only tests change.
type tuning struct {
	statusEvery, monitorEvery time.Duration
	// splitAfter leaves room below broker.MaxTxnTimeout for a slow last part.
	splitAfter time.Duration
}

func defaultTuning() tuning {
	return tuning{statusEvery: time.Second, monitorEvery: 5 * time.Second, splitAfter: 10 * time.Minute}
}

// Admit implements supervise.Kind. It changes nothing in the database: only Run
// does, under the source's ownership.
func (k *kind) Admit(ctx context.Context, name string, d Definition, previous *Definition) error {
	s, l, err := k.load(ctx, name, d)
	if err != nil || d.Paused && previous != nil {
		return err
	}
	plan, err := k.check(ctx, s, l, d.Postgres)
	if err != nil {
		return err
	}
	return k.ensureTopics(ctx, s, plan.Tables)
}

// Declared implements supervise.Declarer. It creates a shared topic even while
// the database is down, for the jobs that read it.
func (k *kind) Declared(ctx context.Context, _ string, d Definition) (err error) {
	if d.Topic != "" {
		_, err = k.ensureTopic(ctx, &spec{sharedTopic: d.Topic}, d.Topic)
	}
	return err
}

// load validates a definition, also against what the source has set up.
func (k *kind) load(ctx context.Context, name string, d Definition) (*spec, ledger, error) {
	s, err := newSpec(name, d)
	if err != nil {
		return nil, ledger{}, err
	}
	l, err := loadLedger(ctx, k.engine, name)
	const remedy = "delete the source and create it again to change that"
	switch {
	case err != nil || !l.exists():
	case s.slot != l.Slot:
		err = supervise.Invalid("slot", "the source's position is in slot %q; %s", l.Slot, remedy)
	case s.publication != l.Publication || s.ownsPublication() != l.OwnsPublication:
		err = supervise.Invalid("publication", "the source's slot is read through publication %q; %s", l.Publication, remedy)
	}
	return s, l, err
}

// check asks the database whether the source could run.
func (k *kind) check(ctx context.Context, s *spec, l ledger, dsn string) (catalog.Plan, error) {
	conn, err := catalog.Connect(ctx, dsn)
	if err != nil {
		return catalog.Plan{}, err
	}
	defer hangUp(conn)
	plan, err := s.preflight(ctx, conn)
	if err == nil && !l.exists() {
		_, _, err = k.claimSlot(ctx, conn, dsn, s)
	}
	return plan, err
}

// Remove implements supervise.Kind. The topics stay.
func (k *kind) Remove(ctx context.Context, name string, d Definition, owner broker.Owner) error {
	l, err := loadLedger(ctx, k.engine, name)
	if err != nil {
		return err
	}
	if l.OwnsSlot || l.OwnsPublication {
		switch err := k.tearDown(ctx, name, owner, &l, d.Postgres); {
		case err == nil:
		case broker.CodeOf(err) == broker.CodeFenced:
			return err
		case d.Paused && ctx.Err() == nil:
			k.logger.Warn("deleted a paused source but not its slot, which holds WAL back until it is dropped", "source", name, "slot", l.Slot, "error", err)
		default:
			return unusable("cannot drop slot %q: %w; if the database is gone for good, pause the source and delete it again", l.Slot, err)
		}
	}
	_, err = k.engine.Commit(context.WithoutCancel(ctx), broker.Commit{State: []broker.State{{Key: ledgerPrefix + name}, {Key: positionPrefix + name}}, Owner: owner})
	return err
}

func (k *kind) tearDown(ctx context.Context, name string, owner broker.Owner, l *ledger, dsn string) error {
	conn, err := catalog.Connect(ctx, dsn)
	if pgclient.SQLState(err) == unknownDatabase {
		return nil // its slots went with it
	} else if err != nil {
		return err
	}
	defer hangUp(conn)
	found, err := lookAtSlot(ctx, conn, dsn, l.Slot)
	if err != nil {
		return err
	} else if !l.describes(found.system) {
		return unusable("it is in database %q of system %s, to which the connection string no longer leads", l.Database, l.System)
	}
	if err := k.fence(ctx, name, owner, l, conn.PgConn()); err != nil {
		return err
	}
	if err := k.evictFormerOwner(ctx, name, conn); err != nil {
		return err
	}
	if l.OwnsSlot {
		if err := dropSlot(ctx, conn, l); err != nil {
			return err
		}
	}
	if l.OwnsPublication {
		return catalog.DropPublication(ctx, conn, l.Publication)
	}
	return nil
}
