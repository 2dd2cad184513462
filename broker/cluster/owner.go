package cluster

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/eventweir/weir/broker"
)

// owner is ownership of a name, within a tenure of its shard.
type owner struct {
	tenure *tenure
	name   string
	lost   chan struct{}
	// commits counts those under way. It stays among its tenure's owners until
	// it is lost and they have ended. shards.mu guards it.
	commits int
}

// Own implements broker.Engine.
func (e *Engine) Own(ctx context.Context, name string) (broker.Owner, error) {
	s := &e.shards
	for {
		t, err := s.tenureOf(ctx, name)
		if err != nil {
			return nil, err
		}
		if group, ok := strings.CutPrefix(name, broker.GroupName("")); ok {
			bounded, cancel := context.WithTimeout(ctx, e.tuning.readTimeout)
			err := e.checkNoConsumers(bounded, group)
			if cancel(); err != nil {
				return nil, unavailable(ctx, "describe a group", err)
			}
		}
		var o *owner
		settled := s.changed.await(ctx, &s.mu, func() bool {
			if last := t.owners[name]; last != nil {
				last.lose()
			}
			if t.owners[name] == nil && !isClosed(t.over) {
				o = &owner{tenure: t, name: name, lost: make(chan struct{})}
				t.owners[name] = o
			}
			return o != nil || isClosed(t.over)
		})
		if !settled {
			return nil, ctx.Err()
		} else if o != nil {
			return o, nil
		}
	}
}

func (o *owner) Lost() <-chan struct{} { return o.lost }

func (o *owner) Release() {
	if o != o.tenure.pin {
		o.tenure.e.shards.mu.Lock()
		defer o.tenure.e.shards.mu.Unlock()
		o.lose()
	}
}

func (o *owner) lose() {
	if !isClosed(o.lost) {
		close(o.lost)
		o.forgetIfDone()
	}
}

func (o *owner) forgetIfDone() {
	if t := o.tenure; o.commits == 0 && isClosed(o.lost) && t.owners[o.name] == o {
		delete(t.owners, o.name)
		t.e.shards.changed.raise()
	}
}

func (e *Engine) ownerOf(given broker.Owner) (*owner, error) {
	o, ok := given.(*owner)
	if given != nil && (!ok || o.tenure.e != e) {
		return nil, errFenced
	}
	return o, nil
}

// Locate implements broker.Locator.
func (e *Engine) Locate(_ context.Context, name string) (broker.Gateway, error) {
	s := &e.shards
	s.mu.Lock()
	defer s.mu.Unlock()
	if name != "" {
		return s.locate(s.of(name))
	}
	if s.membership != nil && slices.Contains(s.membership.dealt, s.self.ID) {
		return broker.Gateway{}, nil
	}
	for i := range s.tenures {
		if g, err := s.locate((i + s.of(s.self.ID)) % len(s.tenures)); err == nil {
			return g, nil
		}
	}
	return broker.Gateway{}, errChangingHands
}

// locate returns the gateway that has both been dealt a shard and fenced it. It needs mu.
func (s *shards) locate(shard int) (broker.Gateway, error) {
	if s.tenures[shard] != nil {
		return broker.Gateway{}, nil
	}
	if holder := s.e.storedTenure(shard).Gateway; s.membership != nil && holder.ID == s.membership.dealt[shard] && holder.ID != s.self.ID {
		return broker.Gateway{URL: holder.URL}, nil
	}
	return broker.Gateway{}, errChangingHands
}

// WatchLocations implements broker.Locator.
func (e *Engine) WatchLocations(wake chan<- struct{}) (stop func()) {
	return e.locationWatchers.Add("", wake)
}

// Term implements broker.Shared.
func (e *Engine) Term(ctx context.Context, given broker.Owner, id broker.TxnID) (broker.Term, broker.Owner, error) {
	o, err := e.ownerOf(given)
	var t *tenure
	switch {
	case err != nil:
	case id != 0:
		var txn *txn
		if txn, err = e.hostedTxn(ctx, id); err == nil {
			t = txn.tenure
		}
	case o != nil:
		t = o.tenure
	default:
		t, err = e.shards.any(ctx)
	}
	if err != nil {
		return "", nil, err
	}
	if o == nil && id == 0 {
		given = t.pin
	}
	return t.name(), given, nil
}

// Ended implements broker.Shared. It answers from memory, and so may say no for
// a moment longer than it need.
func (e *Engine) Ended(_ context.Context, term broker.Term) (bool, error) {
	before, after, _ := strings.Cut(string(term), ".")
	shard, shardErr := strconv.Atoi(before)
	number, err := strconv.ParseUint(after, 10, 64)
	if shardErr != nil || err != nil || shard < 0 || shard >= e.settings.Shards {
		return false, broker.Errorf(broker.CodeInvalidRequest, "%.40q names no tenure", term)
	}
	return e.storedTenure(shard).Term > number, nil
}
