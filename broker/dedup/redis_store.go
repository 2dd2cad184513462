package dedup

import (
	"context"
	"crypto/rand"
	"maps"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
)

// redisStore keeps caches in Redis, where they outlive the process.
type redisStore struct {
	client *redisClient
	log    broker.Engine
	tasks  *tasks
	clock  clock.Clock
}

// open resumes the topic's generation of keys if that can be trusted, and
// otherwise begins an empty one.
func (s *redisStore) open(ctx context.Context, topic broker.Topic) (cache, marks, error) {
	name := headKey(topic.ID, s.log.Epoch())
	h, err := s.trustedHead(ctx, name, topic)
	if err != nil {
		return nil, nil, err
	}
	session := &redisSession{
		client:      s.client,
		clock:       s.clock,
		headKey:     name,
		entryPrefix: entryKeyPrefix(h.generation),
		window:      topic.Config.DedupWindow,
		token:       h.token,
		id:          rand.Text(),
	}
	fields := []field{intField(fieldGeneration, h.generation), intField(fieldWindow, int64(session.window))}
	if _, err := session.exchange(ctx, exchange{leading: fields}); err != nil {
		return nil, nil, err
	}
	return newRedisCache(session, s.tasks, h), maps.Clone(h.marks), nil
}

func (s *redisStore) trustedHead(ctx context.Context, name string, topic broker.Topic) (head, error) {
	fields, err := s.client.HGetAll(ctx, name).Result()
	if err != nil {
		return head{}, s.client.observe(ctx, err)
	}
	h, ok := parseHead(fields)
	if ok && h.window >= topic.Config.DedupWindow && h.generation > s.client.evictingAtNanos.Load() {
		if matches, err := s.matchesLog(ctx, h, topic); matches || err != nil {
			return h, err
		}
	}
	if err := s.client.Del(ctx, name).Err(); err != nil {
		return head{}, s.client.observe(ctx, err)
	}
	return emptyHead(time.Now().UnixNano()), nil
}

// matchesLog guards against a cache that is ahead of the log, as when an old
// copy of the data directory is put back: it would swallow the lost events when
// they are sent again. A partition can only lose its tail, so if its top item
// is still there, so is the rest. One that retention has removed proves nothing.
func (s *redisStore) matchesLog(ctx context.Context, h head, topic broker.Topic) (bool, error) {
	for _, top := range h.tops {
		if top.partition >= topic.Config.Partitions {
			return false, nil
		}
		p := broker.Partition{Topic: topic.ID, Index: top.partition}
		record, ok, err := recordFrom(ctx, s.log, p, top.offset)
		if !ok {
			return false, err
		}
		logged := itemOf(p, &record)
		if logged.key != top.key || logged.offset != top.offset || logged.arrivalMillis > top.arrivalMillis {
			return false, nil
		}
	}
	return true, nil
}

func (s *redisStore) stats(ctx context.Context) CacheStats { return s.client.stats(ctx) }

func (s *redisStore) close() error { return s.client.Close() }
