package dedup

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
)

// eraKey names the state that holds the name of the current era.
const eraKey = "dedup/era"

// era is a stretch of time in which Redis has lost nothing. Every claim checks
// that it goes on: a flush removes its key, and a restart or a failover, which
// may bring back older data, gives Redis another replication id.
//
// Gateways cannot learn from Redis who held claims in an era that it has lost, so
// they keep that in the log:
//
//   - Before its first flight in an era, a term enrols: it writes its enrolment,
//     and then reads that the era is still current.
//   - A gateway that begins an era writes its name, and then reads the enrolments.
//     So either it sees an enrolment, or the term sees that its era is over.
//   - It opens the era once each enrolment in another is withdrawn, which a gateway
//     does when its flights are over, or is of a term that has ended.
//
// A name is written only once, so an era that is over never comes back.
type era struct {
	name string
	// history is the replication id of the Redis in which the era began.
	history string
	// guard holds while Redis has the era and it is open.
	guard guard
}

// The value of an era's key in Redis is "open NAME HISTORY", or "opening NAME".
const (
	eraOpen    = "open"
	eraOpening = "opening"
)

func (s *shared) openEra(ctx context.Context) (*era, error) {
	for {
		if e := s.roster.era.Load(); e != nil {
			return e, nil
		}
		if err := s.joining.await(ctx, s.join); err != nil {
			return nil, err
		}
	}
}

// join finds the era that is open, and begins one if Redis and the log do not agree on any.
func (s *shared) join(ctx context.Context) error {
	return poll(ctx, func() (joined bool, err error) {
		held, err := s.redis.read(ctx, sharedEraKey(s.log.Epoch()))
		if _, evicts := errors.AsType[evictionError](err); evicts {
			return false, errors.Join(err, s.endEra(ctx))
		} else if err != nil {
			return false, err
		}
		s.joining.recovering()
		words := append(strings.Fields(held.value), "", "", "")
		if words[0] == eraOpening {
			return false, nil
		}
		history, err := s.redis.history(ctx)
		if err != nil {
			return false, err
		}
		current, err := s.currentEra(ctx)
		if err != nil {
			return false, err
		}
		e := &era{name: words[1], history: words[2], guard: held}
		if words[0] != eraOpen || e.name != current || e.history != history {
			return false, s.beginEra(ctx, e, history)
		}
		s.roster.era.Store(e)
		return true, nil
	})
}

// beginEra replaces what Redis holds. It fails with errStale if another gateway is quicker.
func (s *shared) beginEra(ctx context.Context, old *era, history string) error {
	name, began := randomName(), time.Now()
	var replaced string
	err := s.redis.lead(ctx, nil, old.guard, eraOpening+" "+name, eraOpen+" "+name+" "+history, 0, func(ctx context.Context, _ []guard) (err error) {
		if replaced, err = s.currentEra(ctx); err != nil {
			return err
		}
		if err := s.store(ctx, broker.State{Key: eraKey, Value: []byte(name)}); err != nil {
			return err
		}
		return poll(ctx, func() (bool, error) {
			if current, err := s.currentEra(ctx); err != nil || current != name {
				return false, cmp.Or(err, errStale)
			}
			others, err := s.pruneEnrolments(ctx, func(e enrolment) bool { return e.era != name })
			return len(others) == 0, err
		})
	})
	if err != nil {
		return err
	}
	if replaced != "" {
		s.logger.Warn("Redis has been flushed, restarted or replaced, so event ids will be read from the log again; "+
			"if this repeats, check that every gateway has the same --redis", "waited", time.Since(began).Round(time.Millisecond))
	}
	s.redis.dropClaims(ctx, old)
	return nil
}

// endEra tells every gateway that Redis may have dropped keys.
func (s *shared) endEra(ctx context.Context) error {
	if current, err := s.currentEra(ctx); err != nil || current == "" {
		return err
	}
	return s.store(ctx, broker.State{Key: eraKey})
}

func (s *shared) currentEra(ctx context.Context) (string, error) {
	states, err := s.log.State(ctx, eraKey)
	if err != nil || len(states) == 0 {
		return "", err
	}
	return string(states[0].Value), nil
}

func (s *shared) store(ctx context.Context, states ...broker.State) error {
	if len(states) == 0 {
		return nil
	}
	_, err := s.log.Commit(ctx, broker.Commit{State: states})
	return err
}

// enrol fails with errStale if the flight's era is over.
func (s *shared) enrol(ctx context.Context, f *flight) error {
	e := f.enrolment()
	err := s.store(ctx, broker.State{Key: e.key(), Value: []byte(s.roster.gateway)})
	var current string
	if err == nil {
		current, err = s.currentEra(ctx)
	}
	if err == nil && current != e.era {
		s.distrust(f)
		err = errStale
	}
	if err == nil {
		s.roster.confirm(e)
	}
	return err
}

// withdraw removes this gateway's enrolments in eras that are over, as their flights end.
// It needs only the log, so a gateway that cannot reach Redis holds up no other.
func (s *shared) withdraw(ctx context.Context) error {
	states, err := s.log.State(ctx, enrolmentPrefix)
	if err != nil || len(states) == 0 {
		return err
	}
	// Each of those eras had begun by now, so one that is not current is over.
	current, err := s.currentEra(ctx)
	if err != nil {
		return err
	}
	var withdrawn []broker.State
	for _, state := range states {
		e := parseEnrolment(state.Key)
		if string(state.Value) == s.roster.gateway && e.era != current && s.roster.drain(e) {
			withdrawn = append(withdrawn, broker.State{Key: state.Key})
		}
	}
	return s.store(ctx, withdrawn...)
}

// pruneEnrolments removes the chosen enrolments whose terms have ended, and returns the rest of them.
func (s *shared) pruneEnrolments(ctx context.Context, chosen func(enrolment) bool) (left map[enrolment]bool, err error) {
	states, err := s.log.State(ctx, enrolmentPrefix)
	if err != nil {
		return nil, err
	}
	left = make(map[enrolment]bool)
	var pruned []broker.State
	for _, state := range states {
		e := parseEnrolment(state.Key)
		if !chosen(e) {
			continue
		}
		switch ended, err := s.log.Ended(ctx, e.term); {
		case err != nil:
			return nil, err
		case ended:
			pruned = append(pruned, broker.State{Key: state.Key})
		default:
			left[e] = true
		}
	}
	return left, s.store(ctx, pruned...)
}

// tidy keeps the enrolments few and the floors near the ends of their partitions.
// Neither is urgent, so a failure is left to the next time.
func (s *shared) tidy(ctx context.Context) error {
	if left, err := s.pruneEnrolments(ctx, func(enrolment) bool { return true }); err == nil {
		s.roster.keepOnly(left)
	}
	for id, t := range s.topics.all() {
		if err := t.floors.refresh(ctx, s.log, id); broker.CodeOf(err) == broker.CodeTopicNotFound {
			s.forget(id)
		}
	}
	return nil
}
