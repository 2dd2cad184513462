package cluster

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/enginetest"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testkafka"
)

const testShards = 4

func TestConformance(t *testing.T) {
	t.Parallel()
	enginetest.Run(t, func(t *testing.T) func() broker.Engine {
		t.Parallel()
		kafka := testkafka.Start(t)
		return func() broker.Engine {
			e, err := Open(t.Context(), Options{Brokers: kafka.Brokers, Advertise: "http://a", Shards: testShards})
			expect.NoError(t, err)
			return e
		}
	})
}

// fixture is some gateways on one Kafka cluster.
type fixture struct {
	*testing.T
	kafka  *testkafka.Cluster
	tuning tuning
	joined int
}

// node is a gateway, and its network.
type node struct {
	*Engine
	f   *fixture
	net *network
}

func on(t *testing.T, start func(testing.TB) *testkafka.Cluster) *fixture {
	t.Parallel()
	f := &fixture{T: t, kafka: start(t), tuning: defaultTuning()}
	f.tuning.refreshEvery = 200 * time.Millisecond
	f.tuning.readTimeout = 20 * time.Second // of which a list of topics waits only a fifth
	return f
}

func onKafka(t *testing.T) *fixture { return on(t, testkafka.Start) }

func onFake(t *testing.T) *fixture {
	return on(t, func(t testing.TB) *testkafka.Cluster { return testkafka.StartFake(t) })
}

func (f *fixture) open(changes ...func(*Options)) (*node, error) {
	f.joined++
	name := fmt.Sprint("gateway-", f.joined)
	opts := Options{
		Brokers: f.kafka.Brokers, Advertise: "http://" + name, Shards: testShards,
		Logger: slog.New(slog.NewTextHandler(f.Output(), nil)).With("at", name),
	}
	for _, change := range changes {
		change(&opts)
	}
	n, tuning := &node{f: f, net: &network{}}, f.tuning
	if opts.TLS == nil {
		tuning.client = []kgo.Opt{kgo.Dialer(n.net.dial)}
	}
	var err error
	if n.Engine, err = open(f.Context(), opts, tuning); err != nil {
		return nil, err
	}
	f.Cleanup(func() {
		n.net.resume()
		f.must(n.Close())
	})
	return n, nil
}

func (f *fixture) gateway(changes ...func(*Options)) *node {
	f.Helper()
	n, err := f.open(changes...)
	f.must(err)
	return n
}

// pair returns two gateways that have shared the shards out.
func (f *fixture) pair() (a, b *node) {
	a, b = f.gateway(), f.gateway()
	f.eventually("the shards are shared", func() bool {
		return a.Stats().OwnedShards == testShards/2 && b.Stats().OwnedShards == testShards/2
	})
	return a, b
}

// membership returns the gateway's place in the group.
func (n *node) membership() membership {
	n.shards.mu.Lock()
	defer n.shards.mu.Unlock()
	return *n.shards.membership
}

// expel ends a silent gateway's session as its timeout would, with no wait.
func (n *node) expel(silent *node) { n.shards.leave(silent.membership()) }

// crash stops a gateway with no word to Kafka.
func (n *node) crash() {
	n.net.cut()
	n.stop()
}

func (f *fixture) must(err error) { f.Helper(); expect.NoError(f.T, err) }

func (f *fixture) wantCode(err error, codes ...broker.Code) {
	f.Helper()
	if !slices.Contains(codes, broker.CodeOf(err)) {
		f.Fatalf("got %v (code %q), want a code among %q", err, broker.CodeOf(err), codes)
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	expect.Eventually(f.T, what, holds)
}

func receive[T any](f *fixture, what string, c <-chan T) T {
	f.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(expect.Patience):
		f.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

func (n *node) topic(name string, changes ...func(*broker.TopicConfig)) broker.Partition {
	n.f.Helper()
	config := n.TopicDefaults()
	config.Partitions = 1
	for _, change := range changes {
		change(&config)
	}
	t, err := n.CreateTopic(n.f.Context(), name, config)
	n.f.must(err)
	return broker.Partition{Topic: t.ID}
}

func appends(p broker.Partition, values ...string) []broker.Append {
	var all []broker.Append
	for _, v := range values {
		all = append(all, broker.Append{Partition: p, Event: broker.Event{ID: v, Time: time.UnixMilli(1), Value: []byte(v)}})
	}
	return all
}

func (n *node) commit(c broker.Commit) []broker.Placement {
	n.f.Helper()
	placements, err := n.Commit(n.f.Context(), c)
	n.f.must(err)
	return placements
}

func (n *node) try(c broker.Commit) error {
	_, err := n.Commit(n.f.Context(), c)
	return err
}

func (n *node) start(c broker.Commit) <-chan error {
	done := make(chan error, 1)
	go func() { done <- n.try(c) }()
	return done
}

func (n *node) begin(spec broker.TxnSpec) broker.TxnID {
	n.f.Helper()
	t, err := n.Begin(n.f.Context(), spec)
	n.f.must(err)
	return t.ID
}

// ownNames returns a name in each of a gateway's shards.
func (n *node) ownNames() []string {
	var names []string
	for i := 0; i < 1000; i++ {
		name := fmt.Sprint("name-", i)
		at, err := n.Locate(n.f.Context(), name)
		if err == nil && at.IsSelf() && !slices.ContainsFunc(names, func(other string) bool { return n.shards.of(other) == n.shards.of(name) }) {
			names = append(names, name)
		}
	}
	return names
}

// own waits until a gateway can own a name.
func (n *node) own(name string) (o broker.Owner) {
	n.f.Helper()
	n.f.eventually(name+" is owned", func() bool {
		var err error
		o, err = n.Own(n.f.Context(), name)
		return err == nil
	})
	return o
}

func (n *node) read(query broker.Fetch) (records []broker.Record, bounds broker.Bounds) {
	n.f.Helper()
	query.MaxRecords, query.MaxBytes = 1000, 1<<20
	for {
		fetched, err := n.Fetch(n.f.Context(), query)
		n.f.must(err)
		records = append(records, fetched.Records...)
		if query.Offset = fetched.Next; query.Offset >= fetched.Bounds.Limit(query.Isolation) {
			return records, fetched.Bounds
		}
	}
}

func valuesOf(records []broker.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

// settled returns what a partition holds once no transaction is open in it.
func (n *node) settled(p broker.Partition) (records []broker.Record) {
	n.f.Helper()
	n.f.eventually("no transaction is open", func() bool {
		var bounds broker.Bounds
		records, bounds = n.read(broker.Fetch{Partition: p})
		return bounds.Stable == bounds.End
	})
	return records
}

func (n *node) wantValues(p broker.Partition, want ...string) {
	n.f.Helper()
	if got := valuesOf(n.settled(p)); !slices.Equal(got, want) {
		n.f.Fatalf("the partition holds %q, want %q", got, want)
	}
}

func (n *node) wantState(key, want string) {
	n.f.Helper()
	states, err := n.State(n.f.Context(), key)
	if err != nil || want == "" && len(states) != 0 || want != "" && (len(states) != 1 || string(states[0].Value) != want) {
		n.f.Fatalf("the state under %q is %q, %v; want %q", key, states, err, want)
	}
}

func (n *node) wantTxn(id broker.TxnID, want broker.TxnState) {
	n.f.Helper()
	if got, err := n.Transaction(n.f.Context(), id); err != nil || got.State != want {
		n.f.Fatalf("the transaction is %q, %v; want %q", got.State, err, want)
	}
}

func state(key, value string) []broker.State { return []broker.State{{Key: key, Value: []byte(value)}} }
