package dedup

import (
	"cmp"
	"context"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
)

// solo is the strategy of a process that has the log to itself. It sees every
// commit, so holding an id in the process is enough, and each topic's index
// knows when its cache has missed something.
type solo struct {
	store
	log     broker.Engine
	tasks   *tasks
	clock   clock.Clock
	indexes byTopic[index]
}

func newSolo(e *Engine, s store) *solo {
	return &solo{store: s, log: e.Engine, tasks: e.tasks, clock: e.clock}
}

func (s *solo) commit(ctx, wait context.Context, c broker.Commit, p *plan) ([]broker.Placement, error) {
	type visit struct {
		*index
		round uint64
	}
	visits := make([]visit, 0, 2) // one for each part
	for _, part := range p.parts {
		x, err := s.index(ctx, part.topic)
		if err != nil {
			return nil, err
		}
		stored, err := x.lookup(wait, part.keys)
		if err != nil {
			return nil, err
		}
		if err := p.findDuplicates(part, stored); err != nil {
			return nil, cmp.Or(endedErr(ctx, s.log, c.Txn), err)
		}
		visits = append(visits, visit{index: x})
	}
	c, needed := p.remainder(c)
	if !needed {
		return p.placements(nil), nil
	}

	for i := range visits {
		visits[i].round = visits[i].begin()
	}
	placements, err := s.log.Commit(ctx, c)
	if err != nil {
		for _, v := range visits {
			if broker.CodeOf(err) == broker.CodeOutcomeUnknown {
				v.invalidate()
			}
			v.finish(v.round, nil)
		}
		return nil, err
	}
	placements = p.placements(placements)
	now := s.clock.Now()
	for i, v := range visits {
		v.finish(v.round, p.items(p.parts[i], placements, now))
	}
	return placements, nil
}

func (s *solo) lookup(ctx context.Context, topic broker.TopicID, keys []key) (found, error) {
	x, err := s.index(ctx, topic)
	if err != nil {
		return found{}, err
	}
	return x.lookup(ctx, keys)
}

// index returns a topic's index, which is made when its first id arrives.
func (s *solo) index(ctx context.Context, id broker.TopicID) (*index, error) {
	if x := s.indexes.get(id); x != nil {
		return x, nil
	}
	if _, err := s.log.TopicByID(ctx, id); err != nil {
		return nil, err
	}
	return s.indexes.ensure(id, func(x *index) {
		x.topic, x.log, x.store, x.clock, x.catchingUp.tasks = id, s.log, s.store, s.clock, s.tasks
	}), nil
}

func (s *solo) expire(topic broker.TopicID) (evictedThrough time.Time) {
	if x := s.indexes.get(topic); x != nil {
		return x.expire()
	}
	return time.Time{}
}

func (s *solo) forget(topic broker.TopicID) {
	if x := s.indexes.remove(topic); x != nil {
		x.retire()
	}
}
