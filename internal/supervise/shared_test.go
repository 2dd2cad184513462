package supervise

import (
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/testfleet"
)

// spreading runs the job that does "everywhere" on every gateway.
type spreading struct{ *diary }

func (spreading) Spread(p plan) bool { return p.Does == "everywhere" }

func (spreading) CanRevise(running, next plan) bool {
	return running.Does == "everywhere" && next.Does == "everywhere"
}

// twoGateways plays on the gateways "a", which owns everything at first, and "b".
func twoGateways(t *testing.T, play func(fleet *testfleet.Fleet, a, b *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		engine, err := local.Open(local.Options{Dir: "data", FS: simdisk.New(1), JournalFileBytes: 1 << 20})
		if err != nil {
			t.Fatal(err)
		}
		defer engine.Close()
		fleet := testfleet.New(engine)
		fleet.MoveTo("a")
		open := func(url string) *fixture {
			f := &fixture{T: t}
			if f.Supervisor, err = Open(t.Context(), fleet.Gateway(url), "job", spreading{&f.diary}, slog.New(slog.DiscardHandler)); err != nil {
				t.Fatal(err)
			}
			return f
		}
		a, b := open("a"), open("b")
		defer a.Close()
		defer b.Close()
		play(fleet, a, b)
	})
}

func (f *fixture) did(err error, want ...string) {
	f.Helper()
	if got := f.diary.take(); err != nil || !slices.Equal(got, want) {
		f.Fatalf("got %q and the error %v; want %q", got, err, want)
	}
}

func TestJobRunsOnItsOwnerAloneAndMovesWithIt(t *testing.T) {
	twoGateways(t, func(fleet *testfleet.Fleet, a, b *fixture) {
		if _, err := b.Put(a.Context(), "j", plan{Does: "work"}); broker.CodeOf(err) != broker.CodeNotOwner {
			a.Fatalf("a change away from the owner: %v", err)
		}
		_, err := a.Put(a.Context(), "j", plan{Does: "work"})
		a.did(err, "run work")
		b.did(nil)

		fleet.MoveTo("b")
		a.did(nil, "stop work")
		b.did(nil, "run work")
		if status, _ := a.Status("j"); !status.Remote || status.LastError != "" {
			a.Errorf("the former owner reports %+v", status)
		}
		b.did(b.Delete(b.Context(), "j"), "stop work", "remove work")
		fleet.MoveTo("a")
		if a.did(nil); a.Has("j") {
			a.Error("the other gateway still has the deleted job")
		}
	})
}

func TestFormerOwnerCannotBringBackADeletedJob(t *testing.T) {
	twoGateways(t, func(fleet *testfleet.Fleet, a, b *fixture) {
		_, err := a.Put(a.Context(), "j", plan{Does: "work", Paused: true})
		a.did(err)
		err = a.Amend(a.Context(), "j", func(p *plan) { // which is where it is paused
			fleet.MoveTo("b")
			b.did(b.Delete(b.Context(), "j"), "remove work")
			p.Paused = false
		})
		if broker.CodeOf(err) != broker.CodeNotOwner {
			a.Errorf("the former owner's change returned %v", err)
		}
		b.did(nil)
	})
}

func TestLastDeclarationPrevailsWhicheverGatewayMakesIt(t *testing.T) {
	twoGateways(t, func(_ *testfleet.Fleet, a, b *fixture) {
		ctx := a.Context()
		if err := b.Declare(ctx, "j", plan{Does: "nonsense"}); broker.CodeOf(err) != broker.CodeInvalidConfig {
			a.Fatalf("a mistake away from the owner: %v", err)
		}
		a.did(b.Declare(ctx, "j", plan{Does: "old"}), "run old")
		a.did(a.Declare(ctx, "j", plan{Does: "old"}))
		a.did(b.Declare(ctx, "j", plan{Does: "old"}))
		a.did(b.Declare(ctx, "j", plan{Does: "new"}), "stop old", "run new")
		b.did(nil)
		if status, _ := b.Status("j"); status.Definition.Does != "new" || !status.Declared {
			a.Errorf("the declaring gateway reports %+v", status)
		}
	})
}

func TestRevisedJobKeepsRunningEverywhere(t *testing.T) {
	twoGateways(t, func(_ *testfleet.Fleet, a, b *fixture) {
		_, err := a.Put(a.Context(), "j", plan{Does: "everywhere"})
		a.did(err, "run everywhere")
		b.did(nil, "run everywhere")
		_, err = a.Put(a.Context(), "j", plan{Does: "everywhere", Detail: "more"})
		for _, f := range []*fixture{a, b} {
			f.did(err)
			status, _ := f.Status("j")
			if job := f.job("j"); len(job.Revised()) != 1 || job.Latest().Detail != "more" || status.Definition.Detail != "more" {
				f.Errorf("the job follows %+v, and shows %+v", job.Latest(), status.Definition)
			}
		}
		a.did(a.Amend(a.Context(), "j", func(p *plan) { p.Paused = true }), "stop everywhere")
		b.did(nil, "stop everywhere")
		a.did(a.Amend(a.Context(), "j", func(p *plan) { p.Paused = false }), "run everywhere")
		b.did(nil, "run everywhere")
	})
}

func TestSpreadJobStartsRestartsAndStopsEverywhere(t *testing.T) {
	twoGateways(t, func(_ *testfleet.Fleet, a, b *fixture) {
		_, err := a.Put(a.Context(), "j", plan{Does: "everywhere"})
		a.did(err, "run everywhere")
		b.did(nil, "run everywhere")
		a.did(a.Restart(a.Context(), "j", nil), "stop everywhere", "run everywhere")
		b.did(nil, "stop everywhere", "run everywhere")
		a.did(a.Delete(a.Context(), "j"), "stop everywhere", "remove everywhere")
		b.did(nil, "stop everywhere")
	})
}
