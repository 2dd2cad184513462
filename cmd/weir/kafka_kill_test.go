package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/internal/testweir"
)

// copyExactlyOnce copies "in" to "out" until ctx ends. After an error it starts
// afresh, as an application would.
func copyExactlyOnce(ctx context.Context, t *testing.T, s *testweir.Server, id string, copied *atomic.Int64) {
	for ctx.Err() == nil {
		session, err := kgo.NewGroupTransactSession(
			kgo.Dialer(s.DialKafka), kgo.TransactionalID(id), kgo.DefaultProduceTopic("out"), kgo.ProducerLinger(0),
			kgo.ConsumerGroup("copier"), kgo.ConsumeTopics("in"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond),
			kgo.SessionTimeout(2*time.Second), kgo.RebalanceTimeout(2*time.Second), kgo.HeartbeatInterval(100*time.Millisecond),
			kgo.MetadataMinAge(20*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))
		if err != nil {
			t.Error(err)
			return
		}
		// This aborts what the last instance left open, whose offsets would hold the group up until its timeout.
		_, _, err = session.Client().ProducerID(ctx)
		for err == nil && ctx.Err() == nil {
			inputs := session.PollRecords(ctx, 7).Records()
			if len(inputs) == 0 {
				continue
			}
			if err = session.Begin(); err != nil {
				break
			}
			outcome := kgo.AbortingFirstErrPromise(session.Client())
			for _, input := range inputs {
				session.Produce(ctx, kgo.KeySliceRecord(input.Key, input.Value), outcome.Promise())
			}
			var committed bool
			if committed, err = session.End(ctx, outcome.Err() == nil); committed {
				copied.Add(int64(len(inputs)))
			}
		}
		if session.Close(); ctx.Err() == nil {
			t.Logf("%s starts afresh: %v", id, err)
		}
	}
}

func TestAnExactlyOncePipelineOfKafkaClientsOutlivesKills(t *testing.T) {
	t.Parallel()
	const kills, eventsPerKill, keys = 6, 300, 10
	s := testweir.Start(t, testweir.KafkaFlag)
	check(t, s.Call(http.MethodPut, "/v1/topics/out", struct{}{}, nil))
	published := 0
	publish := func() {
		var events []testweir.Event
		for ; len(events) < eventsPerKill; published++ {
			events = append(events, testweir.Event{Key: strconv.Itoa(published % keys), Value: strconv.Itoa(published)})
		}
		_, err := s.Publish("in", events...)
		check(t, err)
	}
	publish()
	ctx, stop := context.WithCancel(t.Context())
	var copiers sync.WaitGroup
	var copied atomic.Int64
	defer copiers.Wait()
	defer stop()
	for i := range 2 {
		copiers.Go(func() { copyExactlyOnce(ctx, t, s, fmt.Sprint("copier-", i), &copied) })
	}
	for range kills {
		before := copied.Load()
		publish()
		waitFor(t, "a transaction to be open in the midst of work", func() bool {
			var open struct{ Transactions []testweir.Transaction }
			if check(t, s.Call(http.MethodGet, "/v1/transactions", nil, &open)); copied.Load() == int64(published) {
				publish()
			}
			return copied.Load() > before+eventsPerKill/4 && len(open.Transactions) > 0
		})
		s.Restart()
	}
	awaitDrained(t, s, "copier")
	var outputs []testweir.Record
	waitFor(t, "every event to be copied", func() bool {
		var err error
		outputs, err = s.ReadAll("out") // which fails while a transaction is open
		return err == nil && len(outputs) >= published
	})
	seen := map[int]int{} // by key
	for _, r := range outputs {
		key, _ := strconv.Atoi(r.Key)
		if want := strconv.Itoa(key + keys*seen[key]); r.Value != want {
			t.Fatalf("key %d has %s where %s belongs", key, r.Value, want)
		}
		seen[key]++
	}
}
