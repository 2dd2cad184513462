package dedup

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
	"github.com/eventweir/weir/internal/watch"
)

// Gateways that share a Redis have these keys in it:
//
//	weir:dedup:era:EPOCH       the era
//	weir:dedup:ERA:flights     a hash: the manifest of each flight
//	weir:dedup:ERA:claims      a hash: the flight that holds each claimed id
//	weir:dedup:ERA:TOPIC       a topic's head, which names its generation
//	weir:dedup:GENERATION:KEY  an entry; expires when it can hold its id no longer

func sharedEraKey(epoch string) string { return keyPrefix + "era:" + epoch }

func sharedHeadKey(era string, topic broker.TopicID) string {
	return keyPrefix + era + ":" + topic.String()
}

func (e *era) flightsKey() string { return keyPrefix + e.name + ":flights" }

func (e *era) claimsKey() string { return keyPrefix + e.name + ":claims" }

func (g *generation) entryPrefix() string { return keyPrefix + g.name + ":" }

// leaseLife is how long the others wait for a gateway that has fallen silent
// while it opens an era or loads a generation.
const leaseLife = 4 * time.Second

//go:embed shared.lua
var sharedSource string

var (
	sharedScript = laterSource + sharedSource
	sharedHash   = redis.NewScript(sharedScript).Hash()
)

// sharedRedis makes the calls of shared.lua. They fail with errStale if a guard does.
type sharedRedis struct {
	*redisClient
	clock clock.Clock
}

// guard is a key and the value that it must hold, or "" if it must not exist.
type guard struct{ key, value string }

// run calls an operation, whose keys and arguments two functions add.
func (r *sharedRedis) run(ctx context.Context, operation string, guards []guard, addKeys, addArguments func(*arguments)) (any, error) {
	a := spareArguments.Get().(*arguments)
	defer spareArguments.Put(a)
	a.reset("evalsha", sharedHash, nil)
	for _, g := range guards {
		a.add(g.key)
	}
	addKeys(a)
	a.list[2] = len(a.list) - 3 // the number of keys
	a.add(operation, len(guards))
	for _, g := range guards {
		a.add(g.value)
	}
	addArguments(a)
	command := a.finish()
	reply, err := r.Do(ctx, command...).Result()
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		command[0], command[1] = "eval", sharedScript
		reply, err = r.Do(ctx, command...).Result()
	}
	if errors.Is(err, redis.Nil) {
		return nil, errStale
	}
	return reply, r.observe(ctx, err)
}

// read returns a guard that holds until the key changes.
func (r *sharedRedis) read(ctx context.Context, key string) (guard, error) {
	value, err := r.Get(ctx, key).Result()
	if errors.Is(err, redis.Nil) {
		err = nil
	}
	return guard{key, value}, r.observe(ctx, err)
}

// history returns Redis's replication id.
func (r *sharedRedis) history(ctx context.Context) (string, error) {
	info := r.InfoMap(ctx, "replication")
	id, err := info.Item("Replication", "master_replid"), info.Err()
	if err == nil && id == "" {
		err = errors.New("INFO does not report master_replid, by which gateways notice a restart; use Redis 6 or later, or Valkey, with no proxy")
	}
	return id, r.observe(ctx, err)
}

// set makes a guard hold for some time, or for good if that is 0.
func (r *sharedRedis) set(ctx context.Context, guards []guard, g guard, life time.Duration) error {
	_, err := r.run(ctx, "set", guards,
		func(a *arguments) { a.add(g.key) },
		func(a *arguments) { a.add(g.value, life.Milliseconds()) })
	return err
}

// lead does work that one gateway should do for all. A key goes from what it holds
// to the value during, and once the work has succeeded to the value after, with a
// life. If this gateway fails or falls silent, the key expires and another starts
// afresh; so the work is given guards that hold for as long as it still leads.
func (r *sharedRedis) lead(ctx context.Context, guards []guard, held guard, during, after string, life time.Duration, work func(context.Context, []guard) error) error {
	lease := guard{held.key, during}
	if err := r.set(ctx, append(slices.Clip(guards), held), lease, leaseLife); err != nil {
		return err
	}
	guards = append(slices.Clip(guards), lease)

	group, leading := errgroup.WithContext(ctx)
	working, finished := context.WithCancel(leading)
	group.Go(func() error {
		defer finished()
		return work(leading, guards)
	})
	group.Go(func() (err error) {
		for err == nil && watch.Sleep(working, leaseLife/4) {
			err = r.set(leading, guards, lease, leaseLife)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		_ = r.set(ctx, []guard{lease}, lease, time.Millisecond) // or else the others wait out the lease
		return err
	}
	return r.set(ctx, guards, guard{held.key, after}, life)
}

func (f *flight) guards() []guard {
	guards := append(make([]guard, 0, 1+len(f.legs)), f.era.guard)
	for i := range f.legs {
		guards = append(guards, f.legs[i].generation.guard)
	}
	return guards
}

// claim reads the entries of f's legs, and holds their ids if asked to. It fails
// with errClaimed if another flight holds any.
func (r *sharedRedis) claim(ctx context.Context, f *flight, hold bool) error {
	name := ""
	if hold {
		name = f.name
	}
	reply, err := r.run(ctx, "claim", f.guards(),
		func(a *arguments) {
			a.add(f.era.claimsKey(), f.era.flightsKey())
			f.addEntryKeys(a)
		},
		func(a *arguments) {
			a.add(f.era.history, name)
			a.addText(appendManifest(a.text, f.manifest()))
		})
	if err != nil {
		return err
	}
	if _, held := reply.(string); held {
		return errClaimed
	}
	return f.takeEntries(reply)
}

// entries reads the entries of f's legs.
func (r *sharedRedis) entries(ctx context.Context, f *flight) error {
	reply, err := r.run(ctx, "read", f.guards(), f.addEntryKeys, func(*arguments) {})
	if err != nil {
		return err
	}
	return f.takeEntries(reply)
}

func (f *flight) addEntryKeys(a *arguments) {
	for i := range f.legs {
		prefix := f.legs[i].generation.entryPrefix()
		for _, k := range f.legs[i].keys {
			a.addText(appendEntryKey(a.text, prefix, k))
		}
	}
}

func (f *flight) takeEntries(reply any) error {
	values, _ := reply.([]any)
	for i := range f.legs {
		l := &f.legs[i]
		if len(values) < len(l.keys) {
			return errors.New("the reply from Redis is too short")
		}
		l.entries = make(map[key]entry)
		if err := parseEntries(l.entries, l.generation.entryPrefix(), l.keys, take(&values, new(len(l.keys)))); err != nil {
			return err
		}
	}
	return nil
}

// land stores the items of f's legs and frees its ids, unless it has landed already.
func (r *sharedRedis) land(ctx context.Context, f *flight) error {
	_, err := r.run(ctx, "land", f.guards(),
		func(a *arguments) {
			a.add(f.era.claimsKey(), f.era.flightsKey())
			for i := range f.legs {
				addItemKeys(a, f.legs[i].generation, f.legs[i].items)
			}
		},
		func(a *arguments) {
			a.add(f.name)
			for i := range f.legs {
				r.addItems(a, f.legs[i].generation, f.legs[i].items)
			}
		})
	return err
}

// load stores items that were read from the log.
func (r *sharedRedis) load(ctx context.Context, guards []guard, g *generation, items []item) error {
	for items := range slices.Chunk(items, maxCallOperations) {
		_, err := r.run(ctx, "load", guards,
			func(a *arguments) { addItemKeys(a, g, items) },
			func(a *arguments) { r.addItems(a, g, items) })
		if err != nil {
			return err
		}
	}
	return nil
}

func addItemKeys(a *arguments, g *generation, items []item) {
	prefix := g.entryPrefix()
	for i := range items {
		a.addText(appendEntryKey(a.text, prefix, items[i].key))
	}
}

func (r *sharedRedis) addItems(a *arguments, g *generation, items []item) {
	a.add(len(items), lifeMillis(r.clock, g.window, items))
	for i := range items {
		a.addText(appendEntry(a.text, items[i].entry))
	}
}

// flights names the flights that hold ids.
func (r *sharedRedis) flights(ctx context.Context, e *era) ([]string, error) {
	names, err := r.HKeys(ctx, e.flightsKey()).Result()
	return names, r.observe(ctx, err)
}

// manifest returns an empty one if the flight has landed.
func (r *sharedRedis) manifest(ctx context.Context, e *era, flight string) (manifest, error) {
	value, err := r.HGet(ctx, e.flightsKey(), flight).Bytes()
	if errors.Is(err, redis.Nil) {
		return manifest{}, nil
	} else if err != nil {
		return manifest{}, r.observe(ctx, err)
	}
	m, ok := parseManifest(value)
	if !ok {
		return m, errForeignValue(e.flightsKey())
	}
	return m, nil
}

// dropClaims frees the memory of an era that is over. Its other keys expire.
func (r *sharedRedis) dropClaims(ctx context.Context, e *era) {
	_ = r.Unlink(ctx, e.claimsKey(), e.flightsKey()) // they are few, and harm nothing
}
