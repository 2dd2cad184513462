package kafkawire

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/broker"
)

// consumeValues reads a topic from its start until it has n records.
func (f *fixture) consumeValues(topic string, n int, opts ...kgo.Opt) (values []string) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	client := f.client(append(opts, kgo.ConsumeTopics(topic))...)
	defer client.Close()
	for len(values) < n {
		fetches := client.PollFetches(ctx)
		f.must(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

// stored reads partition 0 as an HTTP reader would.
func (f *fixture) stored(topic broker.Topic, isolation broker.Isolation) []broker.Record {
	f.t.Helper()
	fetched, err := f.engine.Fetch(f.t.Context(), broker.Fetch{
		Partition: broker.Partition{Topic: topic.ID}, MaxRecords: 10_000, MaxBytes: 1 << 30, Isolation: isolation,
	})
	f.must(err)
	return fetched.Records
}

func TestEveryCodecAndAcksIsReadBackThroughBothDoors(t *testing.T) {
	t.Parallel()
	f := start(t)
	topic := f.createTopic("orders", 1)
	var want []string
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		for _, acks := range [][]kgo.Opt{
			nil, {kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck())}, {kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.NoAck())},
		} {
			var records []*kgo.Record
			for range 20 {
				want = append(want, fmt.Sprint(len(want), strings.Repeat(" paid", 50)))
				records = append(records, &kgo.Record{Topic: "orders", Value: []byte(want[len(want)-1])})
			}
			f.must(f.client(append(acks, kgo.ProducerBatchCompression(codec))...).ProduceSync(t.Context(), records...).FirstErr())
			eventually(t, "the records are stored", func() bool { return len(f.stored(topic, broker.ReadCommitted)) == len(want) })
		}
	}
	got, stored := f.consumeValues("orders", len(want)), f.stored(topic, broker.ReadCommitted)
	for i := range want {
		if got[i] != want[i] || string(stored[i].Value) != want[i] {
			t.Fatalf("record %d is %.10q to Kafka and %.10q to HTTP", i, got[i], stored[i].Value)
		}
	}
}

func TestAlertsDeadLettersAndCopiesCanBeForwardedWithTheirHeaders(t *testing.T) {
	t.Parallel()
	f := start(t)
	topic, record := f.createTopic("archive", 1), &kgo.Record{Topic: "archive"}
	var want []broker.Header
	for _, name := range []string{"weir_rule", "weir_dead_reason", "weir_mirror"} {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte("x")})
		want = append(want, broker.Header{Name: name, Value: []byte("x")})
	}
	f.must(f.client().ProduceSync(t.Context(), record).FirstErr())
	same(t, "the headers", f.stored(topic, broker.ReadCommitted)[0].Headers, want)
}
