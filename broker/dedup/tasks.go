package dedup

import (
	"context"
	"sync"

	"github.com/eventweir/weir/broker"
)

var errStopping = broker.Errorf(broker.CodeUnavailable, "Weir is stopping; retry shortly")

// tasks owns an Engine's goroutines.
type tasks struct {
	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex // orders start against stop
	running sync.WaitGroup
}

func newTasks() *tasks {
	ctx, cancel := context.WithCancel(context.Background())
	return &tasks{ctx: ctx, cancel: cancel}
}

// start runs task in the background, unless stop has been called.
func (t *tasks) start(task func(context.Context)) (started bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.running.Go(func() { task(t.ctx) })
	return true
}

func (t *tasks) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cancel()
}

func (t *tasks) wait() { t.running.Wait() }
