package dedup

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testredis"
)

// underLoad disturbs producers that race to publish the same ids and keep
// repeating earlier ones, and checks every answer against the log.
func underLoad(t *testing.T, g *gateway, disturb func(letRun func())) {
	type answer struct {
		id string
		at broker.Placement
	}
	var (
		wg       sync.WaitGroup
		stop     atomic.Bool
		requests atomic.Int64
		answers  = make([][]answer, 6)
	)
	for producer := range answers {
		wg.Go(func() {
			for n := 0; !stop.Load(); n++ {
				id := func(n int) broker.Append { return g.event(fmt.Sprint(producer/2, "-", max(n, 0))) }
				appends := []broker.Append{id(n), id(n - 1), id(n - 10), id(n / 2)}
				placements, err := g.retry(appends...)
				if err != nil {
					t.Error(err)
					return
				}
				for i, at := range placements {
					answers[producer] = append(answers[producer], answer{appends[i].Event.ID, at})
				}
				requests.Add(1)
			}
		})
	}
	finish := func() { stop.Store(true); wg.Wait() }
	defer finish()
	letRun := func() {
		goal := requests.Load() + 100
		expect.Eventually(t, "the producers make progress", func() bool { return requests.Load() >= goal })
	}
	for range 3 {
		letRun()
		disturb(letRun)
	}
	letRun()
	finish()

	stored := g.stored()
	for _, answers := range answers {
		for _, a := range answers {
			if places := stored[a.id]; len(places) != 1 || asDuplicate(places[0]) != asDuplicate(a.at) {
				t.Fatalf("id %q was answered with %+v and is stored at %+v", a.id, a.at, places)
			}
		}
	}
}

// forEachRedis runs a test with one gateway on Redis, and with several.
func forEachRedis(t *testing.T, test func(*testing.T, *gateway), args ...string) {
	t.Run("solo", func(t *testing.T) { test(t, startWithRedis(t, args...)) })
	t.Run("shared", func(t *testing.T) { test(t, startFleet(t, args...)) })
}

func TestEachIDIsStoredOnceWhenRedisIsKilled(t *testing.T) {
	test := func(t *testing.T, g *gateway) { underLoad(t, g, func(func()) { g.redis.Restart() }) }
	t.Run("saving nothing", func(t *testing.T) { forEachRedis(t, test) })
	t.Run("with an append-only file", func(t *testing.T) { forEachRedis(t, test, "--appendonly", "yes") })
}

func TestEachIDIsStoredOnceWhenRedisRestartsFromAnOlderSnapshot(t *testing.T) {
	forEachRedis(t, func(t *testing.T, g *gateway) {
		underLoad(t, g, func(letRun func()) {
			g.redis.Save()
			letRun()
			g.redis.Restart()
		})
	})
}

func TestEachIDIsStoredOnceWhenRedisIsFlushed(t *testing.T) {
	forEachRedis(t, func(t *testing.T, g *gateway) { underLoad(t, g, func(func()) { g.redis.FlushAll() }) })
}

func TestRollbackOfRedisIsNoticedWithNoCallFailing(t *testing.T) {
	g := startWithRedis(t, "--enable-debug-command", "local")
	g.wantDuplicates(g.wantStored(g.event("saved")), g.event("saved"))
	g.redis.Save()
	first := g.wantStored(g.event("lost"))
	g.wantDuplicates(first, g.event("lost"))
	g.redis.Do("DEBUG", "RELOAD", "NOSAVE")
	g.wantDuplicates(first, g.event("lost"))
}

// A copy of a data directory has the same topics and epoch, and so the same keys.
func TestTwoCopiesOfADataDirectoryOnOneRedisSwallowNothing(t *testing.T) {
	g := startWithRedis(t)
	kept := g.wantStored(g.event("kept"))
	g.stop()
	twin := &gateway{t: t, opts: g.opts, dir: t.TempDir(), topic: g.topic}
	expect.NoError(t, os.CopyFS(twin.dir, os.DirFS(g.dir)))
	g.open()
	twin.open()
	defer twin.stop()

	resume := g.stall(g.event("a"))
	twin.wantDuplicates(kept, g.event("kept"))
	resume()
	expect.Eventually(t, "the insert has reached Redis", func() bool { return g.redis.Do("EXISTS", headKey(g.topic.ID, g.Epoch())) == "0" })
	twin.wantStored(g.event("a"))
}

func TestRestartReadsOnlyWhatRedisLacks(t *testing.T) {
	g := startWithRedis(t)
	appends := g.events("old", 2000)
	first := g.wantStored(appends...)
	for _, a := range g.events("recent", 3) {
		g.wantStored(a)
	}
	g.restart()
	g.wantDuplicates(first, appends...)
	if n := g.log.recordsRead.Load(); n > 10 {
		t.Fatalf("read %d records to catch up", n)
	}
}

func TestEveryRedisKeyExpires(t *testing.T) {
	g := startWithRedis(t)
	g.setWindow(shortWindow)
	g.wantStored(g.events("a", 10)...)
	time.Sleep(2 * shortWindow)
	expect.Eventually(t, "only the head is left", func() bool { return g.redis.Do("DBSIZE") == "1" })
	if seconds, _ := strconv.Atoi(g.redis.Do("TTL", headKey(g.topic.ID, g.Epoch()))); seconds <= 0 {
		t.Fatalf("the head's TTL is %d", seconds)
	}
}

func TestEventsLostWithAnOldDataDirectoryCanBeSentAgain(t *testing.T) {
	for _, regrown := range []int{0, 200} {
		t.Run(fmt.Sprintf("after %d other events", regrown), func(t *testing.T) {
			backup := t.TempDir()
			g := startWithRedis(t)
			kept, lost := g.events("kept", 20), g.events("lost", 20)
			keptPlaces := g.wantStored(kept...)
			g.stop()
			expect.NoError(t, os.CopyFS(backup, os.DirFS(g.dir)))
			g.open()
			g.wantDuplicates(g.wantStored(lost...), lost...)

			g.dir = backup
			g.restart()
			others := g.events("other", regrown)
			for i := range others {
				others[i].Dedup = broker.DedupOff
			}
			g.wantStored(others...)
			g.wantStored(lost...)
			g.wantDuplicates(keptPlaces, kept...)
		})
	}
}

func TestOnlyIDsAreRefusedWhileRedisIsDown(t *testing.T) {
	g := startWithRedis(t)
	first := g.wantStored(g.event("a"))
	wantOutage := func() {
		t.Helper()
		began := time.Now()
		for range 10 {
			_, err := g.try(g.event("b"))
			wantError(t, err, broker.CodeUnavailable, g.redis.Addr())
		}
		if took := time.Since(began); took > maxWait {
			t.Errorf("ten refusals took %s", took)
		}
		unindexed := g.event("generated")
		unindexed.Dedup = broker.DedupOff
		g.wantStored(unindexed)
	}
	g.redis.Kill()
	wantOutage()
	g.restart()
	wantOutage()

	g.redis.Restart()
	g.wantDuplicates(first, g.event("a"))
	g.wantStored(g.event("b"))
	if down, up := g.logged("are refused"), g.logged("are accepted"); down != 2 || up != 1 {
		t.Errorf("logged the outage %d times in two runs, and its end %d times", down, up)
	}
}

func TestSilentRedisTimesOut(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	defer silent.Close()
	g := startGateway(t, Options{RedisURL: fmt.Sprintf("redis://%s?read_timeout=20ms", silent.Addr())})
	_, err = g.try(g.event("a"))
	wantError(t, err, broker.CodeUnavailable, "timeout")
}

func TestAfterAFailureCallersDoNotWaitForASilentRedis(t *testing.T) {
	server := testredis.Start(t)
	g := startGateway(t, Options{RedisURL: server.URL() + "?read_timeout=1h"})
	server.Kill()
	_, err := g.try(g.event("a"))
	wantError(t, err, broker.CodeUnavailable, "cannot use the Redis")

	server.Restart()
	server.Do("CLIENT", "PAUSE", "3600000")
	time.Sleep(retryPause) // after which a caller starts another attempt
	_, err = g.try(g.event("a"))
	wantError(t, err, broker.CodeUnavailable, "cannot use the Redis") // and not that it gave up waiting
}

func TestFullRedisRefusesIDsUntilItHasRoom(t *testing.T) {
	forEachRedis(t, func(t *testing.T, g *gateway) {
		first := g.wantStored(g.event("a"))
		g.redis.Do("CONFIG", "SET", "maxmemory", "1")
		_, err := g.try(g.event("b"))
		wantError(t, err, broker.CodeUnavailable, "out of memory; raise its maxmemory")

		g.redis.Do("CONFIG", "SET", "maxmemory", "0")
		g.wantDuplicates(first, g.event("a"))
		g.wantStored(g.event("b"))
	})
}

func TestRedisSetToEvictIsRefusedAtStart(t *testing.T) {
	for _, c := range []struct {
		limit, policy string
		refused       bool
	}{
		{"100mb", "allkeys-lru", true},
		{"100mb", "volatile-ttl", true},
		{"100mb", "noeviction", false},
		{"0", "allkeys-lru", false},
	} {
		server := testredis.Start(t, "--maxmemory", c.limit, "--maxmemory-policy", c.policy, "--rename-command", "CONFIG", "")
		e, err := New(t.Context(), nullLog{}, Options{RedisURL: server.URL()})
		if c.refused {
			wantError(t, err, "", "set maxmemory-policy to noeviction")
		} else if err != nil || e.Close() != nil {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestRedisSetToEvictLaterIsRefusedAndItsKeysDistrusted(t *testing.T) {
	g := startWithRedis(t)
	appends := g.events("a", 20)
	first := g.wantStored(appends...)
	for _, a := range g.events("moving the marks", 3) {
		g.wantStored(a)
	}
	g.redis.Do("CONFIG", "SET", "maxmemory", "100mb")
	g.redis.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	generation, _ := strconv.ParseInt(g.redis.Do("HGET", headKey(g.topic.ID, g.Epoch()), fieldGeneration), 10, 64)
	if g.redis.Do("DEL", string(appendEntryKey(nil, entryKeyPrefix(generation), keyOf(g.topic.ID, &appends[0].Event)))) != "1" {
		t.Fatal("no key to evict")
	}
	g.redis.Do("CLIENT", "KILL", "TYPE", "normal")
	_, err := g.try(appends...)
	wantError(t, err, broker.CodeUnavailable, "set maxmemory-policy to noeviction")

	g.redis.Do("CONFIG", "SET", "maxmemory-policy", "noeviction")
	g.wantDuplicates(first, appends...)
}

func TestRedisPasswordIsNeverShown(t *testing.T) {
	server := testredis.Start(t, "--requirepass", "right-secret")
	_, port, _ := net.SplitHostPort(server.Addr()) // a password that begins like a port
	for _, password := range []string{"wrong-secret", "secret%zz", "secret/x", "secret x", port + "/secret", port + "?secret", port + "#secret"} {
		_, err := New(t.Context(), nullLog{}, Options{RedisURL: "redis://:" + password + "@" + server.Addr()})
		if err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), "password") {
			t.Errorf("with the password %q: %v", password, err)
		}
	}

	g := startGateway(t, Options{RedisURL: "redis://:right-secret@" + server.Addr()})
	g.wantStored(g.event("a"))
	server.Kill()
	if _, err := g.try(g.event("b")); err == nil || strings.Contains(err.Error(), "secret") || g.logged("secret") > 0 {
		t.Errorf("during an outage: %v", err)
	}
}
