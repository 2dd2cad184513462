package main

import (
	"context"
	"crypto/rand"

	"github.com/eventweir/weir/internal/testweir"
)

var (
	weirOverKafka = kafkaDoorEntrant("Weir over Kafka's protocol", "kafka-batch", func(_ context.Context, addr string) (client, error) {
		return dialWireProducer(addr, batch)
	})
	weirUnderFranz = kafkaDoorEntrant("Weir over Kafka's protocol, from franz-go", "franz-batch", func(ctx context.Context, addr string) (client, error) {
		return kafkaTopic{broker: addr, name: topicName}.dialProducer(ctx, batch)
	})
)

func kafkaDoorEntrant(name, label string, connect func(ctx context.Context, addr string) (client, error)) *entrant {
	return &entrant{name, func(ctx context.Context, r *rig) (rate float64, err error) {
		err = r.withWeir(label, func(weir server) (err error) {
			to := publishTo(weir.Addr, batch)
			to.connect = func() (client, error) { return connect(ctx, weir.KafkaAddr()) }
			rate, err = r.rollingTurn(ctx, weir, to, batch)
			return err
		}, testweir.KafkaFlag, r.segmentFlag(batch))
		return rate, err
	}}
}

// measureProtocol sets batches over Kafka's protocol against the same over HTTP.
// The targets compare like load generators; franz-go also encodes and decodes.
func measureProtocol(ctx context.Context, r *rig) (rows []row, err error) {
	var rates []float64
	err = r.withWeir("kafka-drain", func(weir server) error {
		published, err := publishTo(weir.Addr, batch).fill(ctx, moving(r.eventsToRoll(batch)))
		if err != nil {
			return err
		}
		rates, err = r.compare(ctx,
			func(ctx context.Context) (float64, error) {
				t, err := drain(ctx, weir.Addr, rand.Text(), kafkaSizedPolls)
				return t.rate(), err
			},
			func(ctx context.Context) (float64, error) {
				t, err := drainOverWire(ctx, weir, rand.Text())
				return t.rate(), err
			},
			func(ctx context.Context) (float64, error) {
				topic := kafkaTopic{broker: weir.KafkaAddr(), name: topicName}
				t, err := drive(ctx, 1, func() (client, error) { return topic.dialConsumer(ctx) }, moving(published.events))
				return t.rate(), err
			})
		return err
	}, testweir.KafkaFlag, r.segmentFlag(batch))
	if err != nil {
		return nil, err
	}
	const overHTTP = "polls over HTTP"
	return []row{
		r.versus("Kafka's protocol: idempotent produce, "+batch.String(), weirOverKafka, weirBatch, atLeast(1)),
		r.versus("Kafka's protocol: produce from franz-go", weirUnderFranz, weirBatch, target{}),
		{"Kafka's protocol: fetch and commit, 1 MiB a fetch", rates[1], rates[0], eventsPerSecond, overHTTP, atLeast(1)},
		{"Kafka's protocol: one franz-go consumer, no commits", rates[2], rates[0], eventsPerSecond, overHTTP, target{}},
	}, nil
}
