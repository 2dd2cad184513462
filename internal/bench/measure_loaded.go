package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const loadedGroup = "/v1/groups/loaded"

// measureLoaded times every event from when it was due until a poll has it,
// while publishers offer half of the most that Weir took from them in the race.
func measureLoaded(ctx context.Context, r *rig) ([]row, error) {
	defer collectSeldom()()
	var rows []row
	for _, load := range []struct {
		shape shape
		peak  float64
	}{{single, r.rates[weirSingle]}, {batch, r.rates[weirBatch]}} {
		load.shape.stamped = true
		newLoad := func() *pace { return newPace(load.shape, load.peak/2) }
		events := newLoad().eventsIn(r.round)
		onDisk := func(ctx context.Context) (float64, error) { return p99(r.syncAtPace(ctx, newLoad(), events)) }
		var tails []float64
		err := r.withWeir(fmt.Sprint("loaded-", load.shape.events), func(weir server) (err error) {
			if _, err := publishTo(weir.Addr, batch).fill(ctx, r.warmUp(batch)); err != nil {
				return err
			}
			if _, err := call[struct{}](weir.Addr, http.MethodPut, loadedGroup, `{"topics": ["bench"], "start": "latest"}`); err != nil {
				return err
			}
			throughWeir := func(ctx context.Context) (float64, error) {
				// Two turns fill the segments, so there are rolls among them.
				return p99(deliverAtPace(ctx, weir.Addr, newLoad(), max(events, r.eventsToRoll(load.shape)/2)))
			}
			tails, err = r.compare(ctx, throughWeir, onDisk)
			return err
		}, r.segmentFlag(load.shape))
		if err != nil {
			return nil, err
		}
		what := fmt.Sprintf("publish to waiting poll, p99 at %s in requests of %d", eventsPerSecond.format(load.peak/2), load.shape.events)
		rows = append(rows,
			row{what, tails[0], 10, milliseconds, "budget, at half of peak", under(1)},
			row{what, tails[0], tails[1], milliseconds, "only appending and syncing", target{}})
	}
	return rows, nil
}

// collectSeldom keeps the load generator's own collections out of the tail that it measures.
func collectSeldom() (restore func()) {
	before := debug.SetGCPercent(1600)
	return func() { debug.SetGCPercent(before) }
}

func p99(latencies []float64, err error) (float64, error) {
	if err != nil {
		return 0, err
	}
	return quantile(latencies, 0.99), nil
}

// deliverAtPace has a worker for each partition follow the publishers, and
// returns the latency of each event in milliseconds.
func deliverAtPace(ctx context.Context, addr string, p *pace, events int64) (latencies []float64, _ error) {
	var published atomic.Int64
	published.Store(math.MaxInt64) // until it is known
	var followers []*follower
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := drive(ctx, partitions, func() (client, error) {
			c, err := dial(addr)
			f := &follower{consumer: consumer{conn: c, poll: loadedGroup + "/poll?wait=250ms" + kafkaSizedPolls + "&ack="}, pace: p}
			followers = append(followers, f)
			return f, err
		}, func(t tally) bool { return t.events >= published.Load() })
		return err
	})
	group.Go(func() error {
		requests, err := p.publish(ctx, addr, events)
		published.Store(int64(len(requests) * p.shape.events))
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, f := range followers {
		latencies = append(latencies, f.latencies...)
		if err := acknowledge(addr, loadedGroup, f.receipt); err != nil {
			return nil, err
		}
	}
	if int64(len(latencies)) != published.Load() {
		return nil, fmt.Errorf("%d events were published, but %d delivered", published.Load(), len(latencies))
	}
	return latencies, nil
}

// follower is a consumer that notes how late each event reaches it.
type follower struct {
	consumer
	pace      *pace
	stamps    []time.Duration
	latencies []float64
}

func (f *follower) step() (int, error) {
	reply, err := f.next()
	if err != nil {
		return 0, err
	}
	arrival := f.pace.now()
	f.stamps, err = stampsIn(f.stamps[:0], reply)
	for _, due := range f.stamps {
		f.latencies = append(f.latencies, inMilliseconds(arrival-due))
	}
	return countEvents(reply), err
}
