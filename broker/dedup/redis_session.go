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
	// maxCallOperations bounds how long one call keeps Redis from other clients.
	maxCallOperations = 512
	// headGrace is how long a head outlives the last of its entries.
	headGrace = time.Hour
)

var (
	//go:embed later.lua
	laterSource string
	//go:embed exchange.lua
	exchangeSource string

	exchangeScript = laterSource + exchangeSource
)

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
	loads    []item // each is kept unless its key has a later one
	inserts  []item // each is kept
	trailing []field
	reads    []key
}

// cut removes and returns as much of the exchange as fits one call.
func (x *exchange) cut() exchange {
	room := maxCallOperations
	return exchange{take(&x.leading, &room), take(&x.loads, &room), take(&x.inserts, &room), take(&x.trailing, &room), take(&x.reads, &room)}
}

func take[T any](from *[]T, room *int) []T {
	n := min(len(*from), *room)
	taken := (*from)[:n]
	*from, *room = (*from)[n:], *room-n
	return taken
}

func (x *exchange) size() int {
	return len(x.leading) + len(x.loads) + len(x.inserts) + len(x.trailing) + len(x.reads)
}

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

// call does x in one transaction, and returns a string or nil for each read.
// Inserts and reads are plain commands, which cost Redis half as much as in a script.
func (s *redisSession) call(ctx context.Context, x exchange) ([]any, error) {
	s.calls++
	next := s.id + "." + strconv.FormatInt(s.calls, 10)
	a := spareArguments.Get().(*arguments)
	defer spareArguments.Put(a)

	// The script goes whole, since a transaction would run on after a NOSCRIPT.
	a.reset("eval", exchangeScript, 1+len(x.loads), s.headKey)
	for i := range x.loads {
		a.addText(appendEntryKey(a.text, s.entryPrefix, x.loads[i].key))
	}
	a.add(s.token, next, (pendingLife(s.window) + headGrace).Milliseconds(), lifeMillis(s.clock, s.window, x.loads))
	for i := range x.loads {
		a.addText(appendEntry(a.text, x.loads[i].entry))
	}
	for _, f := range slices.Concat(x.leading, x.trailing) {
		a.add(f.name, f.value)
	}
	scriptEnd := len(a.list)

	const setLength = 5
	var life any = strconv.FormatInt(lifeMillis(s.clock, s.window, x.inserts), 10)
	for i := range x.inserts {
		a.add("set")
		a.addText(appendEntryKey(a.text, s.entryPrefix, x.inserts[i].key))
		a.addText(appendEntry(a.text, x.inserts[i].entry))
		a.add("px", life)
	}
	setsEnd := len(a.list)

	a.add("mget")
	for _, k := range x.reads {
		a.addText(appendEntryKey(a.text, s.entryPrefix, k))
	}

	list, transaction := a.finish(), s.client.TxPipeline()
	check, read := transaction.Do(ctx, list[:scriptEnd]...), new(redis.Cmd)
	for set := range slices.Chunk(list[scriptEnd:setsEnd], setLength) {
		transaction.Do(ctx, set...)
	}
	if len(x.reads) > 0 {
		read = transaction.Do(ctx, list[setsEnd:]...)
	}
	commands, err := transaction.Exec(ctx)
	if errors.Is(check.Err(), redis.Nil) {
		return nil, errStale
	}
	if redis.IsExecAbortError(err) { // the command that was refused says why
		for _, c := range commands {
			if c.Err() != nil && !redis.IsExecAbortError(c.Err()) {
				err = c.Err()
			}
		}
	}
	s.token = next
	values, _ := read.Val().([]any)
	return values, s.client.observe(ctx, err)
}
