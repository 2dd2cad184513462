package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/eventweir/weir/internal/testweir"
)

// measureLatency times an event from just before it is sent until a poll that
// was already waiting has received it, on a server with nothing else to do.
func measureLatency(ctx context.Context, r *rig) ([]row, error) {
	relay := &relay{}
	err := r.withWeir("latency", func(weir *testweir.Process) error {
		connect := func() (client, error) { return relay, relay.dial(weir.Addr) }
		_, err := drive(ctx, 1, connect, lasting(time.Duration(r.rounds)*r.round))
		return err
	})
	if err != nil {
		return nil, err
	}
	return []row{
		{"publish to waiting poll, median", median(relay.latencies), 1, milliseconds, "budget", under(1)},
		{"publish to waiting poll, p99", quantile(relay.latencies, 0.99), 1, milliseconds, "the median's budget", target{}},
	}, nil
}

// relay passes one event at a time from a producer to a consumer.
type relay struct {
	producer, consumer *conn
	latencies          []float64 // in milliseconds
}

func (r *relay) dial(addr string) (err error) {
	if r.producer, err = dial(addr); err != nil {
		return err
	}
	if r.consumer, err = dial(addr); err != nil {
		r.producer.Close()
	}
	return err
}

func (r *relay) step() (int, error) {
	publish := newPublication(single).request
	if err := r.consumer.send(newRequest(http.MethodPost, "/v1/groups/latency/poll?topics=bench", nil)); err != nil {
		return 0, err
	}
	time.Sleep(2 * time.Millisecond) // for the poll to find nothing and wait

	start := time.Now()
	if err := r.producer.send(publish); err != nil {
		return 0, err
	}
	delivery, err := r.consumer.receive()
	if err != nil {
		return 0, err
	}
	r.latencies = append(r.latencies, time.Since(start).Seconds()*1000)

	if _, err := r.producer.receive(); err != nil {
		return 0, err
	}
	if countEvents(delivery) != 1 {
		return 0, fmt.Errorf("expected one event, got %.200s", delivery)
	}
	ack := fmt.Appendf(nil, `{"receipt":%q}`, receiptIn(delivery))
	_, err = r.consumer.roundTrip(newRequest(http.MethodPost, "/v1/groups/latency/ack", ack))
	return 1, err
}

func (r *relay) Close() error { return errors.Join(r.producer.Close(), r.consumer.Close()) }
