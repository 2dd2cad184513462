package kafkawire

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/eventweir/weir/broker"
)

// topicBounds is a topic that a request names, or why it cannot have it.
type topicBounds struct {
	broker.Topic
	bounds []broker.Bounds
	err    error
}

// boundsByName looks each topic up once, however often a request names it.
func (r *request) boundsByName(find func(name string) (broker.Topic, error)) func(name string) *topicBounds {
	found := map[string]*topicBounds{}
	return func(name string) *topicBounds {
		t := found[name]
		if t == nil {
			t = new(topicBounds)
			t.Topic, t.err = find(name)
			r.refresh(t)
			found[name] = t
		}
		return t
	}
}

func (r *request) refresh(t *topicBounds) {
	if t.err == nil {
		t.bounds, t.err = r.server.opts.Engine.Bounds(r.ctx, t.ID)
	}
}

// partition checks an index, and the leader epoch that the client believes it has.
func (t *topicBounds) partition(index, epoch int32) (broker.Partition, error) {
	switch {
	case t.err != nil:
		return broker.Partition{}, t.err
	case epoch > leaderEpoch:
		return broker.Partition{}, kerr.UnknownLeaderEpoch
	}
	return partitionOf(t.Topic, index)
}

func isolationOf(level int8) broker.Isolation {
	if level == 0 {
		return broker.ReadUncommitted
	}
	return broker.ReadCommitted
}
