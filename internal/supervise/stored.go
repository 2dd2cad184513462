package supervise

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

// record is a job as it is stored.
type record[D any] struct {
	Definition D `json:"definition"`
	// Declared says that it was last set by the configuration file.
	Declared bool `json:"declared,omitempty"`
	// Revision is new whenever a job that is spread must stop and start.
	Revision string `json:"revision,omitempty"`
}

func (r record[D]) equal(other record[D]) bool {
	a, errA := json.Marshal(r)
	b, errB := json.Marshal(other)
	return errA == nil && errB == nil && string(a) == string(b)
}

func (s *Supervisor[D, P]) key(name string) string { return broker.JobName(s.noun, name) }

// readAll returns the records whose keys begin with prefix, by the rest of the key.
func (s *Supervisor[D, P]) readAll(ctx context.Context, prefix string) (map[string]record[D], error) {
	states, err := s.engine.State(ctx, prefix)
	records := make(map[string]record[D], len(states))
	for _, state := range states {
		var r record[D]
		if err := json.Unmarshal(state.Value, &r); err != nil {
			return nil, fmt.Errorf("read the definition of %s: %w", state.Key, err)
		}
		records[strings.TrimPrefix(state.Key, prefix)] = r
	}
	return records, err
}

func (s *Supervisor[D, P]) read(ctx context.Context, key string) (r record[D], found bool, err error) {
	records, err := s.readAll(ctx, key)
	r, found = records[""]
	return r, found, err
}

func (s *Supervisor[D, P]) write(ctx context.Context, owner broker.Owner, key string, r record[D]) error {
	value, err := json.Marshal(r)
	if err == nil {
		_, err = s.engine.Commit(ctx, broker.Commit{State: []broker.State{{Key: key, Value: value}}, Owner: owner})
	}
	return err
}

// follow keeps the jobs in line with what any gateway stores, until ctx ends.
func (s *Supervisor[D, P]) follow(ctx context.Context) {
	defer s.engine.WatchState(s.key(""), s.stale)()
	defer s.engine.WatchState(s.proposalKey(""), s.stale)()
	defer s.engine.WatchLocations(s.stale)()
	for {
		var retry <-chan time.Time
		if errors.Join(s.Sync(ctx), s.acceptProposals(ctx)) != nil {
			retry = time.After(time.Second)
		}
		select {
		case <-s.stale:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

// Sync makes Names and Status reflect every change that any gateway has finished.
// They do so by themselves a moment later.
func (s *Supervisor[D, P]) Sync(ctx context.Context) error {
	stored, err := s.readAll(ctx, s.key(""))
	if err != nil {
		return err
	}
	var differing []string
	for _, name := range s.Names() {
		if _, ok := stored[name]; !ok {
			differing = append(differing, name)
		}
	}
	for name, r := range stored {
		if job := s.job(name); job == nil || !r.equal(job.record()) {
			differing = append(differing, name)
		}
	}
	failures := make([]error, len(differing))
	var adopting sync.WaitGroup // at once, since a job may be slow to stop
	for i, name := range differing {
		adopting.Go(func() { failures[i] = s.exclusively(ctx, name, func(*Job[D, P]) error { return nil }) })
	}
	adopting.Wait()
	return errors.Join(failures...)
}

// adopt replaces a job with what is stored, if that differs. See exclusively.
func (s *Supervisor[D, P]) adopt(ctx context.Context, name string) error {
	r, found, err := s.read(ctx, s.key(name))
	switch job := s.job(name); {
	case err != nil:
	case !found:
		job.stop()
		s.forget(name)
	case job == nil || !r.equal(job.record()):
		s.succeed(name, job, r)
	}
	return err
}

// checkCurrent keeps a new owner from running a definition that the last has
// changed or deleted.
func (s *Supervisor[D, P]) checkCurrent(ctx context.Context, job *Job[D, P]) error {
	r, found, err := s.read(ctx, s.key(job.Name))
	if err == nil && (!found || !r.equal(job.record())) {
		watch.Notify(s.stale)
		return errors.New("its definition has just changed")
	}
	return err
}
