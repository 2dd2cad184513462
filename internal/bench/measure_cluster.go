package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// clusterReplicas is what a topic gets, if the cluster has as many brokers.
const clusterReplicas = 3

var (
	gatewayBatch = gatewayEntrant("a gateway on Kafka", batch)
	gatewayIDs   = gatewayEntrant("a gateway on Kafka, with ids", batch.withIDs())
	// Each has as many events under way as the gateway's clients do. The first makes the
	// same promise for each batch; the second shares a transaction, as the gateway may.
	transactionalMany = transactionalEntrant(batch)
	transactionalOne  = transactionalEntrant(shape{connections: 1, events: batch.connections * batch.events, keys: keys})
)

// measureCluster sets a gateway against producers that write to its Kafka directly.
func measureCluster(_ context.Context, r *rig) ([]row, error) {
	what := "publish through a gateway, " + batch.String()
	return []row{
		r.versus(what, gatewayBatch, transactionalMany, atLeast(0.5)),
		r.versus(what, gatewayBatch, transactionalOne, atLeast(0.5)),
		r.versus("the same with ids", gatewayIDs, gatewayBatch, target{}),
	}, nil
}

func gatewayEntrant(name string, s shape) *entrant {
	return &entrant{name, func(ctx context.Context, r *rig) (float64, error) {
		return r.onReplicas(ctx, clusterReplicas, unsynced, func(topic kafkaTopic) (rate float64, err error) {
			s := s
			s.topic = topic.name
			err = r.withGateway(ctx, topic, func(weir server) (err error) {
				connect := func() (client, error) { return dialPublisher(weir.Addr, s, s.events) }
				rate, err = r.turn(ctx, topic.transactionalSink(ctx, s, connect), 0)
				return err
			})
			return rate, err
		})
	}}
}

// withGateway calls use with the only gateway of a namespace that is named after a topic.
func (r *rig) withGateway(ctx context.Context, t kafkaTopic, use func(server) error) error {
	err := r.withRedis(func(redis string) error {
		return r.withEmptyWeir("gateway", use, "--kafka", t.broker, "--kafka-namespace", t.name, "--redis", "redis://"+redis)
	})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), replyTimeout)
	defer cancel()
	_, deleteErr := t.admin.DeleteTopic(ctx, "__weir."+t.name)
	return errors.Join(err, deleteErr)
}

func transactionalEntrant(s shape) *entrant {
	return &entrant{"franz-go transactions, " + s.String(), func(ctx context.Context, r *rig) (float64, error) {
		return r.onReplicas(ctx, clusterReplicas, unsynced, func(topic kafkaTopic) (float64, error) {
			return r.turn(ctx, topic.transactionalSink(ctx, s, func() (client, error) { return topic.dialTransactional(ctx, s) }), 0)
		})
	}}
}

// transactionalProducer commits each batch as a transaction.
type transactionalProducer struct{ *kafkaProducer }

// dialTransactional asks again quickly while Kafka finishes the last transaction, as a gateway does.
func (t kafkaTopic) dialTransactional(ctx context.Context, s shape) (client, error) {
	p, err := t.newProducer(ctx, s, kgo.TransactionalID(t.name+"-"+rand.Text()), kgo.ConcurrentTransactionsBackoff(2*time.Millisecond))
	if err != nil {
		return nil, err
	}
	return transactionalProducer{p}, warm(transactionalProducer{p})
}

func (p transactionalProducer) step() (int, error) {
	if err := p.client.BeginTransaction(); err != nil {
		return 0, err
	}
	events, err := p.kafkaProducer.step()
	if err != nil {
		return 0, err
	}
	return events, p.client.EndTransaction(p.ctx, kgo.TryCommit)
}

func (t kafkaTopic) transactionalSink(ctx context.Context, s shape, connect func() (client, error)) sink {
	return sink{s.connections, connect, func() (int64, error) { return t.committed(ctx) }}
}

// committed reads the topic to count its events, since markers take offsets too.
func (t kafkaTopic) committed(ctx context.Context) (events int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	ends, err := t.admin.ListEndOffsets(ctx, t.name)
	if err := errors.Join(err, ends.Error()); err != nil {
		return 0, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(t.broker), kgo.ConsumeTopics(t.name),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(50*time.Millisecond))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	var next [partitions]int64
	for p := range int32(partitions) {
		for next[p] < ends[t.name][p].Offset {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return 0, fmt.Errorf("count the events in Kafka: %w", err)
			}
			for record := range fetches.RecordsAll() {
				if next[record.Partition] = record.Offset + 1; !record.Attrs.IsControl() {
					events++
				}
			}
		}
	}
	return events, nil
}
