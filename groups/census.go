package groups

import (
	"context"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
)

// census keeps the number of groups within its limit. Other gateways create and
// delete groups too, so it counts them afresh now and then, and before it refuses.
type census struct {
	mu sync.Mutex
	// begun and ended count this gateway's attempts to create a group.
	begun, ended int
	// others is the last count, less the attempts that had ended before it.
	others    int
	countedAt time.Time
}

const recountAfter = time.Second

// admitGroup makes room for one more group. Call done once it is stored, or is not.
func (c *Coordinator) admitGroup(ctx context.Context, name string) (done func(), err error) {
	n := &c.census
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.others+n.begun >= c.opts.MaxGroups || time.Since(n.countedAt) > recountAfter {
		ended := n.ended
		n.mu.Unlock()
		stored, err := c.engine.State(ctx, settingsPrefix)
		if n.mu.Lock(); err != nil {
			return nil, err
		}
		n.others, n.countedAt = len(stored)-ended, time.Now()
	}
	if count := n.others + n.begun; count >= c.opts.MaxGroups {
		return nil, broker.Errorf(broker.CodeLimitReached,
			"cannot create group %q: there are %d groups, the limit; delete one or raise --max-groups", name, count)
	}
	n.begun++
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.ended++
	}, nil
}
