package groups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// Stats describes a group in numbers. Its counts begin when the Coordinator opens.
type Stats struct {
	Name string
	// Incarnation differs between two groups that have had the same name.
	Incarnation string
	Paused      bool

	// Lag counts the offsets that are there and not finished, and Finished those
	// that are, from the start of each partition.
	Lag, Finished int64
	// Missed counts the offsets that retention or a repair took, and of which no consumer is
	// known to have been told.
	Missed int64

	Leases, WaitingPolls int64

	// Delivered counts events, and Redelivered those of them that had failed before.
	Delivered, DeliveredBytes, Redelivered int64
	ExpiredLeases, DeadLetters, Gaps       int64
}

// Stats describes this gateway's groups, sorted by name. It works from what is stored, so
// it neither loads a group nor waits for one. It leaves out those that it cannot
// read, and says so in the error.
func (c *Coordinator) Stats(ctx context.Context) ([]Stats, error) {
	states, err := c.engine.State(ctx, settingsPrefix)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	tallies := maps.Clone(c.tallies)
	c.mu.Unlock()

	all := make([]Stats, 0, len(states))
	var failures []error
	for _, state := range states {
		if !c.isHere(ctx, nameIn(state.Key)) {
			continue
		}
		s, err := c.storedStats(ctx, state)
		if err != nil {
			failures = append(failures, fmt.Errorf("group %q: %w", s.Name, err))
			continue
		}
		if t := tallies[s.Name]; t != nil {
			t.fill(&s)
		}
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b Stats) int { return strings.Compare(a.Name, b.Name) })
	return all, errors.Join(failures...)
}

func (c *Coordinator) storedStats(ctx context.Context, settings broker.State) (Stats, error) {
	s := Stats{Name: nameIn(settings.Key)}
	r, err := decodeRecord(settings)
	if err != nil {
		return s, err
	}
	s.Incarnation, s.Paused = r.salt, r.settings.Paused
	// The bounds come first: against later ones, a group that keeps up could seem overtaken.
	bounds := make(map[broker.TopicID][]broker.Bounds, len(r.settings.Topics))
	for _, name := range r.settings.Topics {
		topic, b, err := c.boundsOf(ctx, name)
		if err != nil {
			return s, err
		}
		bounds[topic.ID] = b
	}
	stored, err := c.progressOf(ctx, s.Name)
	if err != nil {
		return s, err
	}
	for id, partitions := range bounds {
		for i, b := range partitions {
			partition := broker.Partition{Topic: id, Index: int32(i)}
			progress, err := stored.of(partition, c.opts.Clock.Now())
			if err != nil {
				return s, err
			}
			if _, begun := stored.offsets[partition]; r.kafka && !begun { // its client chooses where to begin
				progress.Committed = b.Start
			}
			before := s.Lag
			s.add(progress, b)
			s.Lag = before + c.refineLag(ctx, s.Lag-before, partition, progress, b)
		}
	}
	return s, nil
}

// add takes in one partition.
func (s *Stats) add(p machine.Progress, b broker.Bounds) {
	lag, missed := b.End-max(p.Committed, b.Start), b.Start-p.Committed
	s.Finished += p.Committed
	for _, run := range p.Runs {
		if run.History == nil {
			gone := max(0, min(run.To, b.Start)-run.From)
			lag, missed = lag-(run.To-run.From-gone), missed-gone
			s.Finished += run.To - run.From
		}
	}
	s.Lag += max(0, lag)
	if s.Missed += max(0, missed); p.GapOpen {
		s.Missed += p.Gap.To - p.Gap.From
	}
}

// tally is what a group's goroutine counts. It outlasts a reload of the group.
type tally struct {
	leases, waiting               atomic.Int64
	delivered, bytes, redelivered atomic.Int64
	expired, dead, gaps           atomic.Int64
}

func (g *group) openTally() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tallies[g.name] == nil {
		g.tallies[g.name] = new(tally)
	}
	g.tally = g.tallies[g.name]
}

func (g *group) closeTally() {
	if g.tally == nil {
		return
	}
	if g.tally.gauge(0, 0); !g.exists {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.tallies, g.name)
	}
}

func (t *tally) gauge(leases, waiting int) {
	t.leases.Store(int64(leases))
	t.waiting.Store(int64(waiting))
}

func (t *tally) deliver(events []Event) {
	var bytes, again int64
	for i := range events {
		if bytes += int64(events[i].Size()); events[i].Attempt > 1 {
			again++
		}
	}
	t.delivered.Add(int64(len(events)))
	t.bytes.Add(bytes)
	t.redelivered.Add(again)
}

func (t *tally) fill(s *Stats) {
	s.Leases, s.WaitingPolls = t.leases.Load(), t.waiting.Load()
	s.Delivered, s.DeliveredBytes, s.Redelivered = t.delivered.Load(), t.bytes.Load(), t.redelivered.Load()
	s.ExpiredLeases, s.DeadLetters, s.Gaps = t.expired.Load(), t.dead.Load(), t.gaps.Load()
}
