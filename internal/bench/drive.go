package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// client is one connection's part in a closed-loop load.
type client interface {
	// step does one round trip, checks the reply, and says how many events it moved.
	step() (events int, err error)
	Close() error
}

// tally is the work that a load got done.
type tally struct {
	events  int64
	elapsed time.Duration
}

func (t tally) rate() float64 { return float64(t.events) / t.elapsed.Seconds() }

// goal says when a load is done.
type goal func(tally) bool

// lasting goes on past d if nothing has moved yet, so that there is always a rate.
func lasting(d time.Duration) goal {
	return func(t tally) bool { return t.elapsed >= d && t.events > 0 }
}

func moving(events int64) goal { return func(t tally) bool { return t.events >= events } }

// withClients calls use with n new clients.
func withClients(n int, connect func() (client, error), use func([]client) error) error {
	clients := make([]client, n)
	for i := range clients {
		c, err := connect()
		if err != nil {
			return err
		}
		defer c.Close()
		clients[i] = c
	}
	return use(clients)
}

// drive connects n clients, and then has them all step until done.
func drive(ctx context.Context, n int, connect func() (client, error), done goal) (t tally, _ error) {
	err := withClients(n, connect, func(clients []client) (err error) {
		t, err = stepUntil(ctx, clients, done)
		return err
	})
	return t, err
}

func stepUntil(ctx context.Context, clients []client, done goal) (tally, error) {
	var events atomic.Int64
	start := time.Now()
	sofar := func() tally { return tally{events.Load(), time.Since(start)} }
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range clients {
		group.Go(func() error {
			for ctx.Err() == nil && !done(sofar()) {
				moved, err := c.step()
				if err != nil {
					return err
				}
				events.Add(int64(moved))
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return sofar(), err
}

// sink is a server that can be published to.
type sink struct {
	connections int
	connect     func() (client, error)
	stored      func() (events int64, _ error) // nil if it keeps nothing
}

// fill publishes until each goal in turn is reached, on the same connections,
// and returns the last one's tally. It fails unless the server then holds
// exactly the events that it acknowledged.
func (s sink) fill(ctx context.Context, goals ...goal) (last tally, _ error) {
	var before, acknowledged int64
	err := withClients(s.connections, s.connect, func(clients []client) (err error) {
		if s.stored != nil {
			if before, err = s.stored(); err != nil {
				return err
			}
		}
		for _, done := range goals {
			if last, err = stepUntil(ctx, clients, done); err != nil {
				return err
			}
			acknowledged += last.events
		}
		return nil
	})
	if err != nil || s.stored == nil {
		return last, err
	}
	after, err := s.stored()
	if err == nil && after-before != acknowledged {
		err = fmt.Errorf("%d events were acknowledged, but %d stored", acknowledged, after-before)
	}
	return last, err
}

// turn warms a server up, and then returns its rate over a round, or over the
// given number of events if those take longer.
func (r *rig) turn(ctx context.Context, s sink, leastEvents int64) (float64, error) {
	t, err := s.fill(ctx, lasting(r.round/8), func(t tally) bool { return lasting(r.round)(t) && t.events >= leastEvents })
	return t.rate(), err
}

// contender runs one turn and returns its figure.
type contender func(context.Context) (float64, error)

// compare returns each contender's median. They take turns, and a different one
// leads each round, so that a machine whose speed drifts favours none.
func (r *rig) compare(ctx context.Context, contenders ...contender) ([]float64, error) {
	figures := make([][]float64, len(contenders))
	for round := range r.rounds {
		for place := range contenders {
			i := (round + place) % len(contenders)
			figure, err := contenders[i](ctx)
			if err != nil {
				return nil, err
			}
			figures[i] = append(figures[i], figure)
		}
	}
	medians := make([]float64, len(contenders))
	for i := range medians {
		medians[i] = median(figures[i])
	}
	return medians, nil
}

func median(samples []float64) float64 { return quantile(samples, 0.5) }

// quantile interpolates between the two nearest samples.
func quantile(samples []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	rank := q * float64(len(sorted)-1)
	below := int(rank)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (sorted[above]-sorted[below])*(rank-float64(below))
}
