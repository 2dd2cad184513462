package groups

import (
	"cmp"
	"fmt"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
	"github.com/eventweir/weir/internal/watch"
)

var reasons = map[machine.Obstacle]Reason{
	machine.CaughtUp: ReasonCaughtUp, machine.Leased: ReasonLeased, machine.BackingOff: ReasonBackoff,
}

// dispatch offers events to the waiting polls in turn, and then answers those
// whose wait is over.
func (g *group) dispatch(now time.Time) {
	defer g.endDispatch()
	if g.waiters.Len() == 0 {
		g.finishing = nil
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
		g.tally.expired.Add(1)
		g.revoke(g.receipts.byLease[l], machine.Verdict{All: machine.Fail, Reason: "the lease expired"})
	}
	g.machine.Advance(g.opts.Clock.Now())
	if !g.settings.Paused {
		g.offer()
	}
	if g.revoking > 0 {
		return // that is about to free events, which even a poll with no wait should get
	}
	for _, w := range g.finishing {
		if w.element != nil {
			g.answerEmpty(w)
		}
	}
	g.finishing = nil
}

// endDispatch drops what was read ahead for polls that got nothing, since they wait with no memory reserved.
func (g *group) endDispatch() {
	for _, w := range g.readFor {
		w.ahead = nil
	}
	g.readFor, g.returning = nil, 0
}

func (g *group) offer() {
	// What one anonymous poll cannot get, the next of its isolation cannot either.
	var exhausted [2]bool
	for e, more := g.waiters.Front(), g.machine.HasWork(); e != nil && more; {
		w := e.Value.(*waiter)
		e = e.Next()
		anonymous := w.Consumer == ""
		if w.superseded || anonymous && exhausted[w.Isolation] || w.ctx.Err() != nil {
			continue
		}
		found, err := g.serve(w)
		if err != nil {
			g.answer(w, Delivery{}, err)
		}
		exhausted[w.Isolation] = exhausted[w.Isolation] || anonymous && !found && err == nil
		more = g.machine.HasWork()
	}
}

func (g *group) want(w *waiter) machine.Want {
	return machine.Want{
		Consumer: w.Consumer, Max: w.Max, MaxEach: w.MaxEach, MinBytes: w.MinBytes, MaxBytes: w.MaxBytes, Isolation: w.Isolation,
		Rivals: g.waiters.Len() - 1 + g.returning,
	}
}

// serve answers a poll if there is enough for it. It reports whether there was anything.
func (g *group) serve(w *waiter) (found bool, err error) {
	r := cmp.Or(w.ahead, &reader{group: g, memory: w.Memory})
	defer r.reserve(0)
	if r.want, w.ahead = g.want(w), nil; w.Memory != nil {
		if r.want.MaxBytes = w.Memory.Room(w.MaxBytes); r.want.MaxBytes == 0 {
			if !w.final && !w.Memory.Full() {
				g.wakeShortly()
				return false, nil
			}
			g.answer(w, Delivery{Reason: ReasonOverloaded}, nil)
			return true, nil
		}
		r.reserve(r.want.MaxBytes)
	}
	for {
		selection := r.fill()
		if selection.Len() == 0 {
			return false, nil
		}
		if selection.Bytes < w.MinBytes && !selection.Full && !w.final {
			return true, nil
		}
		events, err := r.events(selection)
		if err != nil {
			return false, err
		}
		if events != nil { // or else some have just been removed, so choose again
			r.reserve(0) // deliver charges for what is kept
			g.deliver(w, selection, events)
			return true, nil
		}
	}
}

// wakeShortly waits out other groups' reservations. A crowd that one publish wakes
// can reserve the whole budget, only to find an event each and give it back.
func (g *group) wakeShortly() {
	const pause = 20 * time.Millisecond
	if g.wakeArmed.CompareAndSwap(false, true) {
		time.AfterFunc(pause, func() {
			g.wakeArmed.Store(false)
			watch.Notify(g.wake)
		})
	}
}

func (g *group) deliver(w *waiter, selection *machine.Selection, events []Event) {
	h := g.receipts.issue(g.machine.Grant(w.Consumer, selection, g.leaseFor(w), g.opts.Clock.Now()))
	h.origins = restoreOrigins(selection, events)
	d := Delivery{Events: events, Gaps: g.openGaps()}
	if w.Vet != nil {
		if err := w.Vet(d); err != nil {
			g.revoke(h, machine.Verdict{All: machine.Release})
			g.answer(w, Delivery{}, err)
			return
		}
	}
	if w.Memory != nil {
		w.Memory.Hold(events)
	}
	g.tally.deliver(events)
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

// answerEmpty ends a wait. A partition that cannot be read fails the poll only
// now, when no other has had anything to give.
func (g *group) answerEmpty(w *waiter) {
	err, topics := w.ctx.Err(), false
	for _, c := range g.machine.Cursors() {
		if topics = topics || !c.Redrive; c.Trouble != nil && err == nil && !g.settings.Paused {
			err = fmt.Errorf("topic %q, partition %d cannot be read at offset %d: %w", c.Topic, c.ID.Index, c.Trouble.Offset, c.Trouble.Err)
		}
	}
	d := Delivery{Reason: ReasonLeased, Gaps: g.openGaps()}
	switch {
	case err != nil:
		d = Delivery{}
	case g.settings.Paused:
		d.Reason = ReasonPaused
	case !topics:
		d.Reason = ReasonNoTopic
	case !w.superseded:
		d.Reason = reasons[g.machine.Obstacle(g.want(w))]
	}
	g.answer(w, d, err)
}

func (g *group) openGaps() []Gap {
	var gaps []Gap
	for _, c := range g.machine.Cursors() {
		if lost, open := c.OpenGap(); open {
			gaps = append(gaps, gapOf(c, lost))
		}
	}
	return gaps
}
