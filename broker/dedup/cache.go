package dedup

import (
	"context"
	"errors"
	"time"

	"github.com/eventweir/weir/broker"
)

// errStale reports that a cache no longer holds all that it was given.
var errStale = errors.New("the id cache is out of date")

// store is where the caches of all topics live.
type store interface {
	// open returns a cache for the topic's window, and how complete it is.
	open(ctx context.Context, topic broker.Topic) (cache, marks, error)
	stats(ctx context.Context) CacheStats
	close() error
}

// marks gives, by partition, the offset below which a cache holds every id in
// the window. A missing partition has the mark 0.
type marks map[int32]int64

// cache maps one topic's keys to entries. Of two entries for a key it keeps the
// later arrival, or in a tie the one it was given last; it may take an insert
// for the later, since its commit found the id free. Calls take effect in order,
// and a failure is final: a cache that has lost an insert fails every later
// lookup and load.
type cache interface {
	// lookup returns the entries that it has for keys, and perhaps others,
	// expired or not. The caller must not modify the map.
	lookup(ctx context.Context, keys []key) (map[key]entry, error)
	// insert adds the items of a commit. It does not wait.
	insert(items []item)
	// load adds items read from the log. The caller promises that the cache has
	// been given every id before them in their partitions.
	load(ctx context.Context, items []item) error
	// checkpoint promises that the cache has by now been given every id that
	// lies before one it had been given at the previous checkpoint.
	checkpoint()
	// expire frees what has left the window. It returns the latest arrival that
	// was dropped early for lack of room, or the zero time.
	expire() (evictedThrough time.Time)
	// close makes the cache stale.
	close()
}
