package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/btree"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/watch"
)

// tombstoneLife is how long the state topic remembers that a key was deleted.
const tombstoneLife = 24 * time.Hour

// stateLog is the committed content of the state topic, as far as it has been read.
type stateLog struct {
	e        *Engine
	ends     coalescer[int64]
	watchers watch.Set // by prefix

	mu       sync.RWMutex
	table    stateTable
	advanced signal
	heard    time.Time
	failure  error // why nothing has been heard since
	// diverged says why the table can no longer be trusted.
	diverged error
}

// entry is a value, and the offset of the record that set it.
type entry struct {
	key    string
	value  []byte
	offset int64
}

// stateTable applies records in the order of the log, and a transaction's at its marker.
type stateTable struct {
	entries btree.Map[string, entry]
	// pending holds the records of open transactions, by producer id.
	pending map[int64][]entry
	next    int64
}

// apply returns the entries that a record makes visible.
func (t *stateTable) apply(r *kgo.Record) (changed []entry) {
	switch set := (entry{key: string(r.Key), value: bytes.Clone(r.Value), offset: r.Offset}); {
	case r.Attrs.IsControl():
		if commits(r) {
			changed = t.pending[r.ProducerID]
		}
		delete(t.pending, r.ProducerID)
	case r.Attrs.IsTransactional():
		if t.pending == nil {
			t.pending = map[int64][]entry{}
		}
		t.pending[r.ProducerID] = append(t.pending[r.ProducerID], set)
	default:
		changed = []entry{set}
	}
	for _, c := range changed {
		if c.value == nil {
			t.entries.Delete(c.key)
		} else {
			t.entries.Set(c.key, c)
		}
		// Compaction keeps the last record, not the last to commit.
		for producer, open := range t.pending {
			t.pending[producer] = slices.DeleteFunc(open, func(o entry) bool { return o.offset < c.offset && o.key == c.key })
		}
	}
	return changed
}

func (s *stateLog) init(e *Engine) {
	s.e, s.heard = e, time.Now()
	s.ends.query = func() (int64, error) {
		ctx, cancel := context.WithTimeout(e.running, e.tuning.readTimeout)
		defer cancel()
		ends, err := e.listOffsets(ctx, e.clients.follower, []broker.Partition{e.stateTopic}, latest, broker.ReadUncommitted)
		return ends[e.stateTopic], err
	}
}

// follow reads the state topic until the engine closes.
func (s *stateLog) follow() {
	e := s.e
	for e.running.Err() == nil {
		ctx, cancel := context.WithTimeout(e.running, e.tuning.readTimeout)
		read, err := e.readPage(ctx, e.clients.follower, pageQuery{
			partition: e.stateTopic, offset: s.table.next, maxBytes: 4 << 20, isolation: broker.ReadUncommitted, wait: e.tuning.readTimeout / 5,
		})
		cancel()
		if s.advance(read, err) != nil {
			watch.Sleep(e.running, 100*time.Millisecond)
		}
	}
}

func (s *stateLog) advance(read page, err error) error {
	var changed []entry
	s.mu.Lock()
	switch {
	case s.diverged != nil:
	case err == nil && read.beyondEnd:
		s.diverged = broker.Errorf(broker.CodeUnavailable, "topic %s has lost records that this gateway had read; restart it", s.e.names.stateTopic())
	case err == nil && time.Since(s.heard) > tombstoneLife/2:
		s.diverged = broker.Errorf(broker.CodeUnavailable, "this gateway was cut off from Kafka so long that it may have missed deletions; restart it")
	}
	err = cmp.Or(s.diverged, err)
	if s.failure = err; err == nil {
		for _, r := range read.records {
			changed = append(changed, s.table.apply(r)...)
		}
		for _, c := range changed { // before any reader can know that it has caught up
			var id broker.TopicID
			if text, ok := strings.CutPrefix(c.key, topicPrefix); ok && id.UnmarshalText([]byte(text)) == nil {
				s.e.catalog.markStale(id)
			}
		}
		s.table.next, s.heard = read.next, time.Now()
		s.advanced.raise()
	}
	s.mu.Unlock()
	for _, c := range changed {
		s.watchers.WakePrefixes(c.key)
	}
	return err
}

func (s *stateLog) health() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if silence := time.Since(s.heard); s.failure != nil && silence > s.e.tuning.readTimeout {
		return broker.Errorf(broker.CodeUnavailable, "this gateway has not read topic %s from Kafka for %s: %w",
			s.e.names.stateTopic(), silence.Round(time.Second), s.failure)
	}
	return nil
}

// catchUp returns once the table holds every commit that had returned when it was called.
func (s *stateLog) catchUp(ctx context.Context) error {
	var end int64
	err := retry(ctx, func() (err error) {
		end, err = s.ends.do(ctx)
		return err
	})
	if err == nil && !s.advanced.await(ctx, &s.mu, func() bool { err = s.diverged; return err != nil || s.table.next >= end }) {
		err = ctx.Err()
	}
	return err
}

// hasSettled reports that a producer is known to have no state that awaits its marker.
func (s *stateLog) hasSettled(producerID int64) bool {
	ctx, cancel := s.e.readContext()
	defer cancel()
	if s.catchUp(ctx) != nil {
		return false
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.table.pending[producerID]) == 0
}

// catchUp is stateLog.catchUp for a caller.
func (e *Engine) catchUp(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, e.tuning.readTimeout)
	defer cancel()
	return unavailable(ctx, "read Weir's state", e.state.catchUp(bounded))
}

func (s *stateLog) get(key string) (entry, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.table.entries.Get(key)
}

// under returns the entries whose keys begin with prefix, sorted by key.
func (s *stateLog) under(prefix string) []entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var entries []entry
	s.table.entries.Ascend(prefix, func(key string, e entry) bool {
		within := strings.HasPrefix(key, prefix)
		if within {
			entries = append(entries, e)
		}
		return within
	})
	return entries
}

// stored returns one of the engine's own entries.
func stored[T any](s *stateLog, key string) (value T, ok bool) {
	e, ok := s.get(key)
	return value, ok && json.Unmarshal(e.value, &value) == nil
}

func entryOf[T any](key string, value T) broker.State {
	text, _ := json.Marshal(value) // plain fields cannot fail
	return broker.State{Key: key, Value: text}
}

// State implements broker.Engine.
func (e *Engine) State(ctx context.Context, prefix string) ([]broker.State, error) {
	if err := e.catchUp(ctx); err != nil {
		return nil, err
	}
	var states []broker.State
	for _, entry := range e.state.under(callerPrefix + prefix) {
		states = append(states, broker.State{Key: entry.key[len(callerPrefix):], Value: entry.value})
	}
	return states, nil
}

// WatchState implements broker.Engine.
func (e *Engine) WatchState(prefix string, wake chan<- struct{}) (stop func()) {
	return e.state.watchers.Add(callerPrefix+prefix, wake)
}
