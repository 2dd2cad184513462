package dedup

import (
	"maps"
	"sync"

	"github.com/eventweir/weir/broker"
)

// byTopic holds a T for each of some topics. Its zero value is empty.
type byTopic[T any] struct {
	mu     sync.Mutex
	values map[broker.TopicID]*T
}

// get returns nil if the topic has none.
func (m *byTopic[T]) get(id broker.TopicID) *T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[id]
}

// ensure returns the topic's value. A new one is passed to prepare, unless that is nil.
func (m *byTopic[T]) ensure(id broker.TopicID, prepare func(*T)) *T {
	m.mu.Lock()
	defer m.mu.Unlock()
	value := m.values[id]
	if value == nil {
		if m.values == nil {
			m.values = make(map[broker.TopicID]*T)
		}
		value = new(T)
		if m.values[id] = value; prepare != nil {
			prepare(value)
		}
	}
	return value
}

// remove returns what the topic had, or nil.
func (m *byTopic[T]) remove(id broker.TopicID) *T {
	m.mu.Lock()
	defer m.mu.Unlock()
	value := m.values[id]
	delete(m.values, id)
	return value
}

func (m *byTopic[T]) all() map[broker.TopicID]*T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.values)
}
