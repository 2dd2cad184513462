package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func startJetStream(d durability) (string, error) {
	server, err := natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: "store", NoSigs: true, SyncAlways: d == synced,
	})
	if err != nil {
		return "", err
	}
	server.Start()
	if !server.ReadyForConnections(replyTimeout) {
		return "", errors.New("NATS did not become ready")
	}
	return server.ClientURL(), nil
}

// jetStreamEntrant is one stream in file storage.
func jetStreamEntrant(s shape, d durability) *entrant {
	peer := "jetstream"
	if d == synced {
		peer = "jetstream-synced"
	}
	return &entrant{"JetStream, " + d.String(), func(ctx context.Context, r *rig) (rate float64, err error) {
		err = r.withPeer(peer, func(nats server) error {
			admin, err := dialJetStream(nats.Addr, s)
			if err != nil {
				return err
			}
			defer admin.Close()
			stream, err := admin.js.CreateStream(ctx, jetstream.StreamConfig{Name: "bench", Subjects: []string{"bench.*"}, Storage: jetstream.FileStorage})
			if err != nil {
				return err
			}
			connect := func() (client, error) { return dialJetStream(nats.Addr, s) }
			stored := func() (int64, error) {
				info, err := stream.Info(ctx)
				if err != nil {
					return 0, err
				}
				return int64(info.State.Msgs), nil
			}
			rate, err = r.turn(ctx, sink{s.connections, connect, stored}, 0)
			return err
		})
		return rate, err
	}}
}

// jetStreamPublisher sends a batch without waiting, and then waits for its
// acknowledgements. It has a subject for each partition rather than each key,
// which is the lighter work for JetStream.
type jetStreamPublisher struct {
	js       jetstream.JetStream
	messages []*nats.Msg
	pending  []jetstream.PubAckFuture
}

func dialJetStream(addr string, s shape) (*jetStreamPublisher, error) {
	conn, err := nats.Connect("nats://"+addr, nats.NoReconnect(), nats.Timeout(replyTimeout))
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(replyTimeout))
	if err != nil {
		conn.Close()
		return nil, err
	}
	p := &jetStreamPublisher{js: js, pending: make([]jetstream.PubAckFuture, s.events)}
	for _, e := range newEvents(s) {
		p.messages = append(p.messages, &nats.Msg{Subject: fmt.Sprint("bench.", e.partition), Data: e.value})
	}
	return p, nil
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
