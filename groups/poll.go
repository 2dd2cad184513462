package groups

import (
	"cmp"
	"container/list"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// waiter is a poll that has not been answered.
type waiter struct {
	Poll
	ctx   context.Context
	group *group
	reply chan reply    // receives once
	acked chan struct{} // closed before that if its acknowledgement is stored; nil without OnAck

	// The group's.
	element *list.Element // in waiters, once any acknowledgement is stored
	final   bool          // its wait is over
	ahead   *reader       // holds what was read for it during its acknowledgement
	// superseded says that its member has polled again, so it will get nothing. To
	// answer it at once would set two consumers with one name spinning.
	superseded bool
}

type reply struct {
	delivery Delivery
	err      error
}

// Poll leases the next batch of a group, and creates the group if it is new. It
// returns as soon as there are events, or else when p.Wait is over.
func (c *Coordinator) Poll(ctx context.Context, name string, p Poll) (Delivery, error) {
	p.Max, p.MaxBytes = cmp.Or(p.Max, 100), cmp.Or(p.MaxBytes, 4<<20)
	if err := p.validate(); err != nil {
		return Delivery{}, err
	}
	waiting := c.waiting.Add(1)
	defer c.waiting.Add(-1)
	if p.Wait > 0 && waiting > int64(c.opts.MaxWaitingPolls) {
		if p.Ack == "" {
			return Delivery{}, broker.Busyf(
				"%d polls are already waiting, the limit (--max-waiting-polls); retry shortly", c.opts.MaxWaitingPolls)
		}
		p.Wait = 0 // an acknowledgement is never shed
	}

	w := &waiter{Poll: p, ctx: ctx, reply: make(chan reply, 1), final: p.Wait == 0}
	if p.OnAck != nil && p.Ack != "" {
		w.acked = make(chan struct{})
	}
	timer := time.NewTimer(p.Wait)
	defer timer.Stop()
	if err := c.with(ctx, name, func(g *group) error { return g.poll(w) }); err != nil {
		return Delivery{}, err
	}
	if w.acked != nil {
		w.awaitAck()
	}
	var r reply
	select {
	case r = <-w.reply:
	case <-timer.C:
		r = w.finish()
	case <-c.draining:
		r = w.finish()
	case <-ctx.Done():
		r = w.finish()
	}
	if ctx.Err() != nil && r.delivery.Receipt != "" {
		_ = c.Release(ctx, name, r.delivery.Receipt) // or else the lease expires
		return Delivery{}, ctx.Err()
	}
	return r.delivery, r.err
}

// awaitAck calls OnAck once the acknowledgement is stored, unless it fails.
func (w *waiter) awaitAck() {
	select {
	case <-w.acked:
	case r := <-w.reply:
		w.reply <- r
	}
	select {
	case <-w.acked:
		w.OnAck()
	default:
	}
}

// finish ends the wait and returns the answer. A group that has stopped has
// answered all its waiters.
func (w *waiter) finish() reply {
	if w.Wait > 0 {
		w.group.send(func(g *group) {
			if w.final = true; w.element != nil {
				g.finishing = append(g.finishing, w)
			}
		})
	}
	return <-w.reply
}

func (p *Poll) validate() error {
	invalid := func(format string, args ...any) error {
		return broker.Errorf(broker.CodeInvalidRequest, format, args...)
	}
	switch {
	case p.Wait < 0 || p.Wait > MaxWait:
		return invalid("wait is %s; it must be from 0s to 5m", p.Wait)
	case p.Max < 1 || p.Max > MaxEvents:
		return invalid("max is %d; it must be from 1 to %d", p.Max, MaxEvents)
	case p.MaxBytes < 1 || p.MaxBytes > MaxPollBytes:
		return invalid("max_bytes is %d; it must be from 1 to %d", p.MaxBytes, MaxPollBytes)
	case p.MinBytes < 0 || p.MinBytes > p.MaxBytes:
		return invalid("min_bytes is %d; it must be from 0 to max_bytes (%d)", p.MinBytes, p.MaxBytes)
	}
	return cmp.Or(broker.CheckLabel("consumer", p.Consumer), checkLease(p.Lease))
}

// poll takes a poll in. If it returns nil, the waiter will be answered.
func (g *group) poll(w *waiter) error {
	var ack receipt
	if w.Ack != "" {
		var err error
		if ack, err = parseReceipt(w.Ack); err != nil {
			return err
		}
		if !g.exists {
			return g.explainEnded(ack, notKnown)
		}
	}
	if err := g.admitPoll(w); err != nil {
		return err
	}
	w.group, g.polled = g, g.opts.Clock.Now()
	then := func(err error) {
		if err == nil && w.acked != nil {
			close(w.acked)
		}
		if err = cmp.Or(err, g.fault); err != nil {
			w.reply <- reply{err: err}
		} else {
			g.join(w)
		}
	}
	if w.Ack == "" {
		then(nil)
		return nil
	}
	g.resolve(ack, acknowledged, then, func(h *holding) {
		g.acknowledge(h, Ack{}, broker.Commit{}, func(_ []broker.Placement, err error) {
			if err == nil {
				g.returning-- // it is back already
			}
			if w.ahead != nil {
				w.ahead.reserve(0) // the next dispatch reserves it again, or drops what it holds
				g.readFor = append(g.readFor, w)
			}
			then(err)
		})
		g.startWrites()
		g.readAhead(w, h.lease)
	})
	return nil
}

func (g *group) admitPoll(w *waiter) error {
	if err := g.reclaim(); err != nil {
		return err
	}
	if err := g.checkPush(w); err != nil {
		return err
	}
	switch {
	case !g.exists && len(w.Topics) == 0:
		return broker.Errorf(broker.CodeInvalidRequest, "group %q does not exist yet; name what it should read with ?topics=", g.name)
	case !g.exists:
		settings := defaultSettings()
		settings.Topics, settings.Start = w.Topics, w.Start
		return g.configure(settings)
	case len(w.Topics) > 0 && !slices.Equal(topicSet(w.Topics), g.settings.Topics):
		return broker.Errorf(CodeTopicsMismatch, "group %q reads %s, not %.200q; leave topics out, or change them with PUT /v1/groups/%s",
			g.name, strings.Join(g.settings.Topics, ","), strings.Join(w.Topics, ","), g.name)
	}
	if g.machine.Advance(g.opts.Clock.Now()); !g.machine.Admits(w.Consumer, g.opts.MaxMembers) {
		return broker.Errorf(broker.CodeLimitReached,
			"group %q has %d members, the limit (--max-members); reuse a name, or leave consumer out", g.name, g.opts.MaxMembers)
	}
	return nil
}

func (g *group) checkPush(w *waiter) error {
	switch pushes := g.settings.Push.URL != ""; {
	case pushes && !w.ForPush:
		return broker.Errorf(CodePushGroup, `group %q pushes its events to a URL; poll with another group, or PUT {"push": null}`, g.name)
	case !pushes && w.ForPush:
		return broker.Errorf(CodePushGroup, "group %q does not push", g.name)
	}
	return nil
}

// join puts a poll in line. A member has one batch at a time: whatever it still
// holds, it has evidently lost.
func (g *group) join(w *waiter) {
	if w.Consumer != "" {
		for _, l := range g.machine.HeldBy(w.Consumer) {
			g.revoke(g.receipts.byLease[l], machine.Verdict{All: machine.Fail, Reason: "the consumer polled again without acknowledging"})
		}
		for e := g.waiters.Front(); e != nil; e = e.Next() {
			if earlier := e.Value.(*waiter); earlier.Consumer == w.Consumer && !earlier.superseded {
				earlier.superseded = true
				g.machine.Depart(w.Consumer, g.opts.Clock.Now())
			}
		}
	}
	g.machine.Arrive(w.Consumer, g.leaseFor(w), g.opts.Clock.Now())
	w.element, g.stale = g.waiters.PushBack(w), true
	if w.final {
		g.finishing = append(g.finishing, w)
	}
}

func (g *group) leaseFor(w *waiter) time.Duration { return cmp.Or(w.Lease, g.settings.Lease) }

// leave takes a waiter out of line. The caller owes it a reply.
func (g *group) leave(w *waiter) {
	g.waiters.Remove(w.element)
	if w.element = nil; !w.superseded {
		g.machine.Depart(w.Consumer, g.opts.Clock.Now())
	}
}

func (g *group) answer(w *waiter, d Delivery, err error) {
	g.leave(w)
	w.reply <- reply{d, err}
}
