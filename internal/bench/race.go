package main

import (
	"context"
	"fmt"
	"os"
	"slices"
)

// entrant is a server under a publishing load. All the entrants of a run take
// turns in one race, so several measures can judge the same turns.
type entrant struct {
	name string
	turn func(context.Context, *rig) (rate float64, _ error)
}

// race finds the median rate of each entrant that a chosen measure needs.
func (r *rig) race(ctx context.Context, chosen []measure) error {
	var entrants []*entrant
	var contenders []contender
	for _, m := range chosen {
		for _, e := range m.entrants {
			if !slices.Contains(entrants, e) {
				entrants, contenders = append(entrants, e), append(contenders, e.in(r))
			}
		}
	}
	medians, err := r.compare(ctx, contenders...)
	r.rates = make(map[*entrant]float64)
	for i, rate := range medians {
		r.rates[entrants[i]] = rate
	}
	return err
}

func (e *entrant) in(r *rig) contender {
	return func(ctx context.Context) (float64, error) {
		rate, err := e.turn(ctx, r)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", e.name, err)
		}
		if rate != withoutKafka {
			fmt.Fprintf(os.Stderr, "%s: %s\n", e.name, eventsPerSecond.format(rate))
		}
		return rate, nil
	}
}

// versus is the row that sets one entrant's rate against another's.
func (r *rig) versus(what string, weir, baseline *entrant, t target) row {
	return row{what, r.rates[weir], r.rates[baseline], eventsPerSecond, baseline.name, t}
}
