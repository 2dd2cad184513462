// Package watch wakes those who wait for a change to something named.
package watch

import (
	"context"
	"strings"
	"sync"
	"time"
)

// Set holds who wants to hear of each name. A name can be awaited before
// anything has it. The zero value is ready, and is safe for concurrent use.
type Set struct {
	mu     sync.Mutex
	byName map[string]map[*watcher]struct{}
}

type watcher struct{ wake chan<- struct{} }

// Add has Wake signal on wake, which needs a buffer of one, until stop is called.
func (s *Set) Add(name string, wake chan<- struct{}) (stop func()) {
	w := &watcher{wake}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName = map[string]map[*watcher]struct{}{}
	}
	if s.byName[name] == nil {
		s.byName[name] = map[*watcher]struct{}{}
	}
	s.byName[name][w] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.byName[name], w); len(s.byName[name]) == 0 {
			delete(s.byName, name)
		}
	}
}

// Wake signals the watchers of a name.
func (s *Set) Wake(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.byName[name] {
		Notify(w.wake)
	}
}

// WakePrefixes signals the watchers of every name that key begins with. It
// visits each watched name, so it suits a Set of few.
func (s *Set) WakePrefixes(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for prefix, watchers := range s.byName {
		if strings.HasPrefix(key, prefix) {
			for w := range watchers {
				Notify(w.wake)
			}
		}
	}
}

// Notify leaves a signal on a channel with a buffer of one, if none is there.
func Notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
