package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// kafkaTopic is a topic that lives for one turn.
type kafkaTopic struct {
	broker, name string
	admin        *kadm.Client
}

// onKafka returns the figure that use takes from a new topic with one replica, or withoutKafka.
func (r *rig) onKafka(ctx context.Context, d durability, use func(kafkaTopic) (float64, error)) (float64, error) {
	return r.onReplicas(ctx, 1, d, use)
}

// onReplicas is onKafka with a replica on each broker, up to some number.
func (r *rig) onReplicas(ctx context.Context, most int, d durability, use func(kafkaTopic) (float64, error)) (_ float64, err error) {
	if r.kafka == "" {
		return withoutKafka, nil
	}
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(r.kafka))
	if err != nil {
		return 0, err
	}
	defer admin.Close()
	topic := kafkaTopic{r.kafka, "weir-bench-" + rand.Text()[:16], admin}
	settings := make(map[string]*string)
	if d == synced {
		settings["flush.messages"] = new("1")
	}
	brokers, err := admin.ListBrokers(ctx)
	if err == nil {
		_, err = admin.CreateTopic(ctx, partitions, int16(min(most, len(brokers))), settings, topic.name)
	}
	if err != nil {
		return 0, fmt.Errorf("create a topic in Kafka at %s: %w", r.kafka, err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), replyTimeout)
		defer cancel()
		_, deleteErr := admin.DeleteTopic(ctx, topic.name)
		// Kafka keeps the files for a minute, and the next turn must not pay for their pages.
		err = errors.Join(err, deleteErr, settle(r.root))
	}()
	if err := topic.awaitLeaders(ctx); err != nil {
		return 0, err
	}
	return use(topic)
}

// warmKafkaUp gives the JVM time to compile what the turns will run.
func (r *rig) warmKafkaUp(ctx context.Context) error {
	_, err := r.onKafka(ctx, unsynced, func(topic kafkaTopic) (float64, error) {
		for _, s := range []shape{single, batch} {
			if _, err := topic.sink(ctx, s).fill(ctx, lasting(5*r.round)); err != nil {
				return 0, err
			}
		}
		return topic.drain(ctx)
	})
	return err
}

func kafkaEntrant(s shape, d durability) *entrant {
	return &entrant{"Kafka, " + d.String(), func(ctx context.Context, r *rig) (float64, error) {
		return r.onKafka(ctx, d, func(topic kafkaTopic) (float64, error) { return r.turn(ctx, topic.sink(ctx, s), 0) })
	}}
}

func (t kafkaTopic) awaitLeaders(ctx context.Context) error {
	for deadline := time.Now().Add(replyTimeout); ; time.Sleep(20 * time.Millisecond) {
		if _, err := t.stored(ctx); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (t kafkaTopic) stored(ctx context.Context) (events int64, _ error) {
	ends, err := t.admin.ListEndOffsets(ctx, t.name)
	if err := errors.Join(err, ends.Error()); err != nil {
		return 0, err
	}
	if n := len(ends[t.name]); n != partitions {
		return 0, fmt.Errorf("topic %s has %d partitions in Kafka", t.name, n)
	}
	ends.Each(func(end kadm.ListedOffset) { events += end.Offset })
	return events, nil
}

func (t kafkaTopic) sink(ctx context.Context, s shape) sink {
	return sink{
		connections: s.connections,
		connect:     func() (client, error) { return t.dialProducer(ctx, s) },
		stored:      func() (int64, error) { return t.stored(ctx) },
	}
}

// kafkaProducer is a client of its own, and so one connection for its records.
type kafkaProducer struct {
	ctx     context.Context
	client  *kgo.Client
	batches [rotation][]kgo.Record
	sent    int
}

// dialProducer spares Kafka idempotence, since Weir's events here have no ids.
// Flushing by hand sends a whole batch in one request without lingering.
func (t kafkaTopic) dialProducer(ctx context.Context, s shape) (*kafkaProducer, error) {
	p, err := t.newProducer(ctx, s, kgo.DisableIdempotentWrite())
	if err != nil {
		return nil, err
	}
	return p, warm(p)
}

// warm sends the first batch, which finds the leaders and connects, and is not to be timed.
func warm(c client) error {
	if _, err := c.step(); err != nil {
		return errors.Join(err, c.Close())
	}
	return nil
}

func (t kafkaTopic) newProducer(ctx context.Context, s shape, opts ...kgo.Opt) (*kafkaProducer, error) {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(t.broker), kgo.DefaultProduceTopic(t.name),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerLinger(0), kgo.ManualFlushing(),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProduceRequestTimeout(replyTimeout), kgo.RecordDeliveryTimeout(replyTimeout))...)
	if err != nil {
		return nil, err
	}
	p := &kafkaProducer{ctx: ctx, client: client}
	for i := range p.batches {
		for _, e := range newEvents(s) {
			p.batches[i] = append(p.batches[i], kgo.Record{Key: []byte(e.key), Value: e.value})
		}
	}
	return p, nil
}

func (p *kafkaProducer) step() (int, error) {
	p.sent++
	records := p.batches[p.sent%rotation]
	outcome := kgo.AbortingFirstErrPromise(p.client)
	for i := range records {
		record := &records[i]
		*record = kgo.Record{Key: record.Key, Value: record.Value} // drops the last timestamp
		p.client.Produce(p.ctx, record, outcome.Promise())
	}
	if err := p.client.Flush(p.ctx); err != nil {
		return 0, err
	}
	return len(records), outcome.Err()
}

func (p *kafkaProducer) Close() error {
	p.client.Close()
	return nil
}

// kafkaConsumer reads every partition from its start, with the default limits
// of a fetch. It has no group, and so commits nothing.
type kafkaConsumer struct {
	ctx    context.Context
	client *kgo.Client
	next   [partitions]int64
}

func (t kafkaTopic) dialConsumer(ctx context.Context) (*kafkaConsumer, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(t.broker), kgo.ConsumeTopics(t.name))
	return &kafkaConsumer{ctx: ctx, client: client}, err
}

func (c *kafkaConsumer) step() (int, error) {
	ctx, cancel := context.WithTimeout(c.ctx, replyTimeout)
	defer cancel()
	fetches := c.client.PollFetches(ctx)
	for record := range fetches.RecordsAll() {
		if due := c.next[record.Partition]; record.Offset != due || len(record.Value) != valueBytes {
			return 0, fmt.Errorf("expected offset %d from Kafka, got %d with %d bytes", due, record.Offset, len(record.Value))
		}
		c.next[record.Partition]++
	}
	return fetches.NumRecords(), fetches.Err()
}

func (c *kafkaConsumer) Close() error {
	c.client.Close()
	return nil
}

// drain returns the rate at which one consumer reads the whole topic.
func (t kafkaTopic) drain(ctx context.Context) (float64, error) {
	backlog, err := t.stored(ctx)
	if err != nil {
		return 0, err
	}
	read, err := drive(ctx, 1, func() (client, error) { return t.dialConsumer(ctx) }, moving(backlog))
	return read.rate(), err
}
