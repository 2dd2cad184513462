package dedup

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/eventweir/weir/internal/clock"
)

const (
	// maxCallOperations bounds how long one script keeps Redis from other clients.
	maxCallOperations = 512
	// headGrace is how long a head outlives the last of its entries.
	headGrace = time.Hour
)

//go:embed exchange.lua
var exchangeSource string

var exchangeScript = redis.NewScript(exchangeSource)

// redisSession is an unbroken series of calls on one topic's keys. It is not
// safe for concurrent use, and of no use after an error.
type redisSession struct {
	client      *redisClient
	clock       clock.Clock
	headKey     string
	entryPrefix string
	window      time.Duration

	token string // what the head holds
	id    string // random, so that no token recurs
	calls int64
}

// exchange is work for Redis. If it takes several calls and only some are run,
// what is done is a prefix of it, in the order of these fields.
type exchange struct {
	leading  []field
	writes   []item
	trailing []field
	reads    []key
}

// cut removes and returns as much of the exchange as fits one call.
func (x *exchange) cut() exchange {
	room := maxCallOperations
	return exchange{take(&x.leading, &room), take(&x.writes, &room), take(&x.trailing, &room), take(&x.reads, &room)}
}

func take[T any](from *[]T, room *int) []T {
	n := min(len(*from), *room)
	taken := (*from)[:n]
	*from, *room = (*from)[n:], *room-n
	return taken
}

func (x *exchange) size() int { return len(x.leading) + len(x.writes) + len(x.trailing) + len(x.reads) }

// exchange does x, and returns the entries that its reads found.
func (s *redisSession) exchange(ctx context.Context, x exchange) (map[key]entry, error) {
	entries := make(map[key]entry)
	for x.size() > 0 {
		part := x.cut()
		values, err := s.call(ctx, part)
		if err != nil {
			return nil, err
		}
		for i, value := range values {
			if value == "" {
				continue
			}
			k := part.reads[i]
			e, ok := parseEntry([]byte(value))
			if !ok {
				return nil, fmt.Errorf("the Redis key %s holds something else than Weir wrote; delete it and %s",
					entryKey(s.entryPrefix, k), s.headKey)
			}
			entries[k] = e
		}
	}
	return entries, nil
}

// call runs exchange.lua once, and returns a value for each read.
func (s *redisSession) call(ctx context.Context, x exchange) ([]string, error) {
	s.calls++
	next := s.id + "." + strconv.FormatInt(s.calls, 10)
	keys := append(make([]string, 0, 1+len(x.writes)+len(x.reads)), s.headKey)
	args := []any{s.token, next, pendingLife(s.window).Milliseconds() + headGrace.Milliseconds(), len(x.writes)}

	cutoff, pendingCutoff := cutoffMillis(s.clock, s.window), cutoffMillis(s.clock, pendingLife(s.window))
	for _, it := range x.writes {
		keys = append(keys, entryKey(s.entryPrefix, it.key))
		lifeMillis := it.arrivalMillis - cutoff
		if it.txn != 0 {
			lifeMillis = it.arrivalMillis - pendingCutoff
		}
		args = append(args, appendEntry(make([]byte, 0, entryBytes+txnBytes), it.entry), max(lifeMillis, 1))
	}
	for _, fields := range [][]field{x.leading, x.trailing} {
		for _, f := range fields {
			args = append(args, f.name, f.value)
		}
	}
	for _, k := range x.reads {
		keys = append(keys, entryKey(s.entryPrefix, k))
	}

	values, err := exchangeScript.Run(ctx, s.client, keys, args...).StringSlice()
	if errors.Is(err, redis.Nil) {
		return nil, errStale
	}
	s.token = next
	return values, s.client.observe(ctx, err)
}
