package main

import (
	"context"
	"fmt"

	"github.com/eventweir/weir/internal/testweir"
)

// publisher sends a few prebuilt requests in rotation.
type publisher struct {
	*conn
	publications [16]publication
	sent         int
	events       int // in a request
	results      int // expected in a reply
}

// publishers returns a load of the given shape whose replies each hold the
// given number of results.
func publishers(addr string, s shape, results int) load {
	connect := func() (client, error) {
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
	return func(ctx context.Context, done goal) (tally, error) { return drive(ctx, s.connections, connect, done) }
}

func (p *publisher) step() (int, error) {
	next := p.publications[p.sent%len(p.publications)]
	p.sent++
	next.renewIDs()
	reply, err := p.roundTrip(next.request)
	if err != nil {
		return 0, err
	}
	if n := countEvents(reply); n != p.results {
		return 0, fmt.Errorf("expected %d results, got %d: %.200s", p.results, n, reply)
	}
	return p.events, nil
}

// publishTo returns a load on Weir that fails unless the topic grows by exactly
// the events that were acknowledged.
func publishTo(addr string, s shape) load {
	return func(ctx context.Context, done goal) (tally, error) {
		before, err := storedEvents(addr)
		if err != nil {
			return tally{}, err
		}
		t, err := publishers(addr, s, s.events)(ctx, done)
		if err != nil {
			return t, err
		}
		after, err := storedEvents(addr)
		if err == nil && after-before != t.events {
			err = fmt.Errorf("%d events were acknowledged, but %d stored", t.events, after-before)
		}
		return t, err
	}
}

// publishing is Weir as a contender, with its rate under a load of shape s.
func (r *rig) publishing(label string, s shape, flags ...string) contender {
	return func(ctx context.Context) (rate float64, err error) {
		err = r.withWeir(label, func(weir *testweir.Process) (err error) {
			rate, err = r.turn(ctx, publishTo(weir.Addr, s))
			return err
		}, flags...)
		return rate, err
	}
}
