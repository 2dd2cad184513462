// Package supervise keeps long-running jobs alive: sources, enrichers, rules and connectors.
//
// A job is a name and a definition, stored as keyed state. The supervisor owns
// the name, runs the job, runs it again after a pause when it fails, and stops
// it before its definition changes. A job keeps its own position in the commits
// it makes, under its Owner, so it can be stopped at any instant.
//
// Where gateways share an engine, each knows every definition and runs the jobs
// that it owns. Only a job's owner changes it: the others fail with
// broker.CodeNotOwner, and follow what is stored.
package supervise

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/eventweir/weir/broker"
)

// The failures of jobs.
const (
	CodeNotFound broker.Code = "job_not_found"
	// CodeUnusable means that a definition is well formed, but that what it
	// depends on, such as a database, is not set up for it.
	CodeUnusable broker.Code = "unusable"
)

// MaxJobs bounds the jobs of one kind.
const MaxJobs = 256

// Definition is a job's settings. It is stored as JSON, secrets included.
type Definition interface {
	IsPaused() bool
}

// Kind is one sort of job, with definitions of type D and progress of type P.
type Kind[D Definition, P any] interface {
	// Admit refuses a definition, or makes ready what must exist the moment it is
	// accepted. Previous is nil for a new job, and otherwise still running.
	// CodeInvalidConfig says that the definition is wrong in itself; any other
	// error may pass, and Run must meet it too.
	Admit(ctx context.Context, name string, definition D, previous *D) error
	// Run works until ctx ends or it fails. See Permanent.
	Run(ctx context.Context, job *Job[D, P]) error
	// Remove frees what a stopped job holds. If it fails, the job stays. See Fenced.
	Remove(ctx context.Context, name string, definition D, owner broker.Owner) error
}

// Spreader is a Kind some of whose jobs run on every gateway at once. Such a job
// has no Owner, and owns finer names itself. The gateway that owns its name still
// admits and removes it; the others start and stop it a moment later.
type Spreader[D Definition] interface {
	Spread(definition D) bool
}

// Supervisor runs the jobs of one kind. It is safe for concurrent use.
type Supervisor[D Definition, P any] struct {
	noun   string
	kind   Kind[D, P]
	engine broker.Engine
	logger *slog.Logger

	stale         chan struct{} // asks follow to look at what is stored
	stopFollowing func()

	mu       sync.Mutex
	jobs     map[string]*Job[D, P]
	changing map[string]chan struct{} // closed when the change to that name ends
	closed   bool
}

// Open starts the stored jobs of a kind. Noun names it, as in "source".
func Open[D Definition, P any](ctx context.Context, engine broker.Engine, noun string, kind Kind[D, P], logger *slog.Logger) (*Supervisor[D, P], error) {
	s := &Supervisor[D, P]{
		noun: noun, kind: kind, engine: engine, logger: logger,
		jobs: map[string]*Job[D, P]{}, changing: map[string]chan struct{}{}, stale: make(chan struct{}, 1),
	}
	stored, err := s.readAll(ctx, s.key(""))
	if err != nil {
		return nil, err
	}
	for name, r := range stored {
		s.start(name, r)
	}
	following, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var follower sync.WaitGroup
	follower.Go(func() { s.follow(following) })
	s.stopFollowing = func() { cancel(); follower.Wait() }
	return s, nil
}

// OwnedAs returns the name under which a job is owned.
func (s *Supervisor[D, P]) OwnedAs(name string) string { return s.key(name) }

func (s *Supervisor[D, P]) spreads(definition D) bool {
	kind, ok := s.kind.(Spreader[D])
	return ok && kind.Spread(definition)
}

// Put creates a job or replaces its definition, and starts it afresh.
func (s *Supervisor[D, P]) Put(ctx context.Context, name string, definition D) (created bool, err error) {
	return s.Update(ctx, name, func(*D) (D, error) { return definition, nil })
}

// Update is Put for a definition that depends on the previous one, which is nil
// for a new job and must not be modified. No other change comes in between.
func (s *Supervisor[D, P]) Update(ctx context.Context, name string, define func(previous *D) (D, error)) (created bool, err error) {
	err = s.change(ctx, name, func(old *Job[D, P], editor broker.Owner) error {
		created = old == nil
		definition, err := define(old.definition())
		if err != nil {
			return err
		}
		if err := s.checkRoom(name, old); err != nil {
			return err
		}
		if err := s.kind.Admit(ctx, name, definition, old.definition()); err != nil {
			return err
		}
		return s.replace(ctx, editor, name, old, record[D]{Definition: definition})
	})
	return created, err
}

// Amend changes a job in a way that needs no admission, so that it can be
// paused while what it depends on is down.
func (s *Supervisor[D, P]) Amend(ctx context.Context, name string, amend func(*D)) error {
	return s.change(ctx, name, func(old *Job[D, P], editor broker.Owner) error {
		if old == nil {
			return s.errNotFound(name)
		}
		r := old.record()
		amend(&r.Definition)
		return s.replace(ctx, editor, name, old, r)
	})
}

func (s *Supervisor[D, P]) checkRoom(name string, old *Job[D, P]) error {
	if old == nil && len(s.Names()) >= MaxJobs {
		return broker.Errorf(broker.CodeLimitReached, "cannot create %s %q: there are %d, the limit; delete one", s.noun, name, MaxJobs)
	}
	return nil
}

// replace stores a record and runs it in place of old, which may be nil.
func (s *Supervisor[D, P]) replace(ctx context.Context, editor broker.Owner, name string, old *Job[D, P], r record[D]) error {
	if r.Revision = ""; s.canRevise(old, r.Definition) {
		r.Revision = old.record().Revision
	} else if s.spreads(r.Definition) {
		r.Revision = rand.Text()
	}
	return s.store(ctx, editor, name, old, r)
}

func (s *Supervisor[D, P]) store(ctx context.Context, editor broker.Owner, name string, old *Job[D, P], r record[D]) error {
	if err := s.write(context.WithoutCancel(ctx), editor, s.key(name), r); broker.CodeOf(err) == broker.CodeFenced {
		return s.errNotOwner(name)
	} else if err != nil {
		return err
	}
	s.succeed(name, old, r)
	return nil
}

// Restart stops a job, calls between if that is not nil, and starts the job
// again whatever it returns. It is how a failed job gets another try. Between
// is given the job's ownership, to fence its commits.
func (s *Supervisor[D, P]) Restart(ctx context.Context, name string, between func(D, broker.Owner) error) error {
	return s.change(ctx, name, func(job *Job[D, P], editor broker.Owner) error {
		if job == nil {
			return s.errNotFound(name)
		}
		if r := job.record(); between == nil && s.spreads(r.Definition) {
			r.Revision = rand.Text() // which restarts it everywhere
			return s.store(ctx, editor, name, job, r)
		}
		job.stop()
		defer s.start(name, job.record())
		if between == nil {
			return nil
		}
		return s.asOwner(ctx, name, func(owner broker.Owner) error { return between(job.Latest(), owner) })
	})
}

// Delete stops a job, frees what it holds and forgets it.
func (s *Supervisor[D, P]) Delete(ctx context.Context, name string) error {
	return s.change(ctx, name, func(job *Job[D, P], _ broker.Owner) error {
		if job == nil {
			return s.errNotFound(name)
		}
		job.stop()
		err := s.asOwner(ctx, name, func(owner broker.Owner) error {
			if err := s.kind.Remove(ctx, name, job.Latest(), owner); err != nil {
				return err
			}
			_, err := s.engine.Commit(context.WithoutCancel(ctx), broker.Commit{State: []broker.State{{Key: s.key(name)}}, Owner: owner})
			return err
		})
		if err != nil {
			s.start(name, job.record())
			return err
		}
		s.forget(name)
		return nil
	})
}

func (s *Supervisor[D, P]) forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.jobs, name)
}

// asOwner runs do with the ownership of a job that is stopped.
func (s *Supervisor[D, P]) asOwner(ctx context.Context, name string, do func(broker.Owner) error) error {
	owner, err := s.engine.Own(ctx, s.key(name))
	if err != nil {
		return err
	}
	defer owner.Release()
	return do(owner)
}

// change runs do on the job's owner, while no other change is made to the name.
// The job is nil if there is none.
func (s *Supervisor[D, P]) change(ctx context.Context, name string, do edit[D, P]) error {
	if err := broker.CheckName(s.noun, name); err != nil {
		return err
	}
	return s.exclusively(ctx, name, func(*Job[D, P]) error {
		if err := s.checkOwned(ctx, name); err != nil {
			return err
		}
		return s.asEditor(ctx, name, do)
	})
}

// edit changes a job. Editor fences what it stores.
type edit[D Definition, P any] func(job *Job[D, P], editor broker.Owner) error

// asEditor runs do with the ownership of a job's definition, and the job as it
// then is. That moves with the job's own, which a running job cannot spare.
func (s *Supervisor[D, P]) asEditor(ctx context.Context, name string, do edit[D, P]) error {
	editor, err := s.engine.Own(ctx, broker.JobName(s.noun+"-definition", name))
	if err != nil {
		return err
	}
	defer editor.Release()
	if err := s.adopt(ctx, name); err != nil {
		return err
	}
	return do(s.job(name), editor)
}

func (s *Supervisor[D, P]) checkOwned(ctx context.Context, name string) error {
	gateway, err := s.engine.Locate(ctx, s.key(name))
	if err == nil && !gateway.IsSelf() {
		return s.errNotOwner(name)
	}
	return err
}

func (s *Supervisor[D, P]) errNotOwner(name string) error {
	return broker.Errorf(broker.CodeNotOwner, "%s %q belongs to another gateway; retry", s.noun, name)
}

// exclusively runs do alone among those for the name, with the job as it is stored.
func (s *Supervisor[D, P]) exclusively(ctx context.Context, name string, do func(*Job[D, P]) error) error {
	s.mu.Lock()
	for other := s.changing[name]; other != nil; other = s.changing[name] {
		s.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return ctx.Err()
		}
		s.mu.Lock()
	}
	closed, done := s.closed, make(chan struct{})
	s.changing[name] = done
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.changing, name)
		close(done)
	}()
	if closed {
		return broker.Errorf(broker.CodeUnavailable, "Weir is shutting down; retry once it is back")
	}
	if err := s.adopt(ctx, name); err != nil {
		return err
	}
	return do(s.job(name))
}

func (s *Supervisor[D, P]) job(name string) *Job[D, P] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobs[name]
}

func (s *Supervisor[D, P]) errNotFound(name string) error {
	return broker.Errorf(CodeNotFound, "%s %q does not exist", s.noun, name)
}

// Status describes a job.
func (s *Supervisor[D, P]) Status(name string) (Status[D, P], error) {
	job := s.job(name)
	if job == nil {
		return Status[D, P]{}, s.errNotFound(name)
	}
	return job.status(), nil
}

// Has reports whether there is a job of that name.
func (s *Supervisor[D, P]) Has(name string) bool { return s.job(name) != nil }

// Names lists the jobs, sorted.
func (s *Supervisor[D, P]) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.jobs))
}

// Close stops every job and waits for it.
func (s *Supervisor[D, P]) Close() {
	s.stopFollowing()
	s.mu.Lock()
	s.closed = true
	jobs := slices.Collect(maps.Values(s.jobs))
	s.mu.Unlock()
	var stopping sync.WaitGroup
	for _, job := range jobs {
		stopping.Go(job.stop)
	}
	stopping.Wait()
}
