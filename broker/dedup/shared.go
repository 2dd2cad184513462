package dedup

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
	"github.com/eventweir/weir/internal/watch"
)

// sharedLog is a log that several gateways write.
type sharedLog interface {
	broker.Engine
	broker.Shared
}

// shared is the strategy of gateways that have one log and one Redis. No step
// relies on a timeout for its safety: what a gateway may still do is bounded by
// its terms, which the log fences.
//
// A commit is a flight. It claims its ids in Redis under the term in which it will
// be made, commits, and lands: it stores its entries and frees its ids in one step.
// A claim never expires. If its flight cannot land, any gateway settles it from
// the log once the term has ended (shared_settle.go).
//
// A claim that Redis has lost protects nothing. So claims and entries belong to an
// era, which lasts for as long as Redis has lost nothing, and a new era answers
// nobody until every flight of the earlier ones is over (shared_era.go). A topic's
// entries are then read from the log, as a new generation (shared_generation.go).
type shared struct {
	log    sharedLog
	redis  sharedRedis
	tasks  *tasks
	clock  clock.Clock
	logger *slog.Logger

	roster  roster
	joining errand
	topics  byTopic[sharedTopic]
	// unsettled wakes the task that settles flights, and withdrawals the one that withdraws.
	unsettled, withdrawals chan struct{}
}

var errClaimed = errors.New("another request with one of these ids is still under way")

func newShared(e *Engine, log sharedLog, client *redisClient) *shared {
	s := &shared{
		log: log, redis: sharedRedis{client, e.clock}, tasks: e.tasks, clock: e.clock, logger: e.logger,
		roster: newRoster(), joining: errand{tasks: e.tasks},
		unsettled: make(chan struct{}, 1), withdrawals: make(chan struct{}, 1),
	}
	e.tasks.start(func(ctx context.Context) { tend(ctx, s.unsettled, s.settleFlights) })
	e.tasks.start(func(ctx context.Context) {
		defer log.WatchState(eraKey, s.withdrawals)()
		defer log.WatchState(enrolmentPrefix, s.withdrawals)() // one may be stored late
		tend(ctx, s.withdrawals, s.withdraw)
	})
	e.tasks.start(func(ctx context.Context) { tend(ctx, nil, s.tidy) })
	return s
}

func (s *shared) commit(ctx, wait context.Context, c broker.Commit, p *plan) ([]broker.Placement, error) {
	for pause := minPoll; ; pause = min(2*pause, maxPoll) {
		placements, err := s.commitInOneTerm(ctx, wait, c, p)
		// A commit that asked for no fence may be made under any term.
		if c.Owner != nil || c.Txn != 0 || broker.CodeOf(err) != broker.CodeFenced {
			return placements, err
		}
		if !watch.Sleep(wait, pause) {
			return nil, broker.Errorf(broker.CodeUnavailable, "the work is passing from one gateway to another; nothing was stored, so retry with the same ids")
		}
	}
}

func (s *shared) commitInOneTerm(ctx, wait context.Context, c broker.Commit, p *plan) ([]broker.Placement, error) {
	p.stored, p.repeats = nil, nil // others may have stored the ids since the last term
	term, owner, err := s.log.Term(ctx, c.Owner, c.Txn)
	if err != nil {
		return nil, err
	}
	f, err := s.claim(wait, term, p, true)
	if err != nil {
		return nil, err
	}
	placements, err := s.fly(ctx, wait, f, c, owner)
	if broker.CodeOf(err) == broker.CodeOutcomeUnknown {
		s.tasks.start(func(ctx context.Context) {
			if s.awaitEnd(ctx, term) == nil {
				s.abandon(f)
			}
		})
		return nil, err
	}
	if err == nil {
		now := s.clock.Now()
		for i := range f.legs {
			leg := &f.legs[i]
			leg.items = p.items(p.parts[i], placements, now)
			leg.floors.note(leg.items)
		}
	}
	// Whatever Redis says now, the outcome stands.
	if s.redis.land(context.WithoutCancel(ctx), f) != nil {
		s.abandon(f)
	} else {
		s.end(f)
	}
	return placements, err
}

// fly commits what is new in c, while f holds its ids. Owner ties it to f's term.
func (s *shared) fly(ctx, wait context.Context, f *flight, c broker.Commit, owner broker.Owner) ([]broker.Placement, error) {
	p := f.plan
	for i := range f.legs {
		stored, err := s.holders(wait, &f.legs[i])
		if err != nil {
			return nil, err
		}
		if err := p.findDuplicates(p.parts[i], stored); err != nil {
			return nil, cmp.Or(endedErr(ctx, s.log, c.Txn), err)
		}
	}
	c, needed := p.remainder(c)
	if !needed {
		return p.placements(nil), nil
	}
	c.Owner = owner
	placements, err := s.log.Commit(ctx, c)
	if err != nil {
		return nil, err
	}
	return p.placements(placements), nil
}

func (s *shared) lookup(ctx context.Context, topic broker.TopicID, keys []key) (found, error) {
	term, _, err := s.log.Term(ctx, nil, 0)
	if err != nil {
		return found{}, err
	}
	f, err := s.claim(ctx, term, &plan{parts: []*part{{topic: topic, keys: keys}}}, false)
	if err != nil {
		return found{}, err
	}
	s.end(f)
	return s.holders(ctx, &f.legs[0])
}

func (s *shared) holders(ctx context.Context, l *leg) (found, error) {
	stored, err := findHolders(ctx, s.log, s.clock, l.topic, l.keys, l.entries)
	if err != nil {
		return found{}, unavailable(l.topic, err)
	}
	return stored, nil
}

// claim waits until no flight holds any of p's ids, and returns a new one that
// has their entries. If hold is set, it holds the ids. The caller must end it.
func (s *shared) claim(ctx context.Context, term broker.Term, p *plan, hold bool) (*flight, error) {
	retried := false
	for pause := minPoll; ; {
		f := &flight{plan: p, term: term, legs: make([]leg, len(p.parts))}
		for i, part := range p.parts {
			topic, err := s.log.TopicByID(ctx, part.topic)
			if err != nil {
				return nil, err
			}
			f.legs[i] = leg{topic: topic, keys: part.keys}
		}
		if err := s.takeOff(ctx, f); errors.Is(err, errStale) && ctx.Err() == nil {
			continue
		} else if err != nil {
			return nil, unavailable(f.legs[0].topic, err)
		}
		err := s.redis.claim(ctx, f, hold)
		switch {
		case err == nil:
			return f, nil
		case errors.Is(err, errClaimed):
			s.end(f)
			if pause > maxPoll/10 {
				watch.Notify(s.unsettled) // the holder may be dead
			}
			if pause = min(2*pause, maxPoll); watch.Sleep(ctx, pause) {
				continue
			}
		case errors.Is(err, errStale):
			s.end(f)
			s.distrust(f)
			continue
		default:
			s.abandon(f) // Redis may have run the call
			// The connection may have broken long ago, so a new one gets one chance.
			if ctx.Err() == nil {
				if s.distrust(f); !retried {
					retried = true
					continue
				}
			}
		}
		return nil, unavailable(f.legs[0].topic, err)
	}
}

// takeOff enters f in the roster, in an era that is open and knows its topics.
func (s *shared) takeOff(ctx context.Context, f *flight) (err error) {
	if err := s.prepare(ctx, f); err != nil {
		return err
	}
	if enrolled := s.roster.enter(f); !enrolled {
		if err = s.enrol(ctx, f); err != nil {
			s.end(f)
		}
	}
	return err
}

// prepare gives f its era, and each of its legs a generation.
func (s *shared) prepare(ctx context.Context, f *flight) (err error) {
	if f.era, err = s.openEra(ctx); err != nil {
		return err
	}
	for i := range f.legs {
		l := &f.legs[i]
		t := s.topics.ensure(l.topic.ID, func(t *sharedTopic) { t.loading.tasks = s.tasks })
		if l.generation, err = s.generationOf(ctx, t, f.era, l.topic); err != nil {
			return err
		}
		l.floors = &t.floors
	}
	return nil
}

// distrust makes the next flight ask Redis again for what f took for granted.
func (s *shared) distrust(f *flight) {
	s.roster.era.CompareAndSwap(f.era, nil)
	for i := range f.legs {
		if t := s.topics.get(f.legs[i].topic.ID); t != nil {
			t.generation.CompareAndSwap(f.legs[i].generation, nil)
		}
	}
}

// end notes that f will commit nothing more.
func (s *shared) end(f *flight) {
	if awaited := s.roster.leave(f); awaited {
		watch.Notify(s.withdrawals)
	}
}

// abandon ends a flight that may still hold its ids.
func (s *shared) abandon(f *flight) {
	s.end(f)
	watch.Notify(s.unsettled)
}

// awaitEnd fails only when ctx ends.
func (s *shared) awaitEnd(ctx context.Context, term broker.Term) error {
	return poll(ctx, func() (bool, error) {
		ended, err := s.log.Ended(ctx, term)
		return ended && err == nil, nil
	})
}

// expire has nothing to do: Redis expires keys, and must not evict them.
func (s *shared) expire(broker.TopicID) time.Time { return time.Time{} }

func (s *shared) forget(topic broker.TopicID) { s.topics.remove(topic) }

func (s *shared) stats(ctx context.Context) CacheStats { return s.redis.stats(ctx) }

func (s *shared) close() error { return s.redis.Close() }
