package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/eventweir/weir/groups"
)

var groupCount = gauge("groups", "Consumer groups.")

type group struct {
	groups.Stats
	stalled time.Duration
}

// stall is a group that has had work at every scrape since a time, and has finished none.
type stall struct {
	since    time.Time
	finished int64
}

// consumers reports the groups.
type consumers struct {
	read func(context.Context) ([]groups.Stats, error)

	mu     sync.Mutex // held from reading to reporting, so that the ledger sees counts in order
	groups *ledger[group]
	stalls map[string]stall
}

func newConsumers(read func(context.Context) ([]groups.Stats, error)) *consumers {
	sum := func(kind func(string, string, ...string) family, name, help string, of func(*group) int64) column[group] {
		return column[group]{family: kind("group_"+name, help, "group"), of: func(g *group) float64 { return float64(of(g)) }}
	}
	return &consumers{read: read, groups: newLedger(
		func(g *group) (string, string) { return g.Name, g.Incarnation },
		sum(gauge, "lag_events", "Events that the group has yet to finish.", func(g *group) int64 { return g.Lag }),
		sum(gauge, "missed_events", "Events that retention took from the group, until a consumer has been told.", func(g *group) int64 { return g.Missed }),
		sum(gauge, "leases", "Batches handed out and not settled.", func(g *group) int64 { return g.Leases }),
		sum(gauge, "waiting_polls", "Polls that are waiting for events.", func(g *group) int64 { return g.WaitingPolls }),
		sum(counter, "delivered_events_total", "Events handed out, repeats included.", func(g *group) int64 { return g.Delivered }),
		sum(counter, "delivered_bytes_total", "Bytes of the events handed out.", func(g *group) int64 { return g.DeliveredBytes }),
		sum(counter, "retried_events_total", "Events handed out again after a failed attempt.", func(g *group) int64 { return g.Redelivered }),
		sum(counter, "expired_leases_total", "Batches taken back because their lease ran out.", func(g *group) int64 { return g.ExpiredLeases }),
		sum(counter, "dead_letters_total", "Events that the group gave up on.", func(g *group) int64 { return g.DeadLetters }),
		sum(counter, "gaps_total", "Times that the group found a partition's events removed before it finished them.", func(g *group) int64 { return g.Gaps }),
		column[group]{
			family: gauge("group_stalled_seconds", "How long the group has had lag and finished nothing, unless it is paused.", "group"),
			of:     func(g *group) float64 { return g.stalled.Seconds() }, worst: true,
		},
	)}
}

func (c *consumers) collect(ctx context.Context, out sink) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats, err := c.read(ctx)
	if err != nil && len(stats) == 0 {
		return err
	}
	out.put(groupCount, float64(len(stats)))
	c.groups.report(out, c.timeStalls(stats, time.Now()))
	return err
}

func (c *consumers) timeStalls(stats []groups.Stats, now time.Time) []group {
	all, stalls := make([]group, len(stats)), map[string]stall{}
	for i, s := range stats {
		if all[i].Stats = s; s.Lag == 0 || s.Paused {
			continue
		}
		st, known := c.stalls[s.Name]
		if !known || st.finished != s.Finished {
			st = stall{since: now, finished: s.Finished}
		}
		stalls[s.Name], all[i].stalled = st, now.Sub(st.since)
	}
	c.stalls = stalls
	return all
}
