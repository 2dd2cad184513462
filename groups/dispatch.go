package groups

import (
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

var reasons = map[machine.Obstacle]Reason{
	machine.CaughtUp: ReasonCaughtUp, machine.Leased: ReasonLeased, machine.BackingOff: ReasonBackoff,
}

// dispatch offers events to the waiting polls in turn, and then answers those
// whose wait is over.
func (g *group) dispatch(now time.Time) {
	defer func() { g.returning, g.finishing = 0, nil }()
	if g.waiters.Len() == 0 {
		return
	}
	if g.stale {
		if err := g.refresh(); err != nil {
			for g.waiters.Len() > 0 {
				g.answer(g.waiters.Front().Value.(*waiter), Delivery{}, err)
			}
			return
		}
	}
	for _, l := range g.machine.Expired(now) {
		g.revoke(g.receipts.byLease[l], machine.Verdict{All: machine.Fail, Reason: "the lease expired"})
	}
	now = time.Now()
	g.machine.Advance(now)
	if !g.settings.Paused {
		g.offer(now)
	}
	for _, w := range g.finishing {
		if w.element != nil {
			g.answerEmpty(w)
		}
	}
}

func (g *group) offer(now time.Time) {
	// What one anonymous poll cannot get, the next of its isolation cannot either.
	var exhausted [2]bool
	for e, more := g.waiters.Front(), g.machine.HasWork(); e != nil && more; {
		w := e.Value.(*waiter)
		e = e.Next()
		anonymous := w.Consumer == ""
		if w.superseded || anonymous && exhausted[w.Isolation] || w.ctx.Err() != nil {
			continue
		}
		found, err := g.serve(w, now)
		if err != nil {
			g.answer(w, Delivery{}, err)
		}
		exhausted[w.Isolation] = exhausted[w.Isolation] || anonymous && !found && err == nil
		more = g.machine.HasWork()
	}
}

func (g *group) want(w *waiter) machine.Want {
	return machine.Want{
		Consumer: w.Consumer, Max: w.Max, MaxBytes: w.MaxBytes, Isolation: w.Isolation,
		Rivals: g.waiters.Len() - 1 + g.returning,
	}
}

// serve answers a poll if there is enough for it. It reports whether there was anything.
func (g *group) serve(w *waiter, now time.Time) (found bool, err error) {
	r := reader{group: g, want: g.want(w)}
	for {
		selection, err := r.fill(now)
		if err != nil || selection.Len() == 0 {
			return false, err
		}
		if selection.Bytes < w.MinBytes && !selection.Full && !w.final {
			return true, nil
		}
		events, err := r.events(selection)
		if err != nil {
			return false, err
		}
		if events != nil { // or else some have just been removed, so choose again
			g.deliver(w, selection, events)
			return true, nil
		}
	}
}

func (g *group) deliver(w *waiter, selection *machine.Selection, events []Event) {
	h := g.receipts.issue(g.machine.Grant(w.Consumer, selection, g.leaseFor(w), time.Now()))
	d := Delivery{Events: events, Gaps: g.takeGaps()}
	if !w.AutoCommit {
		d.Receipt, d.LeaseExpires = h.receipt.String(), h.lease.Expires
		g.answer(w, d, nil)
		return
	}
	g.leave(w)
	g.acknowledge(h, Ack{}, broker.Commit{}, func(_ []broker.Placement, err error) {
		if err != nil {
			g.revoke(h, machine.Verdict{All: machine.Release})
			d = Delivery{}
		}
		w.reply <- reply{d, err}
	})
}

func (g *group) answerEmpty(w *waiter) {
	if err := w.ctx.Err(); err != nil {
		g.answer(w, Delivery{}, err)
		return
	}
	d := Delivery{Reason: reasons[g.machine.Obstacle(g.want(w))], Gaps: g.takeGaps()}
	switch {
	case g.settings.Paused:
		d.Reason = ReasonPaused
	case len(g.machine.Cursors()) == 0:
		d.Reason = ReasonNoTopic
	}
	g.answer(w, d, nil)
}

func (g *group) takeGaps() []Gap {
	var gaps []Gap
	for _, c := range g.machine.Cursors() {
		if lost, unreported := c.TakeGap(); unreported {
			gaps = append(gaps, gapOf(c, lost))
			g.logger.Warn("retention removed events that the group had not acknowledged",
				"topic", c.Topic, "partition", c.ID.Index, "from", lost.From, "to", lost.To)
		}
	}
	return gaps
}
