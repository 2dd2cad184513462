package supervise

import "github.com/eventweir/weir/internal/watch"

// Reviser is a Kind whose jobs take some changes without being stopped.
type Reviser[D Definition] interface {
	// CanRevise reports whether a job that runs one definition can go on with the next.
	CanRevise(running, next D) bool
}

// Revised signals that Latest has changed. Job.Definition stays as it was when Run began.
func (j *Job[D, P]) Revised() <-chan struct{} { return j.revised }

// Latest returns the definition that the job should now follow.
func (j *Job[D, P]) Latest() D { return j.record().Definition }

func (s *Supervisor[D, P]) canRevise(job *Job[D, P], next D) bool {
	kind, ok := s.kind.(Reviser[D])
	if !ok || job == nil || next.IsPaused() {
		return false
	}
	status := job.status()
	return status.State != Paused && status.State != Failed && kind.CanRevise(status.Definition, next)
}

// succeed runs a stored record in place of old, which may be nil.
func (s *Supervisor[D, P]) succeed(name string, old *Job[D, P], r record[D]) {
	if !s.canRevise(old, r.Definition) || old.record().Revision != r.Revision {
		old.stop()
		s.start(name, r)
		return
	}
	old.mu.Lock()
	defer old.mu.Unlock()
	old.stored, old.current.Definition, old.current.Declared = r, r.Definition, r.Declared
	watch.Notify(old.revised)
}
