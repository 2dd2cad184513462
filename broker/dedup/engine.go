// Package dedup wraps a broker.Engine so that an event id is stored once
// within its topic's window, whatever crashes in between.
//
// The log is the truth, and a cache, in the process or in Redis, is an index of
// it. Three rules keep the two in step:
//
//   - One commit at a time holds an id, from its lookup until its insert.
//   - The cache is never ahead of the log: an id is inserted only once its
//     record is durable.
//   - A cache that may be behind the log does not answer. It is replaced by one
//     that has caught up.
//
// Only a committed record makes a duplicate. An entry names the transaction
// that wrote its record, and a lookup asks the log what became of that, so the
// end of a transaction, however large, changes nothing in the cache.
//
// There are two strategies for keeping the rules. With solo, every append with an
// indexed id goes through the same Engine. With shared, they go through any number
// of gateways, which have one Kafka cluster and one Redis.
package dedup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
	"github.com/eventweir/weir/internal/watch"
)

const (
	defaultMaxMemoryBytes = 256 << 20
	// maxWait bounds how long a call waits for other commits and for the cache.
	maxWait = 5 * time.Second
)

// Options configures an Engine.
type Options struct {
	// RedisURL locates the cache. If it is empty, the cache is in the process,
	// and no other gateway may write ids to the log.
	RedisURL string
	// MaxMemoryBytes caps the in-process cache over all topics; 0 means 256 MiB.
	MaxMemoryBytes int64
	// Logger may be nil.
	Logger *slog.Logger
	// Clock replaces the system's clock in tests.
	Clock clock.Clock
}

// strategy keeps the cache in step with the log.
type strategy interface {
	// commit is Engine.Commit, once no other commit in this process holds p's ids.
	// Wait bounds what comes before the commit is under way.
	commit(ctx, wait context.Context, c broker.Commit, p *plan) ([]broker.Placement, error)
	lookup(ctx context.Context, topic broker.TopicID, keys []key) (found, error)
	// expire is cache.expire for a topic.
	expire(topic broker.TopicID) (evictedThrough time.Time)
	// forget drops what is kept for a deleted topic.
	forget(topic broker.TopicID)
	stats(ctx context.Context) CacheStats
	close() error
}

// Engine is a broker.Engine that deduplicates the appends that ask for it.
type Engine struct {
	broker.Engine
	strategy strategy
	tasks    *tasks
	logger   *slog.Logger
	clock    clock.Clock
	claims   claims
	tallies  byTopic[tally]
	// truncating admits one Truncate at a time, so that its note only moves forward.
	truncating sync.Mutex
}

// New wraps inner, which the Engine then owns; if New fails, inner stays open.
// A Redis that is down is no error, but one that is set to evict keys or that
// refuses the credentials is.
func New(ctx context.Context, inner broker.Engine, opts Options) (*Engine, error) {
	if opts.MaxMemoryBytes < 0 {
		return nil, fmt.Errorf("the memory cap of the id cache is %d bytes; give a positive size", opts.MaxMemoryBytes)
	}
	e := &Engine{Engine: inner, clock: opts.Clock, logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	var client *redisClient
	if opts.RedisURL != "" {
		var err error
		if client, err = connectRedis(ctx, opts.RedisURL, e.logger); err != nil {
			return nil, err
		}
	}
	e.tasks = newTasks()
	switch log, isShared := inner.(sharedLog); {
	case client == nil:
		e.strategy = newSolo(e, newMemoryStore(cmp.Or(opts.MaxMemoryBytes, defaultMaxMemoryBytes), e.clock))
	case isShared:
		e.strategy = newShared(e, log, client)
	default:
		e.strategy = newSolo(e, &redisStore{client: client, log: inner, tasks: e.tasks, clock: e.clock})
	}
	e.tasks.start(func(ctx context.Context) {
		for watch.Sleep(ctx, sweepInterval) {
			e.sweep(ctx)
		}
	})
	return e, nil
}

// Commit applies c without the appends whose ids are already stored, and gives
// those their first placement. If one of them is in conflict, or is held by
// an open transaction other than c.Txn (CodeIDPending), it stores nothing.
// A commit with ids is durable when it returns, whatever c.Acks asks for.
func (e *Engine) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	if !hasIDs(c.Appends) {
		return e.Engine.Commit(ctx, c)
	}
	wait, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()

	p := newPlan(c.Appends, c.Txn)
	claim, err := e.claims.acquire(wait, p.keys())
	if err != nil {
		return nil, err
	}
	defer e.claims.release(claim)

	p.mayRepeat = claim.repeats
	placements, err := e.strategy.commit(ctx, wait, c, p)
	if err == nil {
		e.count(p)
	}
	return placements, err
}

// endedErr returns why a transaction is over, if it is known to be. A fenced
// producer must hear that, and not that its successor holds its ids.
func endedErr(ctx context.Context, log broker.Engine, id broker.TxnID) error {
	if id != 0 {
		if txn, err := log.Transaction(ctx, id); err == nil {
			return txn.Err()
		}
	}
	return nil
}

// Contains reports for each event whether its identity is committed to the topic
// within the window. It sees every commit that has returned.
func (e *Engine) Contains(ctx context.Context, topic broker.TopicID, events []broker.Event) (contained []bool, err error) {
	err = e.eachHolder(ctx, topic, events, func(h holder, held bool) { contained = append(contained, held && !h.pending) })
	return contained, err
}

// Stored is Contains that says where, and counts the records of open
// transactions too. The offset is -1 for an identity that is not there.
func (e *Engine) Stored(ctx context.Context, topic broker.TopicID, events []broker.Event) (places []broker.Placement, err error) {
	err = e.eachHolder(ctx, topic, events, func(h holder, held bool) {
		if !held {
			h.offset = -1
		}
		places = append(places, broker.Placement{Partition: h.partition, Offset: h.offset, Duplicate: held})
	})
	return places, err
}

func (e *Engine) eachHolder(ctx context.Context, topic broker.TopicID, events []broker.Event, visit func(h holder, held bool)) error {
	if len(events) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()

	keys := make([]key, len(events))
	for i := range events {
		keys[i] = keyOf(topic, &events[i])
	}
	stored, err := e.strategy.lookup(ctx, topic, keys)
	if err != nil {
		return err
	}
	e.tallies.ensure(topic, nil)
	for _, k := range keys {
		h, held := stored.holders[k]
		visit(h, held)
	}
	return nil
}

// DeleteTopic removes a topic and forgets its ids.
func (e *Engine) DeleteTopic(ctx context.Context, id broker.TopicID) error {
	if err := e.Engine.DeleteTopic(ctx, id); err != nil {
		return err
	}
	e.forget(id)
	e.forgetTruncation(ctx, id)
	return nil
}

// Close releases the cache and closes the wrapped engine. Inserts that are
// still queued are dropped: the next start reads them from the log.
func (e *Engine) Close() error {
	e.tasks.stop()
	err := e.strategy.close()
	e.tasks.wait()
	return errors.Join(err, e.Engine.Close())
}

func (e *Engine) forget(id broker.TopicID) {
	e.tallies.remove(id)
	e.strategy.forget(id)
}
