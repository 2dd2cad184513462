package main

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

func TestTheSamePollResumesAfterAKill(t *testing.T) {
	t.Parallel()
	const poll = "topics=t&max=5&wait=0s"
	s := testweir.Start(t)
	var events []testweir.Event
	for i := range 10 {
		events = append(events, testweir.Event{Key: "k", Value: strconv.Itoa(i)})
	}
	_, err := s.Publish("t", events...)
	check(t, err)

	for _, want := range [][]string{{"0", "1", "2", "3", "4"}, {"5", "6", "7", "8", "9"}, nil} {
		delivery, err := s.Poll("g", poll)
		check(t, err)
		var got []string
		for _, e := range delivery.Events {
			got = append(got, e.Value)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("polled %q; want %q", got, want)
		}
		if got != nil {
			check(t, s.Ack("g", delivery.Receipt))
			s.Restart()
		}
	}
}

func TestOneIDSentManyTimesAtOnceAndAfterAKillIsStoredOnce(t *testing.T) {
	t.Parallel()
	t.Run("in process", func(t *testing.T) { testOneID(t, testweir.Start(t)) })
	t.Run("in Redis", func(t *testing.T) { testOneID(t, testweir.Start(t, "--redis", testredis.Start(t).URL())) })
}

func testOneID(t *testing.T, s *testweir.Server) {
	atOnce := func() []testweir.Result {
		results, errs := make([][]testweir.Result, 20), make([]error, 20)
		var senders sync.WaitGroup
		for i := range results {
			// With no key, each request would go to another partition.
			senders.Go(func() { results[i], errs[i] = publishUntilAnswered(s, testweir.Event{ID: "payment-1", Value: "10.00"}) })
		}
		senders.Wait()
		check(t, errors.Join(errs...))
		return slices.Concat(results...)
	}
	results := atOnce()
	s.Restart()
	results = append(results, atOnce()...)

	records, err := s.ReadAll(loadTopic)
	if err != nil || len(records) != 1 {
		t.Fatalf("stored %v, %v", records, err)
	}
	originals := 0
	for _, r := range results {
		if r.Position != records[0].Position {
			t.Errorf("answered %+v for an event at %+v", r.Position, records[0].Position)
		}
		if !r.Duplicate {
			originals++
		}
	}
	if originals != 1 {
		t.Errorf("%d answers were not marked as duplicates", originals)
	}
}

func TestKillsUnderLoadLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	s := testweir.Start(t, "--segment-bytes=16KiB")
	runLoad(t, s, slices.Repeat([]func(){s.Restart}, 25))
}

func TestLosingRedisUnderLoadLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	redis := testredis.Start(t)
	s := testweir.Start(t, "--segment-bytes=16KiB", "--redis", redis.URL())
	runLoad(t, s, []func(){
		redis.FlushAll,
		s.Restart,
		redis.Restart, // comes back empty
		redis.Save,
		redis.Restart, // comes back with the stale snapshot
		func() { s.Kill(); redis.FlushAll(); s.Restart() },
		func() { redis.Kill(); s.Kill(); redis.Restart(); s.Restart() },
		func() { s.Restart(); redis.FlushAll() },
		redis.FlushAll,
	})
}
