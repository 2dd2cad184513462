// Package cdc turns the changes of Postgres tables into events, by logical
// replication.
//
// While a source's slot lives, each committed change yields one event:
//
//   - Events and the position after them are one Commit, and a source resumes
//     from that position, never from the slot's.
//   - Postgres hears only of positions that are durable.
//   - A snapshot is stored at the point in the stream at which it was taken.
//   - A slot that cannot continue from the position is never replaced unasked.
//
// One goroutine reads and encodes while another commits; an outbox of bounded
// size lies between them. A third tells Postgres the position.
package cdc

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/catalog"
	"github.com/eventweir/weir/internal/supervise"
)

// Options configures a Service. Only Engine is required.
type Options struct {
	Engine broker.Engine
	// TopicDefaults are the settings of the topics that sources create.
	TopicDefaults broker.TopicConfig
	// Shared says that other gateways use the engine too.
	Shared bool
	Logger *slog.Logger
}

// Service runs the sources.
type Service struct {
	*supervise.Supervisor[Definition, Progress]
	kind *kind
}

// Open starts the stored sources.
func Open(ctx context.Context, opts Options) (*Service, error) {
	return open(ctx, opts, defaultTuning())
}

func open(ctx context.Context, opts Options, tuning tuning) (*Service, error) {
	k := &kind{
		engine: opts.Engine, tuning: tuning, shared: opts.Shared,
		topicDefaults: cmp.Or(opts.TopicDefaults, opts.Engine.TopicDefaults()),
		logger:        cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
	}
	supervisor, err := supervise.Open(ctx, k.engine, "source", k, k.logger)
	if err != nil {
		return nil, err
	}
	return &Service{Supervisor: supervisor, kind: k}, nil
}

// Put is Update with a definition that is known already.
func (s *Service) Put(ctx context.Context, name string, d Definition) (created bool, err error) {
	return s.Update(ctx, name, func(*Definition) (Definition, error) { return d, nil })
}

// Update is the supervisor's, but gives the source a moment to get its slot, so
// that a change made right afterwards is captured as one.
func (s *Service) Update(ctx context.Context, name string, define func(previous *Definition) (Definition, error)) (created bool, err error) {
	const patience, pollEvery = 2 * time.Second, 2 * time.Millisecond
	created, err = s.Supervisor.Update(ctx, name, define)
	for deadline := time.Now().Add(patience); err == nil && ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(pollEvery) {
		if status, _ := s.Status(name); status.State != supervise.Starting {
			break
		}
	}
	return created, err
}

// DryRun checks a definition as Put does, changes nothing, and returns the SQL
// that would set its publication up. The slot is not part of that: only the
// session that creates it gets its snapshot.
func (s *Service) DryRun(ctx context.Context, name string, d Definition) (sql []string, err error) {
	if err := broker.CheckName("source", name); err != nil {
		return nil, err
	}
	spec, l, err := s.kind.load(ctx, name, d)
	if err != nil {
		return nil, err
	}
	plan, err := s.kind.check(ctx, spec, l, d.Postgres)
	return plan.SQL, err
}

// Snapshot has tables read again, or with none, those that the definition
// snapshots. It is also the consent to replace a slot that is of no use by now,
// in which case the latter are read too. It returns once the request is durable.
func (s *Service) Snapshot(ctx context.Context, name string, tables []string) error {
	names, err := parseTables("tables", tables)
	if err != nil {
		return err
	}
	return s.Restart(ctx, name, func(d Definition, owner broker.Owner) error {
		return s.kind.requestSnapshot(ctx, name, d, owner, names)
	})
}

func (k *kind) requestSnapshot(ctx context.Context, name string, d Definition, owner broker.Owner, tables []catalog.Name) error {
	s, l, err := k.load(ctx, name, d)
	if err != nil {
		return err
	}
	wanted := s.snapshots
	if len(tables) > 0 {
		// The preflight then checks that they are captured and may be read.
		s.snapshot = append(s.snapshot, tables...)
		wanted = func(table catalog.Name) bool { return slices.Contains(tables, table) }
	}
	plan, err := k.check(ctx, s, l, d.Postgres)
	if err != nil {
		return err
	} else if !l.exists() {
		return unusable("source %q has not started yet; ask again once it has", name)
	}
	for _, table := range plan.Tables {
		if wanted(table.Name) && !slices.Contains(l.Requested, table.OID) {
			l.Requested = append(l.Requested, table.OID)
		}
	}
	if l.MayReplaceSlot, err = k.slotIsUseless(ctx, name, &l, d.Postgres); err != nil {
		return err
	}
	return k.saveLedger(ctx, name, owner, &l)
}
