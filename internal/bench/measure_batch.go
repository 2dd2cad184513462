package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/eventweir/weir/internal/testweir"
)

// measureBatch sets synced batches against JetStream's unsynced file storage.
func measureBatch(ctx context.Context, r *rig) ([]row, error) {
	jetStream := func(ctx context.Context) (rate float64, err error) {
		err = r.withPeer("jetstream", func(server *testweir.Process) error {
			if err := createStream(ctx, server.Addr); err != nil {
				return err
			}
			connect := func() (client, error) { return dialJetStream(server.Addr) }
			rate, err = r.turn(ctx, func(ctx context.Context, done goal) (tally, error) {
				return drive(ctx, batch.connections, connect, done)
			})
			return err
		})
		return rate, err
	}
	rates, err := r.compare(ctx, r.publishing("batch", batch), jetStream)
	if err != nil {
		return nil, err
	}
	return []row{{"publish, " + batch.String(), rates[0], rates[1], eventsPerSecond, "JetStream, unsynced", atLeast(2)}}, nil
}

// jetStreamPublisher sends a batch without waiting, and then waits for its
// acknowledgements. It has a subject for each partition rather than each key,
// which is the lighter work for JetStream.
type jetStreamPublisher struct {
	js       jetstream.JetStream
	messages []*nats.Msg
	pending  []jetstream.PubAckFuture
}

func dialJetStream(addr string) (*jetStreamPublisher, error) {
	conn, err := nats.Connect("nats://"+addr, nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	p := &jetStreamPublisher{js: js, pending: make([]jetstream.PubAckFuture, batch.events)}
	for i := range batch.events {
		p.messages = append(p.messages, &nats.Msg{Subject: fmt.Sprintf("bench.%d", i%partitions), Data: newValue()})
	}
	return p, nil
}

func createStream(ctx context.Context, addr string) error {
	p, err := dialJetStream(addr)
	if err != nil {
		return err
	}
	defer p.Close()
	_, err = p.js.CreateStream(ctx, jetstream.StreamConfig{Name: "bench", Subjects: []string{"bench.*"}, Storage: jetstream.FileStorage})
	return err
}

func (p *jetStreamPublisher) step() (_ int, err error) {
	for i, m := range p.messages {
		if p.pending[i], err = p.js.PublishAsync(m.Subject, m.Data); err != nil {
			return 0, err
		}
	}
	timeout := time.After(replyTimeout)
	for _, ack := range p.pending {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return 0, err
		case <-timeout:
			return 0, errors.New("JetStream did not acknowledge a publish")
		}
	}
	return len(p.messages), nil
}

func (p *jetStreamPublisher) Close() error {
	p.js.Conn().Close()
	return nil
}
