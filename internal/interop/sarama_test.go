package interop

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
)

// saramaClient rebalances eagerly.
var saramaClient = client{
	name: "sarama", produce: produceWithSarama, consume: consumeWithSarama,
	codecs: allCodecs, setsTime: true, aborts: true, sendsOffsets: true,
}

func saramaConfig(t *testing.T, to target) *sarama.Config {
	c := sarama.NewConfig()
	if to.CAFile != "" {
		c.Net.TLS.Enable, c.Net.TLS.Config = true, trusting(t, to.CAFile)
	}
	if to.Token != "" {
		c.Net.SASL.Enable, c.Net.SASL.User, c.Net.SASL.Password = true, "weir", to.Token
	}
	return c
}

func produceWithSarama(t *testing.T, to target, s sending) error {
	c := saramaConfig(t, to)
	c.Producer.Return.Successes, c.Producer.Partitioner = true, sarama.NewManualPartitioner
	c.Producer.Idempotent, c.Producer.RequiredAcks, c.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	c.Producer.Transaction.ID = s.TransactionalID
	if s.Codec != "" {
		must(t, c.Producer.Compression.UnmarshalText([]byte(s.Codec)))
	}
	producer, err := sarama.NewSyncProducer([]string{to.Address}, c)
	if err != nil {
		return err
	}
	defer producer.Close()
	if s.TransactionalID != "" {
		must(t, producer.BeginTxn())
	}
	encoder := func(s *string) sarama.Encoder {
		if s == nil {
			return nil
		}
		return sarama.ByteEncoder(bytesOf(s))
	}
	var messages []*sarama.ProducerMessage
	for _, r := range s.Records {
		m := &sarama.ProducerMessage{Topic: s.Topic, Partition: r.Partition, Key: encoder(r.Key), Value: encoder(r.Value)}
		if r.TimeMs != 0 {
			m.Timestamp = time.UnixMilli(r.TimeMs)
		}
		for _, h := range r.Headers {
			m.Headers = append(m.Headers, sarama.RecordHeader{Key: []byte(h.Name), Value: []byte(h.Value)})
		}
		messages = append(messages, m)
	}
	if err := producer.SendMessages(messages); err != nil || s.TransactionalID == "" {
		return err
	}
	must(t, producer.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{s.Topic: {{Offset: s.Offset}}}, s.Group))
	if s.Abort {
		return producer.AbortTxn()
	}
	return producer.CommitTxn()
}

type saramaHandler func(record)

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (got saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		read := record{Partition: m.Partition, Key: textOf(m.Key), Value: textOf(m.Value), TimeMs: m.Timestamp.UnixMilli()}
		for _, h := range m.Headers {
			read.Headers = append(read.Headers, header{string(h.Key), string(h.Value)})
		}
		got(read)
		session.MarkMessage(m, "")
	}
	return nil
}

func consumeWithSarama(t *testing.T, to target, group, topic string, got func(record)) (stop func()) {
	const soon = 200 * time.Millisecond
	c := saramaConfig(t, to)
	c.Consumer.Offsets.Initial, c.Consumer.IsolationLevel = sarama.OffsetOldest, sarama.ReadCommitted
	c.Consumer.Offsets.AutoCommit.Interval, c.Consumer.Group.Heartbeat.Interval = soon, soon
	c.Consumer.Retry.Backoff, c.Consumer.Group.Rebalance.Retry.Backoff, c.Consumer.MaxWaitTime = soon, soon, soon
	consumer, err := sarama.NewConsumerGroup([]string{to.Address}, group, c)
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var consuming sync.WaitGroup
	consuming.Go(func() {
		for ctx.Err() == nil {
			if err := consumer.Consume(ctx, []string{topic}, saramaHandler(got)); err != nil {
				t.Logf("sarama: %v", err)
				time.Sleep(soon)
			}
		}
	})
	return func() {
		cancel()
		consuming.Wait()
		_ = consumer.Close()
	}
}

func administerWithSarama(t *testing.T, to target, topic, group string) (a administered) {
	admin, err := sarama.NewClusterAdmin([]string{to.Address}, saramaConfig(t, to))
	must(t, err)
	defer admin.Close()
	detail := func(name, value string) *sarama.TopicDetail {
		return &sarama.TopicDetail{NumPartitions: 2, ReplicationFactor: 1, ConfigEntries: map[string]*string{name: &value}}
	}
	must(t, admin.CreateTopic(topic, detail("retention.ms", "3600000"), false))
	if err := admin.CreateTopic(topic+"-refused", detail("message.timestamp.type", "LogAppendTime"), false); err != nil {
		a.Refusal = err.Error()
	}
	must(t, admin.CreatePartitions(topic, 3, nil, false))
	must(t, admin.IncrementalAlterConfig(sarama.TopicResource, topic, map[string]sarama.IncrementalAlterConfigsEntry{"retention.ms": {Value: new("7200000")}}, false))
	topics, err := admin.ListTopics()
	must(t, err)
	a.Partitions, a.RetentionMs = int(topics[topic].NumPartitions), string(bytesOf(topics[topic].ConfigEntries["retention.ms"]))

	groups, err := admin.ListConsumerGroups()
	must(t, err)
	_, a.Listed = groups[group]
	described, err := admin.DescribeConsumerGroups([]string{group})
	must(t, err)
	a.State = described[0].State
	offsets, err := admin.ListConsumerGroupOffsets(group, nil)
	must(t, err)
	a.Committed = offsets.GetBlock(group, 0).Offset
	must(t, admin.DeleteRecords(group, map[int32]int64{0: a.Committed}))
	must(t, admin.DeleteConsumerGroup(group))
	must(t, admin.DeleteTopic(topic))
	return a
}
