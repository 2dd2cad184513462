package cdc

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/catalog"
	"github.com/eventweir/weir/cdc/internal/change"
	"github.com/eventweir/weir/cdc/internal/pgjson"
	"github.com/eventweir/weir/internal/supervise"
)

// The SQLSTATEs that a source acts on.
const (
	noPrivilege     = "42501"
	noRoom          = "53400"
	unknownDatabase = "3D000"
)

// source is one attempt to run a source: set up, take the snapshots owed, stream.
type source struct {
	*kind
	job    *supervise.Job[Definition, Progress]
	spec   *spec
	ledger ledger
	// tables and entries are the publication as it was at set-up.
	tables  []catalog.Table
	entries []catalog.Entry
	types   pgjson.Types

	mu       sync.Mutex
	stored   position
	walEnd   pglogrepl.LSN
	state    supervise.State
	progress Progress
}

// Run implements supervise.Kind.
func (k *kind) Run(ctx context.Context, job *supervise.Job[Definition, Progress]) error {
	spec, err := newSpec(job.Name, job.Definition)
	if err != nil {
		return supervise.Permanent(err)
	}
	for {
		s := &source{kind: k, job: job, spec: spec, state: supervise.Starting}
		if err := s.run(ctx); !errors.Is(err, errTablesChanged) {
			return err
		}
		job.Logger.Info("the publication's tables have changed")
	}
}

func (s *source) run(ctx context.Context) (err error) {
	if s.ledger, err = loadLedger(ctx, s.engine, s.job.Name); err != nil {
		return err
	}
	if s.stored, err = loadPosition(ctx, s.engine, s.job.Name); err != nil {
		return err
	}
	owed, err := s.setUp(ctx)
	if err != nil {
		if s.walEnd != 0 && ctx.Err() == nil { // a source that is stuck shows the WAL that it holds
			s.report(func(*Progress) { s.state = supervise.Retrying })
		}
		return err
	}
	if !s.ledger.Streaming || len(owed) > 0 {
		if err := s.snapshot(ctx, owed); err != nil {
			return err
		}
	}
	return s.stream(ctx, forever)
}

// save commits the ledger with a position.
func (s *source) save(ctx context.Context, at position) error {
	state := []broker.State{s.ledger.state(s.job.Name), at.state(s.job.Name)}
	if _, err := s.engine.Commit(ctx, broker.Commit{State: state, Owner: s.job.Owner}); err != nil {
		return fmt.Errorf("store the source's state: %w", err)
	}
	s.setPosition(at)
	return nil
}

func (s *source) newEncoder() *change.Encoder {
	return change.NewEncoder(s.job.Name + "\x00" + s.ledger.System + "\x00" + s.ledger.Database)
}

// position is durable, and so may be confirmed.
func (s *source) position() position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stored
}

func (s *source) setPosition(at position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored = at
}

// report publishes the progress after update, which runs under s.mu.
func (s *source) report(update func(*Progress)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &s.progress
	update(p)
	p.Slot, p.Publication, p.Events = s.spec.slot, s.spec.publication, s.stored.Events
	if s.stored.LSN != 0 {
		p.LSN, p.LagBytes = s.stored.LSN.String(), int64(max(s.walEnd, s.stored.LSN)-s.stored.LSN)
	}
	s.job.Report(s.state, *p)
}

func (s *source) enterStreaming() {
	s.report(func(p *Progress) { s.state, p.Snapshot, p.Missed = supervise.Streaming, nil, s.ledger.Missed })
}

// contain does for a source's own goroutines what the supervisor does for Run.
func contain(work func() error) func() error {
	return func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = supervise.Permanent(fmt.Errorf("a bug in Weir stopped it: %v\n%s", cause, debug.Stack()))
			}
		}()
		return work()
	}
}

// hangUp closes a connection politely, even when the work on it was cancelled.
func hangUp(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
}
