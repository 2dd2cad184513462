package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
)

// Kafka's cost is mostly per transaction, so the commits that have no owner share
// one shard's. They overflow to the next, up to publishingShards, once it has
// overflowBytes queued.
const (
	publishingShards = 3
	overflowBytes    = 1 << 20
)

// shards knows which shards this gateway should have, and which it has.
type shards struct {
	e    *Engine
	self gateway

	stopHolding, stopMembership context.CancelFunc
	holders, member             sync.WaitGroup

	// mu also guards the queues and owners of all tenures.
	mu      sync.Mutex
	changed signal
	// membership is nil while this gateway is not in the group.
	membership *membership
	// trouble is why it last failed to join, or to begin a tenure.
	trouble error
	tenures []*tenure // by shard; nil where it has none
	// admitted counts the commits under way, and admittedBytes their size.
	admitted, admittedBytes int
	closing                 bool
}

func (s *shards) init(e *Engine) {
	s.e, s.self = e, gateway{ID: rand.Text(), URL: e.opts.Advertise}
	s.stopHolding, s.stopMembership = func() {}, func() {}
}

func (s *shards) of(name string) int {
	return int(crc32.ChecksumIEEE([]byte(broker.Home(name))) % uint32(s.e.settings.Shards))
}

// start joins the group, and waits for this gateway's shards.
func (s *shards) start(ctx context.Context) error {
	s.mu.Lock()
	s.tenures = make([]*tenure, s.e.settings.Shards)
	s.mu.Unlock()
	var holding, member context.Context
	holding, s.stopHolding = context.WithCancel(s.e.running)
	member, s.stopMembership = context.WithCancel(s.e.running)
	s.member.Go(func() { s.keepMembership(member) })
	s.holders.Go(func() { s.followTenures(holding) })
	for shard := range s.e.settings.Shards {
		s.holders.Go(func() { s.hold(holding, shard) })
	}

	var trouble error
	joined := s.changed.await(ctx, &s.mu, func() bool { trouble = s.trouble; return s.membership != nil || trouble != nil })
	if !joined || trouble != nil {
		return fmt.Errorf("join group %s: %w", s.e.names.group(), cmp.Or(trouble, ctx.Err()))
	}
	// A shard whose last transaction waits for a partition must not keep the others idle.
	ctx, cancel := context.WithTimeout(ctx, s.e.tuning.writeTimeout)
	defer cancel()
	s.changed.await(ctx, &s.mu, func() bool {
		if trouble = s.trouble; isDenied(trouble) {
			return true
		}
		for shard, t := range s.tenures {
			if t == nil && s.isDealt(shard) {
				return false
			}
		}
		return true
	})
	if isDenied(trouble) {
		return fmt.Errorf("%w; allow this user the topics, groups and transactional ids that begin with %s", trouble, s.e.names.prefix)
	}
	return nil
}

// close finishes the commits under way, and then gives the shards up.
func (s *shards) close() {
	s.mu.Lock()
	s.closing = true
	s.changed.raise()
	s.mu.Unlock()
	s.changed.await(s.e.running, &s.mu, func() bool { return s.admitted == 0 })
	s.stopHolding()
	s.holders.Wait()
	s.stopMembership()
	s.member.Wait()
}

// isDealt reports whether this gateway should have a shard. It needs mu.
func (s *shards) isDealt(shard int) bool {
	return s.membership != nil && s.membership.dealt[shard] == s.self.ID
}

func (s *shards) setMembership(m *membership, trouble error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if trouble != nil && s.trouble == nil {
		s.e.opts.Logger.Error("this gateway cannot take its share of the work", "group", s.e.names.group(), "error", trouble)
	}
	if s.membership, s.trouble = nil, trouble; m != nil {
		s.membership = new(*m)
	}
	for shard, t := range s.tenures {
		if t != nil && !s.isDealt(shard) {
			t.endLocked()
		}
	}
	s.announce()
}

// announce needs mu.
func (s *shards) announce() {
	s.changed.raise()
	s.e.locationWatchers.Wake("")
}

// followTenures hears of the tenures that others begin, which may end this gateway's.
func (s *shards) followTenures(ctx context.Context) {
	wake := make(chan struct{}, 1)
	defer s.e.state.watchers.Add(shardPrefix, wake)()
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		}
		s.mu.Lock()
		for _, t := range s.tenures {
			if t != nil && t.isSucceeded() {
				t.endLocked()
			}
		}
		s.announce()
		s.mu.Unlock()
	}
}

// await waits a while for choose, which it calls with mu held, to find a tenure or fail.
func (s *shards) await(ctx context.Context, choose func() (*tenure, error)) (t *tenure, err error) {
	done := func() bool {
		if t, err = choose(); t == nil && err == nil && s.closing {
			err = errClosed
		}
		return t != nil || err != nil
	}
	s.mu.Lock()
	found := done()
	s.mu.Unlock()
	if found {
		return t, err
	}
	bounded, cancel := context.WithTimeout(ctx, s.e.tuning.readTimeout)
	defer cancel()
	if !s.changed.await(bounded, &s.mu, done) {
		return nil, cmp.Or(ctx.Err(), errChangingHands)
	}
	return t, err
}

var errChangingHands = broker.Errorf(broker.CodeUnavailable, "the work is passing from one gateway to another, or Kafka is out of reach; retry in a few seconds")

// tenureOf returns the tenure under which a name is owned.
func (s *shards) tenureOf(ctx context.Context, name string) (*tenure, error) {
	shard := s.of(name)
	return s.await(ctx, func() (*tenure, error) {
		if s.membership != nil && !s.isDealt(shard) {
			return nil, broker.Errorf(broker.CodeNotOwner, "%q is another gateway's", name)
		}
		return s.tenures[shard], nil
	})
}

// any returns the tenure that will soonest take a commit without an owner.
func (s *shards) any(ctx context.Context) (*tenure, error) {
	return s.await(ctx, func() (best *tenure, _ error) {
		if s.membership != nil && !slices.Contains(s.membership.dealt, s.self.ID) {
			return nil, broker.Errorf(broker.CodeNotOwner, "this gateway has no shard, for there are more gateways than shards")
		}
		now, considered := time.Now(), 0
		for _, t := range s.tenures {
			if t == nil || t.isStuck(now) && best != nil {
				continue
			}
			if best == nil || best.isStuck(now) || t.comesBefore(best) {
				best = t
			}
			if !t.isStuck(now) {
				if considered++; considered == publishingShards || !t.overflows() {
					break
				}
			}
		}
		return best, nil
	})
}

// admit counts a commit as under way, until dismiss.
func (s *shards) admit(o *owner, r *request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch limit := s.e.opts.MaxQueuedBytes; {
	case s.closing:
		return errClosed
	case o != nil && isClosed(o.lost):
		return errFenced
	case len(r.appends) > 0 && s.admittedBytes > 0 && s.admittedBytes+r.bytes > limit:
		return broker.Errorf(broker.CodeOverloaded, "%d MiB of events are waiting for Kafka; retry shortly", s.admittedBytes>>20)
	}
	s.admitted, s.admittedBytes = s.admitted+1, s.admittedBytes+r.bytes
	r.admittedBytes = r.bytes
	if o != nil {
		o.commits++
	}
	return nil
}

func (s *shards) dismiss(o *owner, r *request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admitted, s.admittedBytes = s.admitted-1, s.admittedBytes-r.admittedBytes
	if o != nil {
		o.commits--
		o.forgetIfDone()
	}
	if s.closing {
		s.changed.raise()
	}
}
