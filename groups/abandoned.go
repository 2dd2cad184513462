package groups

import (
	"context"
	"time"

	"github.com/eventweir/weir/broker"
)

// Some Kafka clients make up a group's name at each start, and count on Kafka to expire it.
// Offsets are worth more than room, so Weir does that only as it nears its limit of groups.
const (
	// abandonedAfter is Kafka's default for offsets.retention.minutes.
	abandonedAfter = 7 * 24 * time.Hour
	// noteUseEvery is how far a record's lentMs may fall behind.
	noteUseEvery = time.Hour
	sweepEvery   = time.Minute
	// maxSwept bounds the deletions for which one client waits.
	maxSwept = 32
)

func (l *Loan) noteUse(g *group) error {
	next, nowMs := g.record, g.opts.Clock.Now().UnixMilli()
	next.lentMs = nowMs
	if g.exists && g.lentMs != 0 && nowMs-g.lentMs >= noteUseEvery.Milliseconds() {
		if err := g.save(next, broker.Commit{}); err != nil {
			return err
		}
	}
	l.notedMs.Store(nowMs)
	return nil
}

func (c *Coordinator) isAbandoned(name string, r *record) bool {
	_, lent := c.loans.Load(name)
	return !lent && r.lentMs != 0 && c.opts.Clock.Now().Sub(time.UnixMilli(r.lentMs)) > abandonedAfter+2*noteUseEvery
}

// sweepAbandoned makes room for a new group, if less than a tenth is left. It calls on other
// groups, so no group's goroutine may run it. A failure only leaves less room.
func (c *Coordinator) sweepAbandoned(ctx context.Context) {
	now := c.opts.Clock.Now()
	if now.Sub(time.UnixMilli(c.sweptMs.Load())).Abs() < sweepEvery {
		return
	}
	states, err := c.engine.State(ctx, settingsPrefix)
	if err != nil || len(states) < c.opts.MaxGroups*9/10 {
		return
	}
	swept := 0
	for _, s := range states {
		name := nameIn(s.Key)
		if r, err := decodeRecord(s); err != nil || !c.isAbandoned(name, &r) {
			continue
		}
		_ = c.withExisting(ctx, name, func(g *group) error {
			if !c.isAbandoned(name, &g.record) {
				return nil
			}
			g.logger.Warn("deleting a group that Kafka clients have not used for a week, since --max-groups is nearly reached")
			return g.remove()
		})
		if swept++; swept == maxSwept {
			return
		}
	}
	c.sweptMs.Store(now.UnixMilli())
}
