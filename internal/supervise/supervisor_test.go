package supervise

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

// plan is a definition that says how its job behaves.
type plan struct {
	Does   string
	Detail string
	Paused bool
}

func (p plan) IsPaused() bool { return p.Paused }

type diary struct {
	mu      sync.Mutex
	entries []string
}

func (d *diary) note(entry string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, entry)
}

func (d *diary) take() []string {
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	entries := d.entries
	d.entries = nil
	return entries
}

func (*diary) Admit(_ context.Context, _ string, p plan, _ *plan) error {
	switch p.Does {
	case "nonsense":
		return Invalid("does", "it makes no sense")
	case "retry":
		return broker.Errorf(CodeUnusable, "the database is down")
	}
	return nil
}

func (d *diary) Run(ctx context.Context, job *Job[plan, int]) error {
	d.note("run " + job.Definition.Does)
	switch job.Definition.Does {
	case "retry":
		return errors.New("the database is down")
	case "fail":
		return Permanent(errors.New("the slot is lost"))
	case "panic":
		panic("oops")
	}
	job.Report(Streaming, 7)
	<-ctx.Done()
	d.note("stop " + job.Definition.Does)
	return ctx.Err()
}

func (d *diary) Remove(_ context.Context, _ string, p plan, _ broker.Owner) error {
	if d.note("remove " + p.Does); p.Does == "cling" {
		return errors.New("it cannot be removed")
	}
	return nil
}

type fixture struct {
	*testing.T
	*Supervisor[plan, int]
	diary diary
}

func scenario(t *testing.T, play func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		engine, err := local.Open(local.Options{Dir: "data", FS: simdisk.New(1), JournalFileBytes: 1 << 20})
		if err != nil {
			t.Fatal(err)
		}
		defer engine.Close()
		f := &fixture{T: t}
		f.open(engine)
		defer func() { f.Close() }()
		play(f)
	})
}

func (f *fixture) open(engine broker.Engine) {
	var err error
	if f.Supervisor, err = Open[plan, int](f.Context(), engine, "source", &f.diary, slog.New(slog.DiscardHandler)); err != nil {
		f.Fatal(err)
	}
}

// then checks what an action led to. A job that does not exist has no state.
func (f *fixture) then(err error, state State, entries ...string) {
	f.Helper()
	got := f.diary.take()
	if status, _ := f.Status("a"); err != nil || status.State != state || !slices.Equal(got, entries) {
		f.Fatalf("got %v, state %q and %q; want state %q and %q", err, status.State, got, state, entries)
	}
}

func (f *fixture) set(p plan) error {
	_, err := f.Put(f.Context(), "a", p)
	return err
}

func TestJobFollowsItsDefinitionAcrossRestarts(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.then(f.set(plan{Does: "one"}), Streaming, "run one")
		f.then(f.set(plan{Does: "two"}), Streaming, "stop one", "run two")
		if field, ok := errors.AsType[*FieldError](f.set(plan{Does: "nonsense"})); !ok || field.Path != "does" {
			f.Fatalf("a bad definition gave %v", field)
		}
		f.Close()
		f.open(f.engine)
		f.then(nil, Streaming, "stop two", "run two")
		f.then(f.set(plan{Does: "two", Paused: true}), Paused, "stop two")
		f.then(f.Delete(f.Context(), "a"), "", "remove two")
		f.Close()
		f.open(f.engine)
		f.then(nil, "")
	})
}

func TestFailuresBackOffUnlessTheyArePermanent(t *testing.T) {
	scenario(t, func(f *fixture) {
		if err := f.set(plan{Does: "retry"}); broker.CodeOf(err) != CodeUnusable {
			f.Fatalf("put gave %v", err)
		}
		f.then(f.Declare(f.Context(), "a", plan{Does: "retry"}), Retrying, "run retry")
		time.Sleep(time.Minute)
		if tries := len(f.diary.take()); tries < 10 || tries > 18 {
			f.Fatalf("%d tries in a minute", tries)
		}
		f.then(f.set(plan{Does: "fail"}), Failed, "run fail")
		time.Sleep(time.Hour)
		f.then(f.Restart(f.Context(), "a", nil), Failed, "run fail")
		f.then(f.set(plan{Does: "panic"}), Failed, "run panic")
	})
}

func TestJobStopsWhenItsOwnershipIsTaken(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.then(f.set(plan{Does: "work"}), Streaming, "run work")
		_, err := f.engine.Own(f.Context(), "job/source/a")
		f.then(err, Retrying, "stop work")
	})
}

func TestJobThatCannotBeRemovedKeepsRunning(t *testing.T) {
	scenario(t, func(f *fixture) {
		f.then(f.set(plan{Does: "cling"}), Streaming, "run cling")
		if f.Delete(f.Context(), "a") == nil {
			f.Fatal("deleted")
		}
		f.then(nil, Streaming, "stop cling", "remove cling", "run cling")
	})
}
