package local

import "sync"

// watchers holds who wants to hear of each topic, by name, so that a topic can
// be awaited before it exists.
type watchers struct {
	mu      sync.Mutex
	byTopic map[string]map[*watcher]struct{}
}

type watcher struct{ wake chan<- struct{} }

// Watch implements broker.Engine.
func (e *Engine) Watch(topic string, wake chan<- struct{}) (stop func()) {
	all, w := &e.watchers, &watcher{wake}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byTopic == nil {
		all.byTopic = map[string]map[*watcher]struct{}{}
	}
	if all.byTopic[topic] == nil {
		all.byTopic[topic] = map[*watcher]struct{}{}
	}
	all.byTopic[topic][w] = struct{}{}
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if delete(all.byTopic[topic], w); len(all.byTopic[topic]) == 0 {
			delete(all.byTopic, topic)
		}
	}
}

func (all *watchers) wake(topic string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for w := range all.byTopic[topic] {
		notify(w.wake)
	}
}

// notify leaves a signal on a channel with a buffer of one, if none is there.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
