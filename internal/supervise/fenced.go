package supervise

import (
	"context"

	"github.com/eventweir/weir/broker"
)

// Fenced returns an engine that changes nothing once owner is lost, for clearing
// up after a job: a gateway that paused meanwhile must not wake and erase what a
// new job of the same name has stored.
func Fenced(engine broker.Engine, owner broker.Owner) broker.Engine { return fenced{engine, owner} }

type fenced struct {
	broker.Engine
	owner broker.Owner
}

func (f fenced) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	c.Owner = f.owner
	return f.Engine.Commit(ctx, c)
}

// DeleteTopic cannot be fenced itself. But a commit that succeeds shows that the
// id was looked up before any successor could create a topic of its own.
func (f fenced) DeleteTopic(ctx context.Context, id broker.TopicID) error {
	if _, err := f.Commit(ctx, broker.Commit{State: []broker.State{{Key: "fence"}}}); err != nil {
		return err
	}
	return f.Engine.DeleteTopic(ctx, id)
}
