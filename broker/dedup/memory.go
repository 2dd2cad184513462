package dedup

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
)

// Every lookup goes to all of a topic's tables, so they must be few; but ids are
// dropped a table at a time, so none may be too large a part.
const (
	tablesPerWindow = 4
	tablesPerShare  = 8 // of the memory that a topic can hope for
	tableGrowth     = 4
)

// memoryStore keeps caches in the process, under one cap. At the cap the topic
// that uses the most loses its oldest ids, so a busy topic cannot shorten the
// window of a quiet one.
type memoryStore struct {
	maxBytes int64
	clock    clock.Clock

	mu     sync.Mutex // guards the caches too
	bytes  int64
	caches map[*memoryCache]struct{} // the open ones
}

func newMemoryStore(maxBytes int64, c clock.Clock) *memoryStore {
	return &memoryStore{maxBytes: maxBytes, clock: c, caches: make(map[*memoryCache]struct{})}
}

func (s *memoryStore) open(_ context.Context, topic broker.Topic) (cache, marks, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &memoryCache{store: s, life: topic.Config.DedupWindow}
	s.caches[c] = struct{}{}
	return c, nil, nil
}

func (s *memoryStore) close() error { return nil }

// allocate makes room for a table of at most the given size.
func (s *memoryStore) allocate(slots int) *table {
	share := s.largest().bytes + s.maxBytes - s.bytes
	slots = max(min(slots, int(share/tablesPerShare/slotBytes), maxSlots), minSlots)
	over := func() bool { return s.bytes > 0 && s.bytes+int64(slots)*slotBytes > s.maxBytes }
	if over() {
		for c := range s.caches {
			c.dropExpired()
		}
	}
	for over() {
		c := s.largest()
		c.evictedMillis = max(c.evictedMillis, c.tables[0].latestMillis)
		c.dropOldest()
	}
	t := newTable(slots)
	s.bytes += t.bytes()
	return t
}

func (s *memoryStore) largest() (largest *memoryCache) {
	for c := range s.caches {
		if largest == nil || c.bytes > largest.bytes {
			largest = c
		}
	}
	return largest
}

// memoryCache is a queue of tables, of which only the last takes inserts.
type memoryCache struct {
	store *memoryStore

	// life is how long entries are kept: the window, or longer once any is a transaction's.
	life          time.Duration
	tables        []*table // none is empty
	bytes         int64
	evictedMillis int64 // the latest arrival that was dropped for lack of room
	closed        bool
}

func (c *memoryCache) lookup(_ context.Context, keys []key) (map[key]entry, error) {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if c.closed {
		return nil, errStale
	}
	entries := make(map[key]entry)
	for _, t := range slices.Backward(c.tables) {
		t.find(keys, func(it *item) {
			if it.arrivalMillis > entries[it.key].arrivalMillis {
				entries[it.key] = it.entry
			}
		})
	}
	return entries, nil
}

func (c *memoryCache) insert(items []item) {
	_ = c.load(context.Background(), items) // a closed cache fails its lookups too
}

func (c *memoryCache) load(_ context.Context, items []item) error {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if c.closed {
		return errStale
	}
	for i := range items {
		if items[i].txn != 0 {
			c.life = pendingLife(c.life)
		}
		c.tableFor(items[i].arrivalMillis).put(&items[i])
	}
	return nil
}

// tableFor returns the last table, or a new one if that is full or old.
func (c *memoryCache) tableFor(arrivalMillis int64) *table {
	slots := minSlots
	if len(c.tables) > 0 {
		switch last := c.tables[len(c.tables)-1]; {
		case last.full():
			slots = len(last.items) * tableGrowth
		case arrivalMillis-last.items[0].arrivalMillis > c.life.Milliseconds()/tablesPerWindow:
			slots = len(last.items) * 3 / 2
		default:
			return last
		}
	}
	c.dropExpired()
	t := c.store.allocate(slots)
	c.tables, c.bytes = append(c.tables, t), c.bytes+t.bytes()
	return t
}

// checkpoint has nothing to save: the cache ends with the process.
func (c *memoryCache) checkpoint() {}

func (c *memoryCache) expire() (evictedThrough time.Time) {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.dropExpired()
	if c.evictedMillis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(c.evictedMillis)
}

func (c *memoryCache) close() {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.store.bytes -= c.bytes
	c.tables, c.bytes, c.closed = nil, 0, true
	delete(c.store.caches, c)
}

func (c *memoryCache) dropExpired() {
	for cutoff := cutoffMillis(c.store.clock, c.life); len(c.tables) > 0 && c.tables[0].latestMillis <= cutoff; {
		c.dropOldest()
	}
}

func (c *memoryCache) dropOldest() {
	bytes := c.tables[0].bytes()
	c.bytes -= bytes
	c.store.bytes -= bytes
	c.tables = slices.Delete(c.tables, 0, 1)
}
