package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
)

// These tests share a cluster with Kafka's own clients and tools.

func (f *fixture) createInKafka(name string, configs map[string]*string) {
	f.Helper()
	_, err := f.kafka.Admin(f.T).CreateTopic(f.Context(), 1, 3, configs, name)
	f.must(err)
}

func (n *node) find() (t broker.Topic) {
	n.f.Helper()
	n.f.eventually("the topic is found", func() bool {
		var err error
		t, err = n.Topic(n.f.Context(), "t")
		return err == nil
	})
	return t
}

func TestRecordsOfOtherProducersAreRead(t *testing.T) {
	f := onKafka(t)
	f.createInKafka("t", nil)
	at := time.Now().Truncate(time.Millisecond).UTC()
	var want []string
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		want = append(want, strings.Repeat(string(rune('a'+i)), 200))
		r := &kgo.Record{Topic: "t", Value: []byte(want[i]), Timestamp: at, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}}
		f.must(f.kafka.Client(t, kgo.ProducerBatchCompression(codec), kgo.UnknownTopicRetries(100)).ProduceSync(t.Context(), r).FirstErr())
	}
	producer := f.kafka.Client(t, kgo.TransactionalID("other"))
	for _, outcome := range []string{"aborted", "committed", "aborted", "open"} {
		f.must(producer.BeginTransaction())
		f.must(producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte(outcome)}).FirstErr())
		if outcome != "open" {
			f.must(producer.EndTransaction(t.Context(), kgo.TransactionEndTry(outcome == "committed")))
		}
	}

	a := f.gateway()
	p := broker.Partition{Topic: a.find().ID}
	records, bounds := a.read(broker.Fetch{Partition: p})
	if got := valuesOf(records); !slices.Equal(got, append(want, "committed")) || bounds.Stable == bounds.End {
		t.Fatalf("read %.20q within %+v", got, bounds)
	}
	if r := records[1]; r.ID != broker.PositionID(p, 1) || !r.Time.Equal(at) || !r.Received.Equal(at) || len(r.Headers) != 1 || r.Indexed {
		t.Fatalf("a record reads as %+v", r)
	}
	open, _ := a.read(broker.Fetch{Partition: p, Offset: bounds.Stable, Isolation: broker.ReadUncommitted})
	for _, want := range []broker.TxnState{broker.TxnOpen, broker.TxnCommitted} {
		f.eventually("the last record is "+string(want), func() bool {
			fate, err := a.Fate(t.Context(), open[0].Txn, p, open[0].Offset)
			return err == nil && fate == want
		})
		f.must(producer.EndTransaction(t.Context(), kgo.TryCommit))
	}
}

func TestKafkaConsumersReadWeirsEvents(t *testing.T) {
	f := onKafka(t)
	a := f.gateway()
	p := a.topic("t", func(c *broker.TopicConfig) { c.Compression = broker.CompressionSnappy })
	value := strings.Repeat("v", 500)
	a.commit(broker.Commit{Appends: []broker.Append{{Partition: p, Event: broker.Event{ID: "1", Type: "paid", Time: time.UnixMilli(1500), Key: []byte("k"), Value: []byte(value)}}}})
	fetches := f.kafka.Client(t, kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted())).PollRecords(t.Context(), 1)
	f.must(fetches.Err())
	r, headers := fetches.Records()[0], ""
	for _, h := range r.Headers {
		headers += h.Key + "=" + string(h.Value) + " "
	}
	if string(r.Key) != "k" || string(r.Value) != value || time.Since(r.Timestamp) > time.Hour || headers != "ce_id=1 ce_type=paid ce_time=1970-01-01T00:00:01.500Z " {
		t.Fatalf("a consumer gets key %q, time %s and headers %s", r.Key, r.Timestamp, headers)
	}
}

func TestChangesToTopicsByOtherToolsAreFollowed(t *testing.T) {
	f := onKafka(t)
	a, admin := f.gateway(), f.kafka.Admin(t)
	wake := make(chan struct{}, 1)
	defer a.Watch("t", wake)()
	f.createInKafka("t", map[string]*string{kafka.CleanupPolicy: new("compact"), kafka.RetentionMs: new("1000")})
	receive(f, "word of the topic", wake)
	topic := a.find()
	if c := topic.Config; !c.Compact || c.Retention != broker.Forever || c.ReplicationFactor != 3 {
		t.Fatalf("its settings are %+v", c)
	}
	// The retention that did not apply must not begin to.
	if changed, err := a.UpdateTopic(t.Context(), topic.ID, func(c *broker.TopicConfig) { c.RetentionBytes = 1 << 30 }); err != nil || changed.Config.Retention != broker.Forever {
		t.Fatalf("it became %+v, %v", changed, err)
	}

	_, err := admin.UpdatePartitions(t.Context(), 2, "t")
	f.must(err)
	_, err = admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: kafka.CompressionType, Value: new("lz4")}}, "t")
	f.must(err)
	f.eventually("the changes show", func() bool {
		c := a.find().Config
		return c.Partitions == 2 && c.Compression == broker.CompressionLZ4
	})

	_, err = admin.DeleteTopic(t.Context(), "t")
	f.must(err)
	f.eventually("the topic is gone", func() bool {
		_, err := a.TopicByID(t.Context(), topic.ID)
		return broker.CodeOf(err) == broker.CodeTopicNotFound
	})
}

func TestCommitToADeletedTopicDoesNotReachItsNamesake(t *testing.T) {
	f := onKafka(t)
	f.tuning.refreshEvery = time.Hour
	a, admin := f.gateway(), f.kafka.Admin(t)
	old := a.topic("t")
	a.commit(broker.Commit{Appends: appends(old, "old")})
	_, err := admin.DeleteTopic(t.Context(), "t")
	f.must(err)
	f.eventually("it is created again", func() bool { _, err := admin.CreateTopic(t.Context(), 1, 3, nil, "t"); return err == nil })
	a.awaitBrokers(t.Context(), "t", func(now *topic) bool { return now != nil && now.ID != old.Topic })

	f.wantCode(a.try(broker.Commit{Appends: appends(old, "late")}), broker.CodeTopicNotFound)
	var fresh broker.Partition
	f.eventually("the new topic is found", func() bool { fresh.Topic = a.find().ID; return fresh != old })
	a.commit(broker.Commit{Appends: appends(fresh, "new")})
	a.wantValues(fresh, "new")
}

func TestKafkasToolsSeeAndMoveAGroup(t *testing.T) {
	f := onKafka(t)
	a, admin := f.gateway(), f.kafka.Admin(t)
	p := a.topic("t")
	a.commit(broker.Commit{Appends: appends(p, "a", "b", "c")})
	set := func(offset int64) {
		a.commit(broker.Commit{Offsets: []broker.GroupOffset{{Group: "g", Partition: p, Offset: offset}}})
	}
	want := func(why string, offset int64) {
		t.Helper()
		offsets, err := a.Offsets(t.Context(), "g")
		if got, ok := offsets[p]; err != nil || ok != (offset >= 0) || ok && got != offset {
			t.Fatalf("%s, the offsets are %v, %v; want %d", why, offsets, err, offset)
		}
	}
	reset := func(offset int64) {
		offsets := kadm.Offsets{}
		offsets.AddOffset("t", 0, offset, -1)
		f.must(admin.CommitAllOffsets(t.Context(), "g", offsets))
	}

	set(1)
	f.eventually("Kafka reports the lag", func() bool {
		lags, err := admin.Lag(t.Context(), "g")
		return err == nil && lags["g"].Lag.Total() == 3 // two events, and their marker
	})
	reset(0)
	want("after a reset", 0)
	set(2)
	want("after Weir's next commit", 2)
	f.eventually("Kafka forgets the group, as it does after a week", func() bool { _, err := admin.DeleteGroup(t.Context(), "g"); return err == nil })
	want("after that", 2)
	reset(1)
	set(-1)
	want("after it is forgotten", -1)
}

func TestGroupInUseByKafkaConsumersIsRefusedAndThenAdopted(t *testing.T) {
	f := onKafka(t)
	a := f.gateway()
	p := a.topic("t")
	a.commit(broker.Commit{Appends: appends(p, "a", "b")})
	consumer := f.kafka.Client(t, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit())
	f.must(consumer.CommitRecords(t.Context(), consumer.PollRecords(t.Context(), 1).Records()...))
	_, err := a.Own(t.Context(), broker.GroupName("g"))
	if f.wantCode(err, broker.CodeUnavailable); !strings.Contains(err.Error(), "in use by Kafka consumers") {
		t.Fatal(err)
	}
	consumer.Close()
	a.own(broker.GroupName("g"))
	if offsets, err := a.Offsets(t.Context(), "g"); err != nil || offsets[p] != 1 {
		t.Fatalf("the offsets are %v, %v", offsets, err)
	}
}

func TestInternalTopicsAreReplicatedAndKeptApart(t *testing.T) {
	f := onKafka(t)
	a, b := f.gateway(), f.gateway(func(o *Options) { o.Namespace = "other" })
	created, err := a.CreateTopic(t.Context(), "__weir.x", broker.DefaultTopicConfig())
	if c := created.Config; err != nil || c.ReplicationFactor != 3 || c.MinInsyncReplicas != 2 {
		t.Fatalf("an internal topic has %+v, %v", c, err)
	}
	a.commit(broker.Commit{State: state("k", "v")})
	b.wantState("k", "")
	if topics, err := b.Topics(t.Context()); err != nil || len(topics) != 0 || a.Epoch() == b.Epoch() || b.Stats().OwnedShards != testShards {
		t.Fatalf("another namespace has topics %+v, %v and %+v", topics, err, b.Stats())
	}
	for _, name := range []string{"__consumer_offsets", "__transaction_state", "__weir.default"} {
		_, err := a.Topic(t.Context(), name)
		f.wantCode(err, broker.CodeTopicNotFound)
	}
	_, err = a.CreateTopic(t.Context(), "__consumer_offsets", a.TopicDefaults())
	f.wantCode(err, broker.CodeInvalidName)
}

func TestTransactionalIDsAndOutcomesDoNotPileUp(t *testing.T) {
	f := onFake(t)
	f.tuning.rememberedTxns, f.tuning.refreshEvery = 3, 20*time.Millisecond
	a := f.gateway(func(o *Options) { o.Shards, o.MaxTransactions = 1, 1 })
	for range 20 {
		id := a.begin(broker.TxnSpec{})
		_, err := a.Begin(t.Context(), broker.TxnSpec{})
		f.wantCode(err, broker.CodeLimitReached)
		a.commit(broker.Commit{Txn: id, End: true})
	}
	ids, err := f.kafka.Admin(t).ListTransactions(t.Context(), nil, nil)
	const others = 3 // the shard's, its writer's and the set-up's
	if err != nil || len(ids) != restingSlots+1+others {
		t.Fatalf("Kafka has the ids %q, %v", ids.TransactionalIDs(), err)
	}
	f.eventually("old outcomes are swept", func() bool { return len(a.state.under(endedTxnPrefix)) == 3 })
}
