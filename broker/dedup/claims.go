package dedup

import (
	"context"
	"sync"

	"github.com/eventweir/weir/broker"
)

// largeClaimKeys is the size beyond which the map of holders is let go once it
// is empty, since a map never shrinks.
const largeClaimKeys = 1 << 14

// claims lets one commit at a time hold an id. A commit takes all of its ids or
// none, so commits cannot deadlock.
type claims struct {
	mu      sync.Mutex
	holders map[key]*claim
	large   bool
}

// claim is one commit's hold on its ids.
type claim struct {
	keys []key
	// repeats reports that some key occurs more than once.
	repeats  bool
	released chan struct{}
}

// acquire waits until no other commit holds any of the keys, and takes them.
func (cs *claims) acquire(ctx context.Context, keys []key) (*claim, error) {
	c := &claim{keys: keys, released: make(chan struct{})}
	for {
		holder := cs.try(c)
		if holder == nil {
			return c, nil
		}
		select {
		case <-holder.released:
		case <-ctx.Done():
			return nil, broker.Errorf(broker.CodeUnavailable,
				"another request with one of these event ids is still under way (%w); retry shortly", ctx.Err())
		}
	}
}

// try takes all of c's keys, or else none and returns a claim that is in the way.
func (cs *claims) try(c *claim) *claim {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.holders == nil {
		cs.holders = make(map[key]*claim)
	}
	for i, k := range c.keys {
		switch holder := cs.holders[k]; holder {
		case nil:
			cs.holders[k] = c
		case c:
			c.repeats = true
		default:
			cs.drop(c.keys[:i])
			return holder
		}
	}
	return nil
}

func (cs *claims) release(c *claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.drop(c.keys)
	close(c.released)
}

func (cs *claims) drop(keys []key) {
	cs.large = cs.large || len(cs.holders) > largeClaimKeys
	for _, k := range keys {
		delete(cs.holders, k)
	}
	if cs.large && len(cs.holders) == 0 {
		cs.holders, cs.large = nil, false
	}
}
