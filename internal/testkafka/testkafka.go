// Package testkafka gives a test a Kafka cluster of three brokers: a fake one
// on loopback, or the real one that WEIR_TEST_KAFKA names as host:port,….
//
// Everything in a real cluster is deleted before each test, and the tests of
// all processes take turns on it.
package testkafka

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Cluster is an empty Kafka cluster.
type Cluster struct {
	Brokers []string
	// Fake is nil if the cluster is real.
	Fake *kfake.Cluster
	// SessionTimeout is the shortest that the cluster allows and a busy machine can keep to.
	SessionTimeout time.Duration
}

// Start returns a cluster that lasts until the test ends.
func Start(t testing.TB) *Cluster {
	t.Helper()
	brokers := os.Getenv("WEIR_TEST_KAFKA")
	if brokers == "" {
		return StartFake(t)
	}
	c := &Cluster{Brokers: strings.Split(brokers, ","), SessionTimeout: 6 * time.Second}
	if takeTurn(t, brokers) {
		c.empty(t)
	} else {
		return StartFake(t) // the test wants a second cluster
	}
	return c
}

// StartFake returns a fake cluster whatever the environment says, for a test that injects faults.
func StartFake(t testing.TB, opts ...kfake.Opt) *Cluster {
	t.Helper()
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(3), kfake.ListenFn(listenMortally), kfake.GroupMinSessionTimeout(100 * time.Millisecond)}, opts...)...)
	if err != nil {
		t.Fatalf("start a fake Kafka: %v", err)
	}
	t.Cleanup(fake.Close)
	return &Cluster{Brokers: fake.ListenAddrs(), Fake: fake, SessionTimeout: 2 * time.Second}
}

// Client returns a Kafka client that is closed when the test ends.
func (c *Cluster) Client(t testing.TB, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.MetadataMinAge(10 * time.Millisecond)}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// Admin returns what Kafka's own tools use.
func (c *Cluster) Admin(t testing.TB) *kadm.Client { return kadm.NewClient(c.Client(t)) }

var (
	turn   sync.Mutex // spares each waiting test a thread
	holder sync.Map   // the name of the test whose turn it is
)

// takeTurn waits for the real cluster, unless this test or a parent of it has it.
func takeTurn(t testing.TB, brokers string) bool {
	t.Helper()
	for name := t.Name(); name != "."; name = filepath.Dir(name) {
		if _, has := holder.Load(name); has {
			return false
		}
	}
	turn.Lock()
	holder.Store(t.Name(), true)
	t.Cleanup(func() {
		holder.Delete(t.Name())
		turn.Unlock()
	})
	first, _, _ := strings.Cut(brokers, ",")
	lock, err := os.Create(filepath.Join(os.TempDir(), "weir-test-kafka-"+first+".lock"))
	if err == nil {
		t.Cleanup(func() { _ = lock.Close() })
		err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		t.Fatalf("wait for the Kafka cluster: %v", err)
	}
	return true
}

func (c *Cluster) empty(t testing.TB) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	admin := c.Admin(t)
	for clean := 0; clean < 2*len(c.Brokers); { // each broker must have heard
		removed, err := removeAll(ctx, admin)
		if ctx.Err() != nil {
			t.Fatalf("empty the Kafka cluster %v: %v", c.Brokers, errors.Join(err, ctx.Err()))
		}
		if clean++; removed || err != nil {
			clean = 0
			time.Sleep(50 * time.Millisecond)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func removeAll(ctx context.Context, admin *kadm.Client) (removed bool, err error) {
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return false, err
	}
	if len(topics) > 0 {
		_, err := admin.DeleteTopics(ctx, topics.Names()...)
		return true, err
	}
	groups, err := admin.ListGroups(ctx)
	if err != nil || len(groups) == 0 {
		return false, err
	}
	deleted, err := admin.DeleteGroups(ctx, groups.Groups()...)
	if err == nil && errors.Is(deleted.Error(), kerr.NonEmptyGroup) {
		err = deleted.Error() // until the members that an earlier test killed time out
	}
	return true, err
}
