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
// Every append with an indexed id must go through the same Engine.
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
)

const (
	defaultMaxMemoryBytes = 256 << 20
	// maxWait bounds how long a call waits for other commits and for the cache.
	maxWait = 5 * time.Second
)

// Options configures an Engine.
type Options struct {
	// RedisURL locates the cache. If it is empty, the cache is in the process.
	RedisURL string
	// MaxMemoryBytes caps the in-process cache over all topics; 0 means 256 MiB.
	MaxMemoryBytes int64
	// Logger may be nil.
	Logger *slog.Logger
	// Clock replaces the system's clock in tests.
	Clock clock.Clock
}

// Engine is a broker.Engine that deduplicates the appends that ask for it.
type Engine struct {
	broker.Engine
	store  store
	tasks  *tasks
	logger *slog.Logger
	clock  clock.Clock
	claims claims
	// truncating admits one Truncate at a time, so that its note only moves forward.
	truncating sync.Mutex

	mu      sync.Mutex
	indexes map[broker.TopicID]*index
}

// New wraps inner, which the Engine then owns; if New fails, inner stays open.
// A Redis that is down is no error, but one that is set to evict keys or that
// refuses the credentials is.
func New(ctx context.Context, inner broker.Engine, opts Options) (*Engine, error) {
	if opts.MaxMemoryBytes < 0 {
		return nil, fmt.Errorf("the memory cap of the id cache is %d bytes; give a positive size", opts.MaxMemoryBytes)
	}
	e := &Engine{
		Engine:  inner,
		tasks:   newTasks(),
		clock:   opts.Clock,
		logger:  cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		indexes: make(map[broker.TopicID]*index),
	}
	if opts.RedisURL == "" {
		e.store = newMemoryStore(cmp.Or(opts.MaxMemoryBytes, defaultMaxMemoryBytes), e.clock)
	} else {
		client, err := connectRedis(ctx, opts.RedisURL, e.logger)
		if err != nil {
			e.tasks.stop()
			return nil, err
		}
		e.store = &redisStore{client: client, log: inner, tasks: e.tasks, clock: e.clock}
	}
	e.tasks.start(e.sweepRegularly)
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

	for _, part := range p.parts {
		if part.index, err = e.index(ctx, part.topic); err != nil {
			return nil, err
		}
		stored, err := part.index.lookup(wait, part.keys)
		if err != nil {
			return nil, err
		}
		if err := p.findDuplicates(part, stored, claim.repeats); err != nil {
			return nil, cmp.Or(e.ended(ctx, c.Txn), err)
		}
	}
	placements, err := e.commit(ctx, c, p)
	if err == nil {
		p.countDuplicates()
	}
	return placements, err
}

// ended returns why a transaction is over, if it is known to be. A fenced
// producer must hear that, and not that its successor holds its ids.
func (e *Engine) ended(ctx context.Context, id broker.TxnID) error {
	if id != 0 {
		if txn, err := e.Transaction(ctx, id); err == nil {
			return txn.Err()
		}
	}
	return nil
}

// commit stores what is new in c and tells the indexes how that ended.
func (e *Engine) commit(ctx context.Context, c broker.Commit, p *plan) ([]broker.Placement, error) {
	c.Appends, c.Acks = p.fresh(), broker.AcksAll
	if len(c.Appends) == 0 && len(c.Offsets) == 0 && len(c.State) == 0 && c.Owner == nil && c.Txn == 0 {
		return p.placements(nil), nil
	}
	for _, part := range p.parts {
		part.round = part.index.begin()
	}
	placements, err := e.Engine.Commit(ctx, c)
	if err != nil {
		for _, part := range p.parts {
			if broker.CodeOf(err) == broker.CodeOutcomeUnknown {
				part.index.invalidate()
			}
			part.index.finish(part.round, nil)
		}
		return nil, err
	}
	placements = p.placements(placements)
	now := e.clock.Now()
	for _, part := range p.parts {
		part.index.finish(part.round, p.items(part, placements, now))
	}
	return placements, nil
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

	x, err := e.index(ctx, topic)
	if err != nil {
		return err
	}
	keys := make([]key, len(events))
	for i := range events {
		keys[i] = keyOf(topic, &events[i])
	}
	stored, err := x.lookup(ctx, keys)
	if err != nil {
		return err
	}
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
	err := e.store.close()
	e.tasks.wait()
	return errors.Join(err, e.Engine.Close())
}

// index returns a topic's index, which is made when its first id arrives.
func (e *Engine) index(ctx context.Context, id broker.TopicID) (*index, error) {
	if x := e.existingIndex(id); x != nil {
		return x, nil
	}
	if _, err := e.TopicByID(ctx, id); err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.indexes[id] == nil {
		e.indexes[id] = &index{topic: id, log: e.Engine, store: e.store, tasks: e.tasks, clock: e.clock}
	}
	return e.indexes[id], nil
}

func (e *Engine) existingIndex(id broker.TopicID) *index {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.indexes[id]
}

func (e *Engine) forget(id broker.TopicID) {
	e.mu.Lock()
	x := e.indexes[id]
	delete(e.indexes, id)
	e.mu.Unlock()
	if x != nil {
		x.retire()
	}
}
