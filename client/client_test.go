package client_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/client"
)

func TestKillsAndLostRepliesLoseAndDoubleNothing(t *testing.T) {
	ctx, c, network := start(t, client.Options{})
	network.loseEvery.Store(5)
	const events, keys = 600, 7
	running, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	workers.Go(func() {
		opts := client.ConsumeOptions{OnError: func(error) {}, PollOptions: client.PollOptions{Topics: []string{"in"}, Consumer: "one"}}
		err := c.Consume(running, "copy", opts, func(ctx context.Context, b *client.Batch) error {
			var outputs []client.Output
			for _, r := range b.Records { // under new ids, so that only the commit prevents a double
				outputs = append(outputs, client.Output{Topic: "out", Event: client.Event{Key: r.Key, Value: r.Value}})
			}
			_, err := c.Commit(ctx, b, outputs)
			return err
		})
		if err != nil {
			t.Error(err)
		}
	})
	producer := c.NewProducer("in", client.ProducerOptions{BatchEvents: 20, BufferBytes: 4096})
	workers.Go(func() {
		var err error
		for i := range events {
			err = errors.Join(err, producer.Send(ctx, client.Event{Key: fmt.Append(nil, i%keys), Value: fmt.Append(nil, i)}, nil))
		}
		if err = errors.Join(err, producer.Close(ctx)); err != nil {
			t.Error(err)
		}
	})
	seen, next := 0, []int{0, 1, 2, 3, 4, 5, 6}
	for item, err := range c.Stream(ctx, "out", client.StreamOptions{Start: client.Earliest, OnError: func(error) {}}) {
		if check(t, err); item.Record == nil {
			continue
		}
		i := must(strconv.Atoi(string(item.Record.Value)))
		if i != next[i%keys] {
			t.Fatalf("got %d, want %d", i, next[i%keys])
		}
		next[i%keys] += keys
		if seen++; seen == events {
			break
		} else if seen%150 == 0 {
			network.server.Restart()
		}
	}
	network.loseEvery.Store(0)
	stop()
	workers.Wait()
	stored := func(topic string) (n int) {
		for partition := range must(c.Topic(ctx, topic)).Partitions {
			n += len(must(c.Read(ctx, topic, partition, client.ReadOptions{MaxEvents: 10 * events})).Records)
		}
		return n
	}
	if in, out := stored("in"), stored("out"); seen != events || in != events || out != events {
		t.Errorf("streamed %d, and stored %d and %d; want %d of each", seen, in, out, events)
	}
}

func TestABadEventFailsAlone(t *testing.T) {
	ctx, c, _ := start(t, client.Options{})
	must(c.SetTopic(ctx, "t", client.TopicSettings{Partitions: new(int32(1)), MaxEventBytes: new(int64(2048))}))
	producer := c.NewProducer("t", client.ProducerOptions{Linger: time.Hour})
	var got []string
	for _, e := range []client.Event{{ID: "a", Value: []byte("1")}, {Value: make([]byte, 4096)}, {}, {ID: "a", Value: []byte("2")}, {}} {
		check(t, producer.Send(ctx, e, func(r client.Result, err error) { got = append(got, fmt.Sprint(r.Offset, client.CodeOf(err))) }))
	}
	check(t, producer.Close(ctx))
	if fmt.Sprint(got) != "[0 0too_large 1 0id_conflict 2]" {
		t.Errorf("outcomes: %v", got)
	}
	if err := producer.Send(ctx, client.Event{}, nil); !errors.Is(err, client.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestALostReplyIsAnUnknownOutcomeAndSafeToRepeat(t *testing.T) {
	ctx, c, network := start(t, client.Options{RetryFor: -1})
	network.loseEvery.Store(1)
	events := []client.Event{{Value: []byte("1")}}
	if _, err := c.Publish(ctx, "t", events); !errors.Is(err, client.ErrOutcomeUnknown) {
		t.Fatal(err)
	}
	network.loseEvery.Store(0)
	if !must(c.Publish(ctx, "t", events))[0].Duplicate {
		t.Error("stored twice")
	}
}

func TestEventsKeepTheirBytesThroughATransaction(t *testing.T) {
	ctx, c, _ := start(t, client.Options{})
	must(c.SetTopic(ctx, "t", client.TopicSettings{Partitions: new(int32(1)), Retention: new(client.Forever)}))
	var events []client.Event
	for _, b := range [][]byte{nil, {}, []byte("null"), []byte("{\"n\":\n 12345678901234567890.10}"), {0xff, 0}} {
		events = append(events, client.Event{Key: b, Value: b, Time: time.UnixMilli(5).UTC(), Headers: []client.Header{{Name: "h", Value: b}, {Name: "h"}}})
	}
	tx := must(c.Begin(ctx, client.TransactionOptions{Timeout: time.Minute}))
	must(tx.Publish(ctx, "t", events))
	if early := must(c.Read(ctx, "t", 0, client.ReadOptions{})); len(early.Records) > 0 {
		t.Error("visible before the commit")
	}
	check(t, tx.Commit(ctx, nil))
	var got []client.Event
	for _, r := range must(c.Read(ctx, "t", 0, client.ReadOptions{})).Records {
		got = append(got, r.Event)
	}
	if !reflect.DeepEqual(got, events) {
		t.Errorf("got %v, want %v", got, events)
	}
}

func TestASlowHandlerKeepsItsLeaseAndItsMarksHold(t *testing.T) {
	ctx, c, _ := start(t, client.Options{})
	must(c.SetGroup(ctx, "g", client.GroupSettings{Topics: []string{"t"}, Order: new("none"), Lease: new(client.Duration(2 * time.Second)), Filter: new("")}))
	must(c.Publish(ctx, "t", []client.Event{{ID: "ok"}, {ID: "again"}, {ID: "bad"}}))
	running, stop := context.WithCancel(ctx)
	defer stop()
	var got []string
	check(t, c.Consume(running, "g", client.ConsumeOptions{}, func(ctx context.Context, b *client.Batch) error {
		for _, r := range b.Records {
			got = append(got, fmt.Sprint(r.ID, r.Attempt))
		}
		if len(b.Records) < 3 {
			stop()
			return nil
		}
		got = append(got, must(c.Poll(ctx, "g", client.PollOptions{Wait: 2500 * time.Millisecond})).Reason)
		b.Retry(b.Records[1], "later")
		b.Reject(b.Records[2], "never")
		return nil
	}))
	if lag := must(c.Group(ctx, "g")).Lag; fmt.Sprint(got) != "[ok1 again1 bad1 leased again2]" || lag != 0 {
		t.Errorf("handled %v, leaving a lag of %d", got, lag)
	}
	if n := must(c.RedriveGroup(ctx, "g", 0)); n != 1 {
		t.Errorf("%d dead letters", n)
	}
}
