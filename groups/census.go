package groups

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
)

// census keeps the number of groups within its limit. Other gateways create and
// delete groups too, so it counts them afresh now and then, and before it refuses.
type census struct {
	mu sync.Mutex
	// attempts holds the groups that this gateway is creating, and whether that has ended.
	// One that ends during a count stays, since the count may or may not see it.
	attempts map[string]bool
	// others is how many groups there are besides.
	others    int
	counting  int
	countedAt time.Time
}

const recountAfter = time.Second

func (n *census) total() int { return n.others + len(n.attempts) }

// admitGroup makes room for one more group. Call done once it is stored, or is not.
func (c *Coordinator) admitGroup(ctx context.Context, name string) (done func(), err error) {
	n := &c.census
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.total() >= c.opts.MaxGroups || time.Since(n.countedAt) > recountAfter {
		if err := n.recount(ctx, c.engine); err != nil {
			return nil, err
		}
	}
	if n.total() >= c.opts.MaxGroups {
		return nil, broker.Errorf(broker.CodeLimitReached,
			"cannot create group %q: there are %d groups, the limit; delete one or raise --max-groups", name, n.total())
	}
	n.attempts[name] = false
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.attempts[name] = true; n.counting == 0 {
			delete(n.attempts, name)
			n.others++
		}
	}, nil
}

// recount lets go of the mutex while it reads.
func (n *census) recount(ctx context.Context, engine broker.Engine) error {
	n.counting++
	n.mu.Unlock()
	stored, err := engine.State(ctx, settingsPrefix)
	n.mu.Lock()
	if err == nil {
		n.others, n.countedAt = len(stored), time.Now()
		for _, s := range stored {
			if _, counted := n.attempts[nameIn(s.Key)]; counted {
				n.others--
			}
		}
	}
	if n.counting--; n.counting == 0 {
		total := n.total()
		maps.DeleteFunc(n.attempts, func(_ string, ended bool) bool { return ended })
		n.others = total - len(n.attempts)
	}
	return err
}
