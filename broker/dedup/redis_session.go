package dedup

import (
	"context"
	_ "embed"
	"errors"
	"slices"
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

var exchangeScript = newScript(exchangeSource)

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
		if err := parseEntries(entries, s.entryPrefix, part.reads, values); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// call runs exchange.lua once, and returns a string or nil for each read.
func (s *redisSession) call(ctx context.Context, x exchange) ([]any, error) {
	s.calls++
	next := s.id + "." + strconv.FormatInt(s.calls, 10)
	a := spareArguments.Get().(*arguments)
	defer spareArguments.Put(a)
	a.reset(nil, nil, nil, s.headKey)
	for i := range x.writes {
		a.addText(appendEntryKey(a.text, s.entryPrefix, x.writes[i].key))
	}
	for _, k := range x.reads {
		a.addText(appendEntryKey(a.text, s.entryPrefix, k))
	}
	a.add(s.token, next, (pendingLife(s.window) + headGrace).Milliseconds(), lifeMillis(s.clock, s.window, x.writes), len(x.writes))
	for i := range x.writes {
		a.addText(appendEntry(a.text, x.writes[i].entry))
	}
	for _, f := range slices.Concat(x.leading, x.trailing) {
		a.add(f.name, f.value)
	}

	values, err := s.client.eval(ctx, exchangeScript, 1+len(x.writes)+len(x.reads), a.finish()).Slice()
	if errors.Is(err, redis.Nil) {
		return nil, errStale
	}
	s.token = next
	return values, s.client.observe(ctx, err)
}
