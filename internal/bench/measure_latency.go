package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// pollSettles is long enough for a poll to find nothing and wait.
const pollSettles = 2 * time.Millisecond

// measureLatency times an event from just before it is sent until a poll that
// was already waiting has received it, on a server with nothing else to do.
func measureLatency(ctx context.Context, r *rig) ([]row, error) {
	var ofWeir, ofKafka []float64
	viaWeir := func(ctx context.Context) (float64, error) {
		var latencies []float64
		err := r.withWeir("latency", func(weir server) (err error) {
			latencies, err = r.relayThroughWeir(ctx, weir.Addr)
			return err
		})
		if err != nil {
			return 0, err
		}
		ofWeir = append(ofWeir, latencies...)
		return median(latencies), nil
	}
	viaKafka := func(ctx context.Context) (float64, error) {
		return r.onKafka(ctx, unsynced, func(topic kafkaTopic) (float64, error) {
			latencies, err := r.relayThroughKafka(ctx, topic)
			if err != nil {
				return 0, err
			}
			ofKafka = append(ofKafka, latencies...)
			return median(latencies), nil
		})
	}
	medians, err := r.compare(ctx, viaWeir, viaKafka)
	if err != nil {
		return nil, err
	}
	kafkaTail := float64(withoutKafka)
	if len(ofKafka) > 0 {
		kafkaTail = quantile(ofKafka, 0.99)
	}
	return []row{
		{"publish to waiting poll, median", medians[0], medians[1], milliseconds, "Kafka, unsynced", atMost(1)},
		{"publish to waiting poll, p99", quantile(ofWeir, 0.99), kafkaTail, milliseconds, "Kafka, unsynced", target{}},
	}, nil
}

func inMilliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// relay passes one event at a time for a round, and returns how many
// milliseconds each took. The first, which sets things up, does not count.
func (r *rig) relay(ctx context.Context, pass func() (time.Duration, error)) (latencies []float64, _ error) {
	if _, err := pass(); err != nil {
		return nil, err
	}
	for start := time.Now(); ctx.Err() == nil; {
		latency, err := pass()
		if err != nil {
			return nil, err
		}
		if latencies = append(latencies, inMilliseconds(latency)); time.Since(start) >= r.round {
			break
		}
	}
	return latencies, ctx.Err()
}

func (r *rig) relayThroughWeir(ctx context.Context, addr string) ([]float64, error) {
	producer, err := dial(addr)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	consumer, err := dial(addr)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()

	return r.relay(ctx, func() (time.Duration, error) {
		publish := newPublication(single).request
		if err := consumer.send(newRequest(http.MethodPost, "/v1/groups/latency/poll?topics=bench", nil)); err != nil {
			return 0, err
		}
		time.Sleep(pollSettles)

		start := time.Now()
		if err := producer.send(publish); err != nil {
			return 0, err
		}
		delivery, err := consumer.receive()
		if err != nil {
			return 0, err
		}
		latency := time.Since(start)

		if _, err := producer.receive(); err != nil {
			return 0, err
		}
		if countEvents(delivery) != 1 {
			return 0, fmt.Errorf("expected one event, got %.200s", delivery)
		}
		ack := fmt.Appendf(nil, `{"receipt":%q}`, receiptIn(delivery))
		_, err = consumer.roundTrip(newRequest(http.MethodPost, "/v1/groups/latency/ack", ack))
		return latency, err
	})
}

// relayThroughKafka relies on the client to keep a fetch waiting at the broker.
func (r *rig) relayThroughKafka(ctx context.Context, topic kafkaTopic) ([]float64, error) {
	producer, err := topic.dialProducer(ctx, single)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	consumer, err := topic.dialConsumer(ctx)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	receiveOne := func() error {
		t, err := stepUntil(ctx, []client{consumer}, moving(1))
		if err == nil && t.events != 1 {
			err = fmt.Errorf("expected one record from Kafka, got %d", t.events)
		}
		return err
	}
	if err := receiveOne(); err != nil { // the one that the producer connected with
		return nil, err
	}

	return r.relay(ctx, func() (time.Duration, error) {
		var arrival time.Time
		received := make(chan error, 1)
		go func() {
			err := receiveOne()
			arrival = time.Now()
			received <- err
		}()
		time.Sleep(pollSettles)

		start := time.Now()
		_, err := producer.step()
		err = errors.Join(err, <-received)
		return arrival.Sub(start), err
	})
}
