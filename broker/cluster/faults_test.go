package cluster

import (
	"crypto/rand"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/testkafka"
)

func TestLostRepliesCostNeitherTheCommitNorItsOwner(t *testing.T) {
	f := onKafka(t)
	a := f.gateway()
	p, o := a.topic("t"), a.own("job")
	var want []string
	for n, key := range []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.DescribeTransactions} {
		lost := make(chan error, 1)
		a.net.intercept(key, 0, func(conn net.Conn, request []byte) error {
			lost <- exchange(conn, request)
			return errCut
		})
		a.commit(broker.Commit{Appends: appends(p, key.Name()), Offsets: []broker.GroupOffset{{Group: "g", Partition: p, Offset: int64(n)}}, Owner: o})
		f.must(receive(f, "the reply to be lost", lost))
		want = append(want, key.Name())
		a.commit(broker.Commit{State: state("k", "v"), Owner: o}) // any new writer is in place
	}
	a.wantValues(p, want...)
}

// Kafka 3 cannot tell which of a producer's transactions an EndTxn was meant for.
func TestLateEndTxnCannotCommitTheNextTransaction(t *testing.T) {
	f := onKafka(t)
	a, reader := f.pair()
	p, o := a.topic("t"), a.own(a.ownNames()[0])
	held := a.net.delay(kmsg.EndTxn, 0)
	a.commit(broker.Commit{Appends: appends(p, "first"), Owner: o})
	deliver := receive(f, "the request", held)

	reached := a.net.pauseAt(kmsg.AddOffsetsToTxn, 0)
	second := a.start(broker.Commit{Appends: appends(p, "second"), Offsets: []broker.GroupOffset{{Group: "g", Partition: p, Offset: 1}}, Owner: o})
	receive(f, "half of the next commit", reached)
	f.must(deliver())
	a.net.resume()
	f.must(receive(f, "the next commit", second))
	reader.wantValues(p, "first", "second")
	if aborts := a.Stats().Aborts; aborts != 0 {
		t.Fatalf("the late request ended the next transaction, which took %d more tries", aborts)
	}
}

func TestOutcomeIsReadFromTheLogAfterAFence(t *testing.T) {
	for _, delivered := range []bool{true, false} {
		t.Run(fmt.Sprint("delivered=", delivered), func(t *testing.T) {
			f := onKafka(t)
			a, b := f.pair()
			p, name := a.topic("t"), a.ownNames()[0]
			reached := make(chan struct{})
			a.net.intercept(kmsg.EndTxn, 0, func(conn net.Conn, request []byte) error {
				if delivered {
					_ = exchange(conn, request) // a failure shows below
				}
				a.net.pause()
				close(reached)
				return errCut
			})
			done := a.start(broker.Commit{Appends: appends(p, "x"), Owner: a.own(name)})
			receive(f, "the pause", reached)
			b.expel(a)
			b.own(name)
			a.net.resume()
			if err := receive(f, "the outcome", done); delivered {
				f.must(err)
				b.wantValues(p, "x")
			} else {
				f.wantCode(err, broker.CodeFenced, broker.CodeUnavailable)
				b.wantValues(p)
			}
		})
	}
}

func TestUnknownOutcomeEndsTheTenure(t *testing.T) {
	f := onFake(t)
	a := f.gateway()
	p, o := a.topic("t"), a.own("job")
	fault := f.kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn, kmsg.Fetch}, Err: kerr.UnknownServerError, Count: -1})
	f.wantCode(a.try(broker.Commit{Appends: appends(p, "x"), Owner: o}), broker.CodeOutcomeUnknown)
	if !isClosed(o.Lost()) {
		t.Fatal("the owner may go on, not knowing what it has stored")
	}
	fault.Remove()
	a.own("job")
	a.wantValues(p)
}

func TestOneBadRequestDoesNotFailThoseThatShareItsTransaction(t *testing.T) {
	f := onKafka(t)
	a := f.gateway()
	good, strict, o := a.topic("good"), a.topic("strict", func(c *broker.TopicConfig) { c.MaxEventBytes, c.Compression = 100, broker.CompressionLZ4 }), a.own("job")
	reached := a.net.pauseAt(kmsg.EndTxn, 0)
	results := []<-chan error{a.start(broker.Commit{Appends: appends(good, "0"), Owner: o})}
	receive(f, "the pause", reached)
	want := []string{"0"}
	const culprit = 3
	for n := 1; n < 8; n++ {
		commit := broker.Commit{Appends: appends(good, fmt.Sprint(n)), Owner: o}
		if n == culprit { // only Kafka can say that it does not compress enough
			noise := make([]byte, 100<<10)
			_, _ = rand.Read(noise)
			commit.Appends = append(commit.Appends, broker.Append{Partition: strict, Event: broker.Event{Value: noise}})
		} else {
			want = append(want, fmt.Sprint(n))
		}
		results = append(results, a.start(commit))
		f.eventually("it is queued", func() bool {
			a.shards.mu.Lock()
			defer a.shards.mu.Unlock()
			return len(o.(*owner).tenure.queue) == n
		})
	}
	a.net.resume()
	for n, result := range results {
		if err := receive(f, "a commit", result); n == culprit {
			f.wantCode(err, broker.CodeTooLarge)
		} else {
			f.must(err)
		}
	}
	a.wantValues(good, want...)
}

func TestFullQueueShedsEventsButNotAcknowledgements(t *testing.T) {
	f := onFake(t)
	a := f.gateway(func(o *Options) { o.MaxQueuedBytes = 1000 })
	p := a.topic("t")
	reached := a.net.pauseAt(kmsg.EndTxn, 0)
	first := a.start(broker.Commit{Appends: appends(p, strings.Repeat("x", 600))})
	receive(f, "the pause", reached)
	f.wantCode(a.try(broker.Commit{Appends: appends(p, "y")}), broker.CodeOverloaded)
	before := a.Stats().QueuedBytes
	ack := a.start(broker.Commit{Offsets: []broker.GroupOffset{{Group: "g", Partition: p, Offset: 1}}})
	f.eventually("the acknowledgement is admitted", func() bool { return a.Stats().QueuedBytes > before })
	a.net.resume()
	f.must(receive(f, "the commit", first))
	f.must(receive(f, "the acknowledgement", ack))
}

// wedge does to a fake cluster what the loss of a replica does to a real one: it
// refuses a topic's batches, and the transaction that tried can then never end.
func wedge(fake *kfake.Cluster, topic string) (heal func()) {
	var wedged sync.Map
	var healed atomic.Bool
	fault := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Err: kerr.NotEnoughReplicas, Count: -1})
	fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		is := func(id string) bool { _, ok := wedged.Load(id); return ok && !healed.Load() }
		switch r := request.(type) {
		case *kmsg.EndTxnRequest:
			if !r.Commit {
				wedged.Store(r.TransactionalID, kmsg.DescribeTransactionsResponseTransactionState{ProducerID: r.ProducerID, ProducerEpoch: r.ProducerEpoch, State: "PrepareAbort"})
			}
		case *kmsg.InitProducerIDRequest:
			if is(*r.TransactionalID) {
				fake.KeepControl()
				return &kmsg.InitProducerIDResponse{Version: r.Version, ErrorCode: kerr.ConcurrentTransactions.Code}, nil, true
			}
		case *kmsg.DescribeTransactionsRequest:
			if state, _ := wedged.Load(r.TransactionalIDs[0]); is(r.TransactionalIDs[0]) {
				fake.KeepControl()
				return &kmsg.DescribeTransactionsResponse{Version: r.Version, TransactionStates: []txnDescription{state.(txnDescription)}}, nil, true
			}
		}
		return nil, nil, false
	})
	return func() {
		healed.Store(true)
		fault.Remove()
	}
}

func TestTooFewReplicasStopOnlyTheirTopic(t *testing.T) {
	f := on(t, testkafka.StartBreakable)
	f.tuning.refreshEvery = time.Hour // so that a transaction meets the trouble unwarned
	a := f.gateway(func(o *Options) { o.SessionTimeout = time.Minute })
	strict, other, o := a.topic("strict", func(c *broker.TopicConfig) { c.MinInsyncReplicas = 3 }), a.topic("other"), a.own("job")
	var heal func()
	if f.kafka.Fake != nil {
		heal = wedge(f.kafka.Fake, "strict")
	} else {
		replicas, err := a.Replicas(t.Context(), strict.Topic)
		f.must(err)
		heal = f.kafka.Kill(t, replicas[0].All[2])
		admin := f.kafka.Admin(t)
		f.eventually("Kafka has noticed", func() bool {
			topics, err := admin.ListTopics(t.Context(), "strict")
			return err == nil && len(topics["strict"].Partitions[0].ISR) == 2
		})
	}

	for range 2 {
		err := a.try(broker.Commit{Appends: append(appends(other, "refused"), appends(strict, "refused")...), Owner: o})
		f.wantCode(err, broker.CodeUnavailable)
		if text := err.Error(); !strings.Contains(text, `topic "strict"`) || !strings.Contains(text, "lower min_insync_replicas") {
			t.Fatalf("the error does not name the topic and the remedy: %v", err)
		}
	}
	a.commit(broker.Commit{Appends: appends(other, "meanwhile"), Owner: o})
	a.wantValues(other, "meanwhile")

	heal()
	f.eventually("the topic takes events again", func() bool { return a.try(broker.Commit{Appends: appends(strict, "healed"), Owner: o}) == nil })
	a.wantValues(strict, "healed")
}

// A deposed leader may still answer, with an end that the log has long passed.
func TestBrokerThatIsBehindCannotBringBackAFormerLeader(t *testing.T) {
	f := onFake(t)
	a, fake := f.gateway(), f.kafka.Fake
	p := a.topic("t")
	leader := func() int32 {
		f.must(a.catalog.refresh(t.Context()))
		replicas, err := a.Replicas(t.Context(), p.Topic)
		f.must(err)
		return replicas[0].Leader
	}
	outdated, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), a.clients.admin)
	f.must(err)
	next := (leader() + 1) % 3
	f.must(fake.MoveTopicPartition("t", 0, next))
	f.eventually("the gateway knows the new leader", func() bool { return leader() == next })

	fake.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		return outdated, nil, request.(*kmsg.MetadataRequest).Topics == nil
	})
	if got := leader(); got != next {
		t.Fatalf("the leader is broker %d again, want %d", got, next)
	}
}

func TestCoordinatorsOfPassingGroupsAreForgotten(t *testing.T) {
	var c clients
	for n := range 2*maxCoordinators + 1 {
		c.remember(group(fmt.Sprint(n)), 1)
	}
	kept := 0
	for range c.coordinators.Range {
		kept++
	}
	if kept == 0 || kept > maxCoordinators {
		t.Fatalf("%d are remembered, want from 1 to %d", kept, maxCoordinators)
	}
}

func TestNothingIsLostOrDoubledWhenALeaderIsKilled(t *testing.T) {
	f := on(t, testkafka.StartBreakable)
	gateways := []*node{f.gateway(), f.gateway()}
	first := gateways[0].topic("t", func(c *broker.TopicConfig) { c.Partitions = 2 })
	second := broker.Partition{Topic: first.Topic, Index: 1}

	var outcomes sync.Map // value → error
	var stored atomic.Int64
	var stop atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop.Store(true)
	for w := range 8 {
		wg.Go(func() {
			for n := 0; !stop.Load(); n++ {
				value := fmt.Sprint(w, "-", n)
				err := gateways[w%2].try(broker.Commit{Appends: append(appends(first, value), appends(second, value)...), State: state("k/"+value, "v")})
				if outcomes.Store(value, err); err == nil {
					stored.Add(1)
				} else {
					time.Sleep(20 * time.Millisecond)
				}
			}
		})
	}
	flow := func() {
		until := stored.Load() + 100
		f.eventually("commits flow", func() bool { return stored.Load() >= until })
	}
	flow()
	replicas, err := gateways[0].Replicas(t.Context(), first.Topic)
	f.must(err)
	f.kafka.Kill(t, replicas[0].Leader)
	killed := time.Now()
	f.eventually("a commit succeeds", func() bool { return gateways[0].try(broker.Commit{Appends: appends(first, "probe")}) == nil })
	t.Logf("service resumed after %s", time.Since(killed))
	flow()
	stop.Store(true)
	wg.Wait()

	copies := map[string]int{}
	for _, value := range valuesOf(append(gateways[1].settled(first), gateways[1].settled(second)...)) {
		copies[value]++
	}
	states, err := gateways[1].State(t.Context(), "k/")
	f.must(err)
	for _, s := range states {
		copies[strings.TrimPrefix(s.Key, "k/")]++
	}
	for value, outcome := range outcomes.Range {
		err, _ := outcome.(error)
		whole, absent := copies[value.(string)] == 3, copies[value.(string)] == 0
		if truthful := whole && err == nil || absent && err != nil || whole && broker.CodeOf(err) == broker.CodeOutcomeUnknown; !truthful {
			t.Errorf("commit %s returned %v, and %d of its 3 parts are stored", value, err, copies[value.(string)])
		}
	}
	t.Logf("%+v, %+v", gateways[0].Stats(), gateways[1].Stats())
}
