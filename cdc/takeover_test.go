package cdc

import (
	"context"
	"testing"

	"github.com/eventweir/weir/broker"
)

// pausingEngine calls pause after each read of state and each commit.
type pausingEngine struct {
	broker.Engine
	pause func(after string)
}

func (e pausingEngine) State(ctx context.Context, prefix string) ([]broker.State, error) {
	defer e.pause("reading")
	return e.Engine.State(ctx, prefix)
}

func (e pausingEngine) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	defer e.pause("committing")
	return e.Engine.Commit(ctx, c)
}

func TestAGatewayThatPausesInADeleteSparesTheNextSourceOfThatName(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"reading", "committing"} {
		t.Run("after "+step, func(t *testing.T) {
			f := newFixture(t, itemsSQL)
			f.service.kind.shared = true
			f.capture(ordered("items"))
			f.setPaused(true)
			owner, err := f.engine.Own(t.Context(), f.service.OwnedAs("db"))
			f.must(err)
			defer owner.Release()

			former, paused := *f.service.kind, false
			former.engine = pausingEngine{f.engine, func(after string) {
				if after == step && !paused {
					paused = true
					f.must(f.service.Delete(t.Context(), "db"))
					f.capture(ordered("items"))
				}
			}}
			if former.Remove(t.Context(), "db", f.complete(ordered("items")), owner) == nil {
				t.Error("the former owner finished its delete")
			}
			f.expectFootprint("slot:" + f.slot + " " + f.slot + " " + f.slot + ":items")
			f.exec("INSERT INTO items VALUES (1, 'a')")
			f.expect("all", `create public.items:1 null {"id":1,"v":"a"}`)
		})
	}
}
