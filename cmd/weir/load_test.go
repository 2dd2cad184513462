package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/testweir"
)

const (
	loadTopic = "payments"
	loadGroup = "ledger"
)

// load is publishers and consumers at work on one server, and the history of
// what they were told. An event's value is unique and so identifies it.
type load struct {
	server *testweir.Server
	// These count successes, so that a fault waits for the load to be flowing.
	published, repeated, acknowledged atomic.Int64
	publishing                        throttle

	mu        sync.Mutex
	requests  []request
	delivered map[testweir.Record]bool
	committed map[int32]int64 // by partition, the offset after the last one acknowledged
}

// request is one publish. Its results are nil if it was never answered.
type request struct {
	events  []testweir.Event
	results []testweir.Result
}

// runLoad lets each fault strike while the load flows, and then compares what
// the clients were told with what is stored.
func runLoad(t *testing.T, s *testweir.Server, faults []func()) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	l := &load{server: s, delivered: map[testweir.Record]bool{}, committed: map[int32]int64{}}

	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	stop := func() { cancel(); clients.Wait() }
	defer stop()
	keepDoing := func(step func() error) {
		clients.Go(func() {
			for ctx.Err() == nil {
				if err := step(); transient(err) {
					time.Sleep(retryPause)
				} else if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for i := range uint64(6) {
		p := &publisher{load: l, name: i, random: rand.New(rand.NewPCG(seed, i))}
		keepDoing(p.step)
	}
	for range 2 {
		keepDoing(func() error { _, err := l.consume("50ms"); return err })
	}

	for _, fault := range faults {
		l.awaitProgress(t)
		l.publishing.open(burstRequests)
		fault()
	}
	l.awaitProgress(t)
	stop()

	if !s.IsFront() {
		s.Restart()
	}
	waitFor(t, "the group to catch up", func() bool {
		caughtUp, err := l.consume("0s")
		if !transient(err) {
			check(t, err)
		}
		return caughtUp
	})
	l.verify(t)
}

func (l *load) awaitProgress(t *testing.T) {
	t.Helper()
	published, repeated, acknowledged := l.published.Load(), l.repeated.Load(), l.acknowledged.Load()
	l.publishing.open(burstRequests)
	waitFor(t, "publishes, repeats and acknowledgements to succeed", func() bool {
		return l.published.Load() >= published+60 && l.repeated.Load() >= repeated+15 && l.acknowledged.Load() >= acknowledged+5
	})
}

const (
	// burstRequests is about twice what awaitProgress needs.
	burstRequests = 250
	retryPause    = 10 * time.Millisecond
)

// transient reports whether a crash of Weir or Redis explains err.
func transient(err error) bool {
	if problem, ok := errors.AsType[*testweir.Problem](err); ok {
		return problem.Status == http.StatusServiceUnavailable || problem.Code == "lease_lost" || problem.Code == "outcome_unknown"
	}
	return errors.Is(err, testweir.ErrNoReply)
}

func publishUntilAnswered(s *testweir.Server, events ...testweir.Event) ([]testweir.Result, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(retryPause) {
		results, err := s.Publish(loadTopic, events...)
		if !transient(err) {
			return results, err
		}
		if time.Now().After(deadline) {
			return nil, errors.New("the publish still fails with: " + err.Error()) // not wrapped: no longer transient
		}
	}
}

type publisher struct {
	*load
	name    uint64
	random  *rand.Rand
	sent    int
	withIDs []request // this publisher's answered requests that can be repeated
}

func (p *publisher) step() error {
	p.publishing.step()
	switch choice := p.random.IntN(4); {
	case choice == 0 && len(p.withIDs) > 0:
		return p.repeat(p.withIDs[p.random.IntN(len(p.withIDs))])
	case choice == 1:
		return p.publishOnce()
	}
	return p.publishWithRetries()
}

// newEvents returns a request's worth of events, spread over the partitions.
func (p *publisher) newEvents() []testweir.Event {
	events := make([]testweir.Event, 2+p.random.IntN(7))
	for i := range events {
		p.sent++
		events[i] = testweir.Event{Key: strconv.Itoa(p.random.IntN(100)), Value: fmt.Sprintf("%d-%d", p.name, p.sent)}
	}
	return events
}

// publishOnce sends events without ids and never retries, so that nothing
// mends a request that was half stored.
func (p *publisher) publishOnce() error {
	events := p.newEvents()
	results, err := p.server.Publish(loadTopic, events...)
	p.record(request{events, results})
	return err
}

func (p *publisher) publishWithRetries() error {
	events := p.newEvents()
	for i := range events {
		events[i].ID = events[i].Value
	}
	results, err := publishUntilAnswered(p.server, events...)
	if err != nil {
		return err
	}
	for _, r := range results {
		if r.Duplicate != results[0].Duplicate {
			return fmt.Errorf("an earlier try was half stored: %+v", results)
		}
	}
	p.withIDs = append(p.withIDs, request{events, results})
	p.record(request{events, results})
	p.published.Add(1)
	return nil
}

func (l *load) record(r request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests = append(l.requests, r)
}

// repeat sends an answered request again, as if the answer had been lost.
func (l *load) repeat(first request) error {
	results, err := publishUntilAnswered(l.server, first.events...)
	if err != nil {
		return err
	}
	for i, r := range results {
		if !r.Duplicate || r.Position != first.results[i].Position {
			return fmt.Errorf("first answered %+v, then %+v", first.results[i], r)
		}
	}
	l.repeated.Add(1)
	return nil
}

// consume polls and acknowledges one batch.
func (l *load) consume(wait string) (caughtUp bool, err error) {
	l.mu.Lock()
	committed := maps.Clone(l.committed)
	l.mu.Unlock()
	// A batch whose reply died with a gateway holds its partitions for the whole lease.
	delivery, err := l.server.Poll(loadGroup, "topics="+loadTopic+"&lease=3s&wait="+wait)
	if err != nil || len(delivery.Events) == 0 {
		return delivery.Reason == "caught_up", err
	}
	for _, e := range delivery.Events {
		if e.Offset < committed[e.Partition] {
			return false, fmt.Errorf("%+v was delivered again after its acknowledgement", e)
		}
	}

	err = l.server.Ack(loadGroup, delivery.Receipt)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range delivery.Events {
		l.delivered[e] = true
		if err == nil {
			l.committed[e.Partition] = max(l.committed[e.Partition], e.Offset+1)
		}
	}
	if err == nil {
		l.acknowledged.Add(1)
	}
	return false, err
}

func (l *load) verify(t *testing.T) {
	records, err := l.server.ReadAll(loadTopic)
	check(t, err)
	stored := make(map[string]testweir.Record, len(records))
	for _, r := range records {
		if earlier, ok := stored[r.Value]; ok {
			t.Fatalf("stored twice: %+v and %+v", earlier, r)
		}
		if !l.delivered[r] {
			t.Fatalf("the group skipped %+v", r)
		}
		stored[r.Value] = r
	}
	for r := range l.delivered {
		if stored[r.Value] != r {
			t.Fatalf("delivered %+v, but stored %+v", r, stored[r.Value])
		}
	}

	accountedFor := 0
	for _, request := range l.requests {
		found := 0
		for i, e := range request.events {
			r, ok := stored[e.Value]
			if ok {
				found++
			}
			if request.results != nil && (r.ID != request.results[i].ID || r.Position != request.results[i].Position || r.Key != e.Key) {
				t.Fatalf("%+v was acknowledged as %+v, but stored as %+v", e, request.results[i], r)
			}
		}
		if found != 0 && found != len(request.events) {
			t.Fatalf("only %d events are stored of %+v", found, request.events)
		}
		accountedFor += found
	}
	if accountedFor != len(records) {
		t.Fatalf("%d events are stored, of which %d were sent", len(records), accountedFor)
	}
	t.Logf("%d events in %d requests, %d repeats, %d acknowledgements", len(records), len(l.requests), l.repeated.Load(), l.acknowledged.Load())
}
