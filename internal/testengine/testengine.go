// Package testengine gives the tests of everything above broker.Engine the engine
// that WEIR_TEST_ENGINE names: "local", the default, or "cluster", which runs on
// the Kafka of package testkafka.
package testengine

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/cluster"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/testkafka"
	"github.com/eventweir/weir/internal/testredis"
)

const variable = "WEIR_TEST_ENGINE"

// Clustered reports whether the tests are to run on the cluster engine.
func Clustered() bool {
	switch name := os.Getenv(variable); name {
	case "", "local":
		return false
	case "cluster":
		return true
	default:
		panic(variable + " is " + name + "; it can be local or cluster")
	}
}

// LocalOnly skips, on the cluster engine, a test that is about something of the local one.
func LocalOnly(t testing.TB, about string) {
	t.Helper()
	if Clustered() {
		t.Skipf("it is about the local engine's %s", about)
	}
}

// Overlap makes a test parallel on the cluster engine, where tests mostly wait for
// Kafka. It leaves alone one that is so already, or cannot be.
func Overlap(t testing.TB) {
	if test, ok := t.(*testing.T); ok && Clustered() && !strings.Contains(t.Name(), "/") {
		defer func() { _ = recover() }() // package testing has no other way to ask
		test.Parallel()
	}
}

// Marker is how many offsets a plain commit takes in a partition besides its events'.
func Marker() int64 {
	if Clustered() {
		return 1
	}
	return 0
}

// backing is what stands in for a data directory on a cluster.
type backing struct {
	kafka    *testkafka.Cluster
	redisURL string
}

var backings sync.Map // by directory

func backingOf(t testing.TB, dir string) *backing {
	if b, ok := backings.Load(dir); ok {
		return b.(*backing)
	}
	b := &backing{kafka: testkafka.Start(t)}
	backings.Store(dir, b)
	t.Cleanup(func() { backings.Delete(dir) })
	return b
}

// RedisURL returns the Redis that the gateways of a store share, or "" on the local engine.
func RedisURL(t testing.TB, opts local.Options) string {
	if !Clustered() {
		return ""
	}
	b := backingOf(t, opts.Dir)
	if b.redisURL == "" {
		b.redisURL = testredis.Start(t).URL()
	}
	return b.redisURL
}

// Open is local.Open on either engine: opts.Dir names the store, so that opening it
// again finds what was stored. A test that simulates a disk is LocalOnly.
func Open(t testing.TB, opts local.Options) broker.Engine {
	t.Helper()
	return OpenAs(t, opts, "https://127.0.0.1:1")
}

// OpenAs is Open for the gateway at a URL, of which a cluster may have several.
func OpenAs(t testing.TB, opts local.Options, url string) (engine broker.Engine) {
	t.Helper()
	if opts.FS != nil {
		LocalOnly(t, "disk")
	}
	var err error
	if Clustered() {
		kafka := backingOf(t, opts.Dir).kafka
		engine, err = cluster.Open(context.Background(), cluster.Options{
			Brokers: kafka.Brokers, Advertise: url, Shards: 4,
			MaxTopics: opts.MaxTopics, MaxPartitions: opts.MaxPartitions, MaxTransactions: opts.MaxTransactions,
			Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		})
	} else {
		engine, err = local.Open(opts)
	}
	if err != nil {
		t.Fatalf("open the engine: %v", err)
	}
	return engine
}

// ClusterFlags starts a Kafka and a Redis, whatever WEIR_TEST_ENGINE says, and
// returns the flags that make `weir serve` a gateway on them.
func ClusterFlags(t testing.TB, shards int) []string {
	kafka := testkafka.Start(t)
	return []string{
		"--kafka", strings.Join(kafka.Brokers, ","), "--redis", testredis.Start(t).URL(),
		fmt.Sprint("--kafka-shards=", shards), fmt.Sprint("--kafka-session-timeout=", kafka.SessionTimeout),
	}
}
