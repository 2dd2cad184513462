package groups

import (
	"context"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// Ack acknowledges a batch. Repeating it is harmless.
func (c *Coordinator) Ack(ctx context.Context, name string, a Ack) error {
	_, err := c.Commit(ctx, name, a, broker.Commit{})
	return unlessRepeated(err)
}

func unlessRepeated(err error) error {
	if broker.CodeOf(err) == CodeAlreadyCommitted {
		return nil
	}
	return err
}

// Commit acknowledges a batch and applies with, in one atomic step. If the
// receipt was already used, it fails with CodeAlreadyCommitted and stores nothing.
func (c *Coordinator) Commit(ctx context.Context, name string, a Ack, with broker.Commit) (placements []broker.Placement, err error) {
	err = c.onLease(ctx, name, a.Receipt, notKnown, func(g *group, h *holding, done func(error)) {
		g.acknowledge(h, a, with, func(stored []broker.Placement, err error) {
			placements = stored
			done(err)
		})
	})
	return placements, err
}

func (g *group) acknowledge(h *holding, a Ack, with broker.Commit, done func([]broker.Placement, error)) {
	verdict, err := a.verdict(h)
	if err != nil {
		done(nil, err)
		return
	}
	s := g.machine.Settle(h.lease, verdict, g.opts.Clock.Now())
	// Results for an event that is going to come again would be published twice.
	if s.HeldBack != nil && (a.Only != nil || len(with.Appends) > 0 || with.Txn != 0) {
		s.Unpin()
		at := h.positionOf(s.HeldBack.Place)
		done(nil, broker.Errorf(broker.CodeInvalidRequest,
			"offset %d of topic %q, partition %d follows a retried event, so it must come again and cannot be acknowledged now; "+
				"leave out its results, and list the events that are finished in only", at.Offset, at.Topic, at.Partition))
		return
	}
	g.enqueue(&pending{holding: h, settlement: s, ending: acknowledged, with: with, alone: with.Txn != 0, done: done})
}

// Nack fails a batch, which counts as an attempt. It is delivered again after
// the delay or, if that is nil, the group's backoff.
func (c *Coordinator) Nack(ctx context.Context, name, receipt string, delay *time.Duration) error {
	if err := checkDelay(delay); err != nil {
		return err
	}
	return c.onLease(ctx, name, receipt, refused, func(g *group, h *holding, done func(error)) {
		verdict := machine.Verdict{All: machine.Fail, Delay: delay, Reason: "the consumer refused the batch"}
		g.enqueue(&pending{
			holding: h, settlement: g.machine.Settle(h.lease, verdict, g.opts.Clock.Now()),
			ending: refused, done: func(_ []broker.Placement, err error) { done(err) },
		})
	})
}

// Extend makes a lease last for the given time from now or, if that is 0, for as
// long again as it was granted. No lease lasts beyond MaxLease after its poll.
func (c *Coordinator) Extend(ctx context.Context, name, receipt string, lease time.Duration) error {
	if err := checkLease(lease); err != nil {
		return err
	}
	return c.onLease(ctx, name, receipt, notKnown, func(_ *group, h *holding, done func(error)) {
		if lease == 0 {
			lease = h.lease.Length
		}
		now, last := c.opts.Clock.Now(), h.lease.Granted.Add(MaxLease)
		h.lease.Extend(now.Add(min(lease, last.Sub(now))), now)
		done(nil)
	})
}

// Release hands a batch back at no cost in attempts, as when its consumer never
// received it.
func (c *Coordinator) Release(ctx context.Context, name, receipt string) error {
	return c.onLease(context.WithoutCancel(ctx), name, receipt, notKnown, func(g *group, h *holding, done func(error)) {
		g.revoke(h, machine.Verdict{All: machine.Release})
		done(nil)
	})
}

// onLease runs act on the lease behind a receipt, and waits until it is done.
// A receipt that already had the ending repeat is no error.
func (c *Coordinator) onLease(ctx context.Context, name, text string, repeat ending, act func(*group, *holding, func(error))) error {
	r, err := parseReceipt(text)
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	done := func(err error) { result <- err }
	err = c.withExisting(ctx, name, func(g *group) error {
		g.resolve(r, repeat, done, func(h *holding) { act(g, h, done) })
		return nil
	})
	if err != nil {
		return err
	}
	return <-result
}

// resolve calls act with a receipt's lease once that is not pinned or, if the
// lease has ended, done with the answer.
func (g *group) resolve(r receipt, repeat ending, done func(error), act func(*holding)) {
	h := g.receipts.byReceipt[r]
	switch {
	case g.fault != nil:
		done(g.fault)
	case h == nil:
		done(g.explainEnded(r, repeat))
	case h.lease.Pinned():
		h.parked = append(h.parked, func() { g.resolve(r, repeat, done, act) })
	default:
		act(h)
	}
}

func (g *group) explainEnded(r receipt, repeat ending) error {
	if r.epoch != g.receipts.epoch {
		return broker.Errorf(CodeLeaseLost, "the receipt is from before a restart or a takeover, or not from group %q; nothing was changed, so poll again", g.name)
	}
	switch ending := g.settled.ending(r); {
	case ending != notKnown && ending == repeat:
		return nil
	case ending == acknowledged:
		return broker.Errorf(CodeAlreadyCommitted, "the receipt has already been acknowledged; this request stored nothing, so poll again")
	default:
		return broker.Errorf(CodeLeaseLost,
			"the receipt's lease has ended: it expired, or was refused, taken over or voided by a seek; nothing was changed, so poll again")
	}
}

// revoke ends a lease that its consumer did not settle. That takes effect at
// once, with the count of failures stored behind it, unless it makes dead letters.
func (g *group) revoke(h *holding, verdict machine.Verdict) {
	verdict.Silent, verdict.Delay = true, new(time.Duration)
	settlement := g.machine.Settle(h.lease, verdict, g.opts.Clock.Now())
	if len(settlement.Dead) == 0 {
		g.machine.Apply(settlement, false)
		g.receipts.remove(h)
		return
	}
	g.revoking++
	g.enqueue(&pending{holding: h, settlement: settlement, done: func(_ []broker.Placement, err error) {
		if g.revoking--; err != nil {
			g.logger.Warn("could not store a dead letter; it will be tried again", "error", err)
			h.lease.Expires = g.opts.Clock.Now().Add(retryPause)
		}
	}})
}

func checkLease(lease time.Duration) error {
	if lease < 0 || lease > MaxLease {
		return broker.Errorf(broker.CodeInvalidRequest, "lease is %s; it can be up to %s", lease, MaxLease)
	}
	return nil
}
