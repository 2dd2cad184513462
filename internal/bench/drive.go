package main

import (
	"context"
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

func lasting(d time.Duration) goal { return func(t tally) bool { return t.elapsed >= d } }
func moving(events int64) goal     { return func(t tally) bool { return t.events >= events } }

// drive connects n clients, and then has them all step until done.
func drive(ctx context.Context, n int, connect func() (client, error), done goal) (tally, error) {
	clients := make([]client, n)
	for i := range clients {
		c, err := connect()
		if err != nil {
			return tally{}, err
		}
		defer c.Close()
		clients[i] = c
	}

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

// load is a kind of work that can be run until a goal is reached.
type load func(context.Context, goal) (tally, error)

// turn warms a server up with l, and then returns l's rate over one round.
func (r *rig) turn(ctx context.Context, l load) (float64, error) {
	if _, err := l(ctx, lasting(r.round/8)); err != nil {
		return 0, err
	}
	t, err := l(ctx, lasting(r.round))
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
