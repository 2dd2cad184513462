package dedup

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

// gateway is an Engine on a local log, with one topic.
type gateway struct {
	*Engine
	t     *testing.T
	opts  Options
	dir   string
	disk  *simdisk.Disk // nil on the real disk
	log   *spiedLog
	redis *testredis.Server // nil with the in-process cache
	topic broker.Topic
	lines testweir.Output
	// fleet, unless it is nil, is several gateways that take the requests in turn.
	fleet *fleet
}

// forEachStore runs a test with the in-process cache, with Redis, and with
// several gateways that share one.
func forEachStore(t *testing.T, test func(*testing.T, *gateway)) {
	forEachSoloStore(t, test)
	t.Run("shared", func(t *testing.T) { test(t, startFleet(t)) })
}

func forEachSoloStore(t *testing.T, test func(*testing.T, *gateway)) {
	t.Run("memory", func(t *testing.T) { test(t, startGateway(t, Options{})) })
	t.Run("redis", func(t *testing.T) { test(t, startWithRedis(t)) })
}

func startWithRedis(t *testing.T, args ...string) *gateway {
	server := testredis.Start(t, args...)
	g := startGateway(t, Options{RedisURL: server.URL()})
	g.redis = server
	return g
}

func startGateway(t *testing.T, opts Options) *gateway {
	return (&gateway{t: t, opts: opts, dir: t.TempDir()}).start()
}

func (g *gateway) start() *gateway {
	g.opts.Logger = slog.New(slog.NewTextHandler(&g.lines, nil))
	g.open()
	g.t.Cleanup(func() { _ = g.Close() })
	g.topic = g.createTopic("payments")
	return g
}

func (g *gateway) open() {
	g.t.Helper()
	opts := local.Options{Dir: g.dir, JournalFileBytes: 1 << 20}
	if g.disk != nil {
		opts.FS = g.disk
	}
	log, err := local.Open(opts)
	expect.NoError(g.t, err)
	g.log = &spiedLog{Engine: log}
	if g.fleet != nil {
		g.openFleet()
	} else if g.Engine, err = New(g.t.Context(), g.log, g.opts); err != nil {
		g.t.Fatal(err)
	}
}

// logged counts the mentions of a text in the log.
func (g *gateway) logged(text string) int { return strings.Count(g.lines.String(), text) }

func (g *gateway) solo() *solo { return g.strategy.(*solo) }

func (g *gateway) stop() {
	g.t.Helper()
	expect.NoError(g.t, g.Close())
}

func (g *gateway) restart() {
	g.t.Helper()
	g.stop()
	g.open()
}

// useSimulatedDisk starts afresh on a disk whose power can be cut.
func (g *gateway) useSimulatedDisk() {
	g.t.Helper()
	g.dir, g.disk = "/data", simdisk.New(1)
	g.restart()
	g.topic = g.createTopic(g.topic.Name)
}

// cutPower stops the gateway with only what it had synced.
func (g *gateway) cutPower() {
	g.disk = g.disk.Reboot()
	_ = g.Close() // its disk is gone
}

func (g *gateway) createTopic(name string) broker.Topic {
	g.t.Helper()
	config := broker.DefaultTopicConfig()
	config.SegmentBytes = 1 << 20
	topic, err := g.CreateTopic(g.t.Context(), name, config)
	expect.NoError(g.t, err)
	return topic
}

func (g *gateway) configure(change func(*broker.TopicConfig)) {
	g.t.Helper()
	var err error
	if g.topic, err = g.UpdateTopic(g.t.Context(), g.topic.ID, change); err != nil {
		g.t.Fatal(err)
	}
}

func (g *gateway) setWindow(window time.Duration) {
	g.t.Helper()
	g.configure(func(c *broker.TopicConfig) { c.DedupWindow = window })
}

// event returns an append to the gateway's topic, on a partition chosen by id.
func (g *gateway) event(id string) broker.Append { return eventIn(g.topic, id) }

func eventIn(topic broker.Topic, id string) broker.Append {
	return broker.Append{
		Partition: broker.Partition{Topic: topic.ID, Index: broker.PartitionFor([]byte(id), topic.Config.Partitions)},
		Event:     broker.Event{ID: id, Time: time.Now(), Value: []byte("10.50")},
		Dedup:     broker.DedupStrict,
	}
}

func (g *gateway) events(prefix string, n int) []broker.Append {
	appends := make([]broker.Append, n)
	for i := range appends {
		appends[i] = g.event(fmt.Sprint(prefix, i))
	}
	return appends
}

func (g *gateway) try(appends ...broker.Append) ([]broker.Placement, error) {
	return g.Commit(g.t.Context(), broker.Commit{Appends: appends})
}

// retry publishes as a producer does: again for as long as it is told to.
func (g *gateway) retry(appends ...broker.Append) ([]broker.Placement, error) {
	return g.retryOn(g.next(), broker.Commit{Appends: appends})
}

func (g *gateway) retryOn(e *Engine, c broker.Commit) ([]broker.Placement, error) {
	for deadline := time.Now().Add(expect.Patience); ; time.Sleep(5 * time.Millisecond) {
		placements, err := e.Commit(g.t.Context(), c)
		if broker.CodeOf(err) != broker.CodeUnavailable || time.Now().After(deadline) {
			return placements, err
		}
	}
}

// wantStored publishes appends that must all be new.
func (g *gateway) wantStored(appends ...broker.Append) []broker.Placement {
	g.t.Helper()
	placements, err := g.retry(appends...)
	expect.NoError(g.t, err)
	for i, p := range placements {
		if p.Duplicate {
			g.t.Fatalf("id %q was taken for a duplicate of %+v", appends[i].Event.ID, p)
		}
	}
	return placements
}

// wantDuplicates publishes appends that must be found at their first places.
func (g *gateway) wantDuplicates(first []broker.Placement, appends ...broker.Append) {
	g.t.Helper()
	placements, err := g.retry(appends...)
	expect.NoError(g.t, err)
	for i, got := range placements {
		if want := asDuplicate(first[i]); got != want {
			g.t.Fatalf("id %q was placed at %+v, want %+v", appends[i].Event.ID, got, want)
		}
	}
}

func asDuplicate(p broker.Placement) broker.Placement {
	p.Duplicate = true
	return p
}

// stored reads the topic's log, and returns the places of each id.
func (g *gateway) stored() map[string][]broker.Placement {
	g.t.Helper()
	places := make(map[string][]broker.Placement)
	for partition := range g.topic.Config.Partitions {
		f := broker.Fetch{Partition: broker.Partition{Topic: g.topic.ID, Index: partition}, MaxRecords: 10_000, MaxBytes: 1 << 20}
		for {
			fetched, err := g.Fetch(g.t.Context(), f)
			expect.NoError(g.t, err)
			for _, r := range fetched.Records {
				places[r.ID] = append(places[r.ID], broker.Placement{Partition: partition, Offset: r.Offset})
			}
			if f.Offset = fetched.Next; f.Offset >= fetched.Bounds.End {
				break
			}
		}
	}
	return places
}

func wantError(t *testing.T, err error, code broker.Code, mentions string) {
	t.Helper()
	if err == nil || broker.CodeOf(err) != code || !strings.Contains(err.Error(), mentions) {
		t.Fatalf("got error %q: %v; want %q that mentions %q", broker.CodeOf(err), err, code, mentions)
	}
}

// spiedLog counts the records that are read from a log, and lets a test step in.
// Set the hooks while nothing is running.
type spiedLog struct {
	broker.Engine
	recordsRead atomic.Int64
	beforeFetch func()
	// afterCommit runs once a commit is durable; its error replaces the result.
	afterCommit func(broker.Commit) error
}

func (l *spiedLog) Fetch(ctx context.Context, f broker.Fetch) (broker.Fetched, error) {
	if l.beforeFetch != nil {
		l.beforeFetch()
	}
	fetched, err := l.Engine.Fetch(ctx, f)
	l.recordsRead.Add(int64(len(fetched.Records)))
	return fetched, err
}

func (l *spiedLog) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	placements, err := l.Engine.Commit(ctx, c)
	if err == nil && l.afterCommit != nil {
		if err := l.afterCommit(c); err != nil {
			return nil, err
		}
	}
	return placements, err
}

// stall publishes an append, and returns once it is durable but not yet in the
// cache. It stays so until resume is called.
func (g *gateway) stall(a broker.Append) (resume func()) {
	durable, resumed, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	g.log.afterCommit = func(c broker.Commit) error {
		if len(c.Appends) > 0 && c.Appends[0].Event.ID == a.Event.ID {
			close(durable)
			<-resumed
		}
		return nil
	}
	go func() {
		defer close(done)
		_, _ = g.try(a)
	}()
	<-durable
	return func() {
		close(resumed)
		<-done
	}
}
