package supervise

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
)

const (
	// declareTimeout bounds the admission of a declared job.
	declareTimeout = 2 * time.Second
	// proposalTimeout outlasts the takeover from an owner that has died.
	proposalTimeout = 30 * time.Second
)

// Declarer is a Kind with something to make ready for a declared job, even one
// that Admit could not finish with. Declared is called on the job's owner, and
// Run must meet its error too.
type Declarer[D Definition] interface {
	Declared(ctx context.Context, name string, definition D) error
}

// Declare is Put for a job in the configuration file. It leaves an unchanged job
// running. Only a mistake in the definition refuses it: a database that is down
// or silent must not keep Weir from starting.
//
// Any gateway may declare any job, and the last to do so prevails. One that is not
// the owner leaves a proposal in the engine, which needs no gateway to be serving yet.
func (s *Supervisor[D, P]) Declare(ctx context.Context, name string, definition D) error {
	if err := broker.CheckName(s.noun, name); err != nil {
		return err
	}
	r := record[D]{Definition: definition, Declared: true}
	proposing := false
	err := s.exclusively(ctx, name, func(old *Job[D, P]) error {
		if s.checkOwned(ctx, name) == nil {
			err := s.asEditor(ctx, name, s.declaring(ctx, name, r))
			if proposing = broker.CodeOf(err) == broker.CodeNotOwner || err != nil && s.checkOwned(ctx, name) != nil; !proposing {
				return err
			}
		}
		if proposing = !isDeclaredAs(old, r); proposing {
			return s.admitDeclared(ctx, name, old, definition)
		}
		return nil
	})
	if err != nil || !proposing {
		return err
	}
	if err := s.propose(ctx, name, r); err != nil {
		s.logger.Warn("the owner of a declared job has not accepted it yet; send SIGHUP if it does not appear", s.noun, name, "error", err)
	}
	return ctx.Err()
}

func isDeclaredAs[D Definition, P any](job *Job[D, P], r record[D]) bool {
	if job == nil {
		return false
	}
	r.Revision = job.record().Revision
	return r.equal(job.record())
}

func (s *Supervisor[D, P]) admitDeclared(ctx context.Context, name string, old *Job[D, P], definition D) error {
	if err := s.checkRoom(name, old); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, declareTimeout)
	defer cancel()
	if err := s.kind.Admit(brief, name, definition, old.definition()); broker.CodeOf(err) == broker.CodeInvalidConfig {
		return err
	}
	return nil
}

func (s *Supervisor[D, P]) declaring(ctx context.Context, name string, r record[D]) edit[D, P] {
	return func(old *Job[D, P], editor broker.Owner) error {
		if !isDeclaredAs(old, r) {
			if err := s.admitDeclared(ctx, name, old, r.Definition); err != nil {
				return err
			}
			if err := s.replace(ctx, editor, name, old, r); err != nil {
				return err
			}
		}
		if kind, ok := s.kind.(Declarer[D]); ok {
			if err := kind.Declared(ctx, name, r.Definition); err != nil {
				s.logger.Warn("cannot set up a declared job yet", s.noun, name, "error", err)
			}
		}
		return nil
	}
}

func (s *Supervisor[D, P]) proposalKey(name string) string { return "proposed-" + s.key(name) }

// propose stores a declaration for the job's owner, and waits until that has taken it.
func (s *Supervisor[D, P]) propose(ctx context.Context, name string, r record[D]) (err error) {
	ctx, cancel := context.WithTimeout(ctx, proposalTimeout)
	defer cancel()
	key, changed := s.proposalKey(name), make(chan struct{}, 1)
	defer s.engine.WatchState(key, changed)()
	for stored := false; ; {
		if !stored {
			err = s.write(ctx, nil, key, r)
			stored = err == nil
		} else if _, waiting, err := s.read(ctx, key); err == nil && !waiting {
			return s.Sync(ctx)
		}
		select {
		case <-changed:
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		}
	}
}

// acceptProposals declares the proposed jobs that this gateway owns.
func (s *Supervisor[D, P]) acceptProposals(ctx context.Context) error {
	proposals, err := s.readAll(ctx, s.proposalKey(""))
	var accepting sync.WaitGroup
	failures := make(chan error, len(proposals))
	for name, r := range proposals {
		if s.checkOwned(ctx, name) == nil {
			accepting.Go(func() { failures <- s.accept(ctx, name, r) })
		}
	}
	accepting.Wait()
	for range len(failures) {
		err = errors.Join(err, <-failures)
	}
	return err
}

func (s *Supervisor[D, P]) accept(ctx context.Context, name string, r record[D]) error {
	err := s.change(ctx, name, s.declaring(ctx, name, r))
	if code := broker.CodeOf(err); code == broker.CodeInvalidConfig || code == broker.CodeLimitReached {
		s.logger.Error("refused a job that another gateway declares", s.noun, name, "error", err)
	} else if err != nil {
		return err
	}
	// One that has replaced it meanwhile is for the next round.
	if latest, found, err := s.read(ctx, s.proposalKey(name)); err != nil || !found || !latest.equal(r) {
		return err
	}
	_, err = s.engine.Commit(ctx, broker.Commit{State: []broker.State{{Key: s.proposalKey(name)}}})
	return err
}
