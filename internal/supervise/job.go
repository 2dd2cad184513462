package supervise

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
)

// State is what a job is doing.
type State string

// The states. A job reports Snapshotting and Streaming itself.
const (
	Starting     State = "starting"
	Snapshotting State = "snapshotting"
	Streaming    State = "streaming"
	Retrying     State = "retrying"
	Paused       State = "paused"
	Failed       State = "failed"
)

// The pause before a job runs again doubles between these bounds, and starts
// over after a run that lasted longer than the greater.
const minPause, maxPause = 100 * time.Millisecond, 10 * time.Second

// warningInterval spaces the log lines of a job's warnings.
const warningInterval = 10 * time.Second

// Status describes a job.
type Status[D, P any] struct {
	Name string
	// Definition still holds its secrets.
	Definition D
	// Declared says that the definition came from the configuration file.
	Declared bool
	// Remote says that the job is another gateway's to run, and that only that
	// one knows the rest.
	Remote   bool
	State    State
	Since    time.Time
	Progress P
	// LastError stays after the job has recovered from it.
	LastError   string
	LastErrorAt time.Time
}

// Job is what a Kind runs.
type Job[D Definition, P any] struct {
	Name       string
	Definition D
	// Owner fences the job's commits. It is new for each Run, and nil for a job
	// that is spread.
	Owner  broker.Owner
	Logger *slog.Logger

	cancel  context.CancelFunc
	done    chan struct{}
	revised chan struct{}

	mu       sync.Mutex
	stored   record[D]
	current  Status[D, P]
	warnedAt time.Time
}

// Report says what the job is doing and how far it has come. It is cheap. The
// job must not change what progress points to afterwards.
func (j *Job[D, P]) Report(state State, progress P) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.enter(state)
	j.current.Progress = progress
}

// Warn makes a problem that does not stop the job its last error, and logs it
// unless it has logged another just before.
func (j *Job[D, P]) Warn(problem error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := time.Now()
	j.current.LastError, j.current.LastErrorAt = problem.Error(), now
	if now.Sub(j.warnedAt) >= warningInterval {
		j.warnedAt = now
		j.Logger.Warn("met a problem, and goes on", "error", problem)
	}
}

func (j *Job[D, P]) enter(state State) {
	if j.current.State != state {
		j.current.State, j.current.Since = state, time.Now()
	}
}

func (j *Job[D, P]) status() Status[D, P] {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.current
}

func (j *Job[D, P]) record() record[D] {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.stored
}

func (j *Job[D, P]) setRemote(remote bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.current.Remote = remote; remote {
		j.enter(Starting)
	}
}

func (j *Job[D, P]) definition() *D {
	if j == nil {
		return nil
	}
	return new(j.Latest())
}

func (j *Job[D, P]) stop() {
	if j != nil {
		j.cancel()
		<-j.done
	}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that running again cannot cure. The job is then
// Failed until it is changed or restarted, so the text should give the remedy.
func Permanent(err error) error { return permanentError{err} }

// isPermanent reports whether err came from Permanent.
func isPermanent(err error) bool {
	_, is := errors.AsType[permanentError](err)
	return is
}

func (s *Supervisor[D, P]) start(name string, r record[D]) {
	ctx, cancel := context.WithCancel(context.Background())
	job := &Job[D, P]{
		Name: name, Definition: r.Definition, Logger: s.logger.With(s.noun, name),
		stored: r, cancel: cancel, done: make(chan struct{}), revised: make(chan struct{}, 1),
		current: Status[D, P]{Name: name, Definition: r.Definition, Declared: r.Declared},
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.jobs[name]; old != nil {
		job.current.Progress = old.status().Progress
	}
	if s.jobs[name] = job; s.closed || r.Definition.IsPaused() {
		job.enter(Paused)
		close(job.done)
		return
	}
	job.enter(Starting)
	go func() {
		defer close(job.done)
		s.keepRunning(ctx, job)
	}()
}

func (s *Supervisor[D, P]) keepRunning(ctx context.Context, job *Job[D, P]) {
	moved := make(chan struct{}, 1)
	defer s.engine.WatchLocations(moved)()
	isHere := func() bool { return s.spreads(job.Definition) || s.checkOwned(ctx, job.Name) == nil }
	// await waits until the job is this gateway's to run, or until it is not.
	await := func(here bool) {
		for isHere() != here && ctx.Err() == nil {
			job.setRemote(here)
			select {
			case <-moved:
			case <-time.After(maxPause): // Locate may have failed for another reason
			case <-ctx.Done():
			}
		}
		if ctx.Err() == nil {
			job.setRemote(!here)
		}
	}
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		if await(true); ctx.Err() != nil {
			return
		}
		began := time.Now()
		err := s.runOnce(ctx, job)
		switch {
		case ctx.Err() != nil:
			return
		case !isHere(): // whatever it met, it was handed over
			pause = minPause
			continue
		}
		if job.noteFailure(err); isPermanent(err) {
			await(false)
			continue
		}
		if time.Since(began) > maxPause {
			pause = minPause
		}
		select {
		case <-ctx.Done():
			return
		case <-moved:
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

// runOnce contains a panic, since one job's bug must not take the gateway down.
func (s *Supervisor[D, P]) runOnce(ctx context.Context, job *Job[D, P]) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if job.Definition = job.Latest(); !s.spreads(job.Definition) {
		owner, err := s.engine.Own(ctx, s.key(job.Name))
		if err != nil {
			return err
		}
		job.Owner = owner
		var watching sync.WaitGroup
		watching.Go(func() { <-owner.Lost(); cancel() })
		defer watching.Wait()
		defer owner.Release()
		if err := s.checkCurrent(ctx, job); err != nil {
			return err
		}
	}
	defer func() {
		if cause := recover(); cause != nil {
			job.Logger.Error("the job panicked", "cause", cause, "stack", string(debug.Stack()))
			err = Permanent(fmt.Errorf("a bug in Weir stopped it: %v", cause))
		}
	}()
	if err := s.kind.Run(ctx, job); err != nil {
		return err
	}
	return errors.New("it stopped unexpectedly")
}

func (j *Job[D, P]) noteFailure(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	repeated := j.current.State == Retrying && j.current.LastError == err.Error()
	j.current.LastError, j.current.LastErrorAt = err.Error(), time.Now()
	if isPermanent(err) {
		j.enter(Failed)
		j.Logger.Error("failed, and needs attention", "error", err)
	} else if j.enter(Retrying); !repeated {
		j.Logger.Warn("failed, and will be tried again", "error", err)
	}
}
