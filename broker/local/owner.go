package local

import (
	"context"
	"sync"

	"github.com/eventweir/weir/broker"
)

// owners holds the current owner of each name.
type owners struct {
	mu     sync.Mutex
	byName map[string]*owner
}

type owner struct {
	owners *owners
	name   string
	lost   chan struct{}
}

// Own implements broker.Engine. Ownership changes hands between two rounds, so
// whatever the last owner had under way has been applied or will be refused.
func (e *Engine) Own(_ context.Context, name string) (broker.Owner, error) {
	all := &e.committer.owners
	o := &owner{owners: all, name: name, lost: make(chan struct{})}
	err := e.run(func() error {
		all.mu.Lock()
		defer all.mu.Unlock()
		if last := all.byName[name]; last != nil {
			close(last.lost)
		} else if all.byName == nil {
			all.byName = map[string]*owner{}
		}
		all.byName[name] = o
		return nil
	})
	if err != nil {
		return nil, err
	}
	return o, nil
}

func (o *owner) Lost() <-chan struct{} { return o.lost }

func (o *owner) Release() {
	o.owners.mu.Lock()
	defer o.owners.mu.Unlock()
	if o.owners.byName[o.name] == o {
		delete(o.owners.byName, o.name)
		close(o.lost)
	}
}

func (o *owner) isLost() bool {
	select {
	case <-o.lost:
		return true
	default:
		return false
	}
}
