package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// pace is an open-loop load: each request is due at a time that no reply can
// move. Latency counts from then, so a stall is charged to every request that it
// holds up, also those that had to wait for a free connection.
type pace struct {
	shape    shape
	interval time.Duration // between requests
	epoch    time.Time     // from which stamps count

	begin sync.Once
	first time.Duration // when the first request is due
	taken atomic.Int64
}

func newPace(s shape, eventsPerSecond float64) *pace {
	return &pace{shape: s, interval: time.Duration(float64(s.events) / eventsPerSecond * float64(time.Second)), epoch: time.Now()}
}

func (p *pace) now() time.Duration { return time.Since(p.epoch) }

// await takes the next request, and sleeps until that is due.
func (p *pace) await() (due time.Duration) {
	p.begin.Do(func() { p.first = p.now() })
	due = p.first + time.Duration(p.taken.Add(1)-1)*p.interval
	time.Sleep(due - p.now())
	return due
}

// eventsIn returns how many events fall due in d.
func (p *pace) eventsIn(d time.Duration) int64 { return int64(1+d/p.interval) * int64(p.shape.events) }

// publish sends at least the given number of events, and returns the latency of
// each request in milliseconds. A pace serves one call.
func (p *pace) publish(ctx context.Context, addr string, events int64) (latencies []float64, _ error) {
	var publishers []*pacedPublisher
	to := publishTo(addr, p.shape)
	to.connect = func() (client, error) {
		c, err := dialPublisher(addr, p.shape, p.shape.events)
		publishers = append(publishers, &pacedPublisher{publisher: c, pace: p})
		return publishers[len(publishers)-1], err
	}
	_, err := to.fill(ctx, moving(events))
	for _, c := range publishers {
		latencies = append(latencies, c.latencies...)
	}
	return latencies, err
}

type pacedPublisher struct {
	*publisher
	pace      *pace
	latencies []float64
}

func (p *pacedPublisher) step() (int, error) {
	due := p.pace.await()
	p.upcoming().stamp(due)
	n, err := p.publisher.step()
	p.latencies = append(p.latencies, inMilliseconds(p.pace.now()-due))
	return n, err
}
