package interop

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// franzGo rebalances cooperatively.
var franzGo = client{name: "franz-go", produce: produceWithFranz, consume: consumeWithFranz, codecs: allCodecs, setsTime: true, aborts: true}

func newFranz(t *testing.T, to target, opts ...kgo.Opt) *kgo.Client {
	opts = append(opts, kgo.SeedBrokers(to.Address), kgo.MetadataMinAge(100*time.Millisecond))
	if to.CAFile != "" {
		opts = append(opts, kgo.DialTLSConfig(trusting(t, to.CAFile)))
	}
	if to.Token != "" {
		opts = append(opts, kgo.SASL(plain.Auth{User: "weir", Pass: to.Token}.AsMechanism()))
	}
	c, err := kgo.NewClient(opts...)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func produceWithFranz(t *testing.T, to target, s sending) error {
	codec := map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[s.Codec]
	opts := []kgo.Opt{kgo.ProducerBatchCompression(codec), kgo.RecordPartitioner(kgo.ManualPartitioner())}
	if s.TransactionalID != "" {
		opts = append(opts, kgo.TransactionalID(s.TransactionalID))
	}
	c := newFranz(t, to, opts...)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := c.Ping(ctx); err != nil {
		return err
	}
	if s.TransactionalID != "" {
		must(t, c.BeginTransaction())
	}
	var records []*kgo.Record
	for _, r := range s.Records {
		sent := &kgo.Record{Topic: s.Topic, Partition: r.Partition, Key: bytesOf(r.Key), Value: bytesOf(r.Value)}
		if r.TimeMs != 0 {
			sent.Timestamp = time.UnixMilli(r.TimeMs)
		}
		for _, h := range r.Headers {
			sent.Headers = append(sent.Headers, kgo.RecordHeader{Key: h.Name, Value: []byte(h.Value)})
		}
		records = append(records, sent)
	}
	if err := c.ProduceSync(ctx, records...).FirstErr(); err != nil || s.TransactionalID == "" {
		return err
	}
	return c.EndTransaction(ctx, kgo.TransactionEndTry(!s.Abort))
}

func consumeWithFranz(t *testing.T, to target, group, topic string, got func(record)) (stop func()) {
	c := newFranz(t, to, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.HeartbeatInterval(200*time.Millisecond), kgo.AutoCommitInterval(100*time.Millisecond), kgo.FetchMaxWait(200*time.Millisecond))
	var polling sync.WaitGroup
	polling.Go(func() {
		for fetches := (kgo.Fetches{}); !fetches.IsClientClosed(); fetches = c.PollFetches(context.Background()) {
			for _, r := range fetches.Records() {
				read := record{Partition: r.Partition, Key: textOf(r.Key), Value: textOf(r.Value), TimeMs: r.Timestamp.UnixMilli()}
				for _, h := range r.Headers {
					read.Headers = append(read.Headers, header{h.Key, string(h.Value)})
				}
				got(read)
			}
		}
	})
	return func() {
		c.Close()
		polling.Wait()
	}
}

func administerWithFranz(t *testing.T, to target, topic, group string) (a administered) {
	ctx, admin := t.Context(), kadm.NewClient(newFranz(t, to))
	_, err := admin.CreateTopic(ctx, 2, 1, map[string]*string{"retention.ms": new("3600000")}, topic)
	must(t, err)
	refused, _ := admin.CreateTopic(ctx, 1, 1, map[string]*string{"message.timestamp.type": new("LogAppendTime")}, topic+"-refused")
	a.Refusal = refused.ErrMessage
	grown, err := admin.UpdatePartitions(ctx, 3, topic)
	must(t, err)
	must(t, grown.Error())
	altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("7200000")}}, topic)
	must(t, err)
	must(t, altered[0].Err)
	configs, err := admin.DescribeTopicConfigs(ctx, topic)
	must(t, err)
	for _, c := range configs[0].Configs {
		if c.Key == "retention.ms" {
			a.RetentionMs = c.MaybeValue()
		}
	}
	topics, err := kadm.NewClient(newFranz(t, to)).ListTopics(ctx, topic)
	must(t, err)
	a.Partitions = len(topics[topic].Partitions)

	groups, err := admin.ListGroups(ctx)
	must(t, err)
	_, a.Listed = groups[group]
	described, err := admin.DescribeGroups(ctx, group)
	must(t, err)
	a.State = described[group].State
	offsets, err := admin.FetchOffsets(ctx, group)
	must(t, err)
	a.Committed = offsets[group][0].At
	trimmed, err := admin.DeleteRecords(ctx, offsets.Offsets())
	must(t, err)
	must(t, trimmed.Error())
	_, err = admin.DeleteGroup(ctx, group)
	must(t, err)
	_, err = admin.DeleteTopic(ctx, topic)
	must(t, err)
	return a
}
