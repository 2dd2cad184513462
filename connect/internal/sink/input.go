package sink

import (
	"context"
	"fmt"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/filter"
	"github.com/eventweir/weir/internal/supervise"
)

// maxNameBytes leaves room for the names that are derived from a sink's.
const maxNameBytes = 200

// Input is the part of a sink's definition that says what it reads.
type Input struct {
	Topics []string `json:"topics" example:"orders"`
	// Where a new sink begins. The default is earliest.
	Start string `json:"start,omitempty" enums:"earliest,latest"`
	// A CEL expression. Events for which it is false are passed over.
	Filter string `json:"filter,omitempty"`
}

// Validate finds the mistakes that need no I/O.
func (in Input) Validate() error {
	if len(in.Topics) == 0 {
		return supervise.Invalid("topics", `name the topics to read, as in ["orders"]`)
	}
	for i, topic := range in.Topics {
		if err := broker.CheckName("topic", topic); err != nil {
			return supervise.Invalid(fmt.Sprintf("topics[%d]", i), "%v", err)
		}
	}
	if in.Start != "" && in.Start != "earliest" && in.Start != "latest" {
		return supervise.Invalid("start", "it is %.40q; use earliest or latest", in.Start)
	}
	if in.Filter != "" {
		if _, err := filter.Compile(in.Filter); err != nil {
			return supervise.Invalid("filter", "%v", err)
		}
	}
	return nil
}

// Admit is the last step of a sink's own Admit. From then on it misses no event.
func Admit(ctx context.Context, env connector.Env, name string, in Input, isNew bool) error {
	if len(name) > maxNameBytes {
		return broker.Errorf(broker.CodeInvalidConfig, "the sink's name is %d bytes long; the limit is %d", len(name), maxNameBytes)
	}
	if isNew { // a group that it finds is not its own
		if err := Remove(ctx, env, name); err != nil {
			return err
		}
	}
	return Subscribe(ctx, env, name, in)
}

// Subscribe creates a sink's group, or brings it in line and leaves it in its place.
func Subscribe(ctx context.Context, env connector.Env, name string, in Input) error {
	_, _, err := env.Groups.Put(ctx, connector.Group(name), func(s *groups.Settings) {
		s.Topics, s.Filter, s.Order = in.Topics, in.Filter, groups.OrderPartition
		s.Start = groups.Point{Latest: in.Start == "latest"}
	})
	return err
}

// Remove forgets a sink's group and ledger. Its dead letters stay.
func Remove(ctx context.Context, env connector.Env, name string) error {
	if err := env.Groups.Delete(ctx, connector.Group(name)); err != nil && broker.CodeOf(err) != groups.CodeGroupNotFound {
		return err
	}
	_, err := env.Engine.Commit(ctx, broker.Commit{State: []broker.State{{Key: ledgerKey(name)}}})
	return err
}
