package main

import (
	"context"
	"fmt"
	"strconv"
)

// publisher sends a few prebuilt requests in rotation.
type publisher struct {
	*conn
	publications [rotation]publication
	sent         int
	events       int // in a request
	results      int // expected in a reply
}

func dialPublisher(addr string, s shape, results int) (*publisher, error) {
	c, err := dial(addr)
	if err != nil {
		return nil, err
	}
	p := &publisher{conn: c, events: s.events, results: results}
	for i := range p.publications {
		p.publications[i] = newPublication(s)
	}
	return p, nil
}

func (p *publisher) upcoming() publication { return p.publications[p.sent%rotation] }

func (p *publisher) step() (int, error) {
	next := p.upcoming()
	p.sent++
	next.renew()
	reply, err := p.roundTrip(next.request)
	if err != nil {
		return 0, err
	}
	if n := countEvents(reply); n != p.results {
		return 0, fmt.Errorf("expected %d results, got %d: %.200s", p.results, n, reply)
	}
	return p.events, nil
}

// publishTo is the workload's topic in a Weir.
func publishTo(addr string, s shape) sink {
	return sink{
		connections: s.connections,
		connect:     func() (client, error) { return dialPublisher(addr, s, s.events) },
		stored:      func() (int64, error) { return storedEvents(addr) },
	}
}

// segmentFor returns the segment size for a load. It is below Weir's default so
// that a turn of some seconds can fill a segment in each partition. At the
// default -segment, that is also more than the 64 MiB that start a checkpoint.
func (r *rig) segmentFor(s shape) int64 {
	if s.events == 1 {
		return r.segmentBytes / 4
	}
	return r.segmentBytes
}

func (r *rig) segmentFlag(s shape) string {
	return "--segment-bytes=" + strconv.FormatInt(r.segmentFor(s), 10)
}

// eventsToRoll counts values alone, which leaves room for keys that fall unevenly.
func (r *rig) eventsToRoll(s shape) int64 { return partitions * r.segmentFor(s) / valueBytes }

// warmUp takes a new Weir past its first checkpoint, until which it writes out
// blank journal files that it will reuse for life. Single events would take too
// long to get there.
func (r *rig) warmUp(s shape) goal {
	if s.events == 1 {
		return moving(0)
	}
	return moving(r.eventsToRoll(s) / 3)
}

// rollingTurn is a turn for a Weir that has the segmentFlag of its load.
func (r *rig) rollingTurn(ctx context.Context, weir server, to sink, s shape) (float64, error) {
	if _, err := to.fill(ctx, r.warmUp(s)); err != nil {
		return 0, err
	}
	rate, err := r.turn(ctx, to, r.eventsToRoll(s))
	if err != nil {
		return 0, err
	}
	segments, err := weir.segments()
	if err == nil && len(segments) <= partitions {
		err = fmt.Errorf("the turn ended with %d segments, so none rolled", len(segments))
	}
	return rate, err
}

// publishing returns the rate of a new Weir over one turn.
func (r *rig) publishing(ctx context.Context, label string, s shape, flags ...string) (rate float64, err error) {
	err = r.withWeir(label, func(weir server) (err error) {
		rate, err = r.rollingTurn(ctx, weir, publishTo(weir.Addr, s), s)
		return err
	}, append(flags, r.segmentFlag(s))...)
	return rate, err
}

func weirEntrant(name, label string, s shape, flags ...string) *entrant {
	return &entrant{name, func(ctx context.Context, r *rig) (float64, error) { return r.publishing(ctx, label, s, flags...) }}
}
