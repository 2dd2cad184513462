package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
)

// Commit implements broker.Engine. It always waits as for AcksAll.
func (e *Engine) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	o, err := e.ownerOf(c.Owner)
	if err != nil {
		return nil, err
	}
	r, err := e.newRequest(ctx, &c)
	if err != nil {
		return nil, err
	}
	if err := e.shards.admit(o, r); err != nil {
		return nil, err
	}
	defer e.shards.dismiss(o, r)

	switch {
	case c.Txn != 0:
		err = e.commitInTxn(ctx, r, o, c.End)
	case r.bytes == 0:
	case o != nil:
		err = o.tenure.submit(r)
	default:
		err = e.submitToAny(ctx, r)
	}
	if err != nil {
		return nil, err
	}
	e.counters.commits.Add(1)
	if c.Acks == broker.AcksQueued {
		for i := range r.placements {
			r.placements[i].Offset = -1
		}
	}
	return r.placements, nil
}

// store commits entries of the engine's own, under a tenure or, if that is nil, under any.
func (e *Engine) store(ctx context.Context, t *tenure, states ...broker.State) error {
	r := e.stateRequest(states...)
	if t != nil {
		return t.submit(r)
	}
	return e.submitToAny(ctx, r)
}

func (e *Engine) submitToAny(ctx context.Context, r *request) error {
	for {
		t, err := e.shards.any(ctx)
		if err != nil {
			return err
		}
		if err := t.submit(r); !errors.Is(err, errFenced) {
			return err
		}
	}
}

var errTimedOut = broker.Errorf(broker.CodeUnavailable, "Kafka did not take the commit in time, and nothing was stored; retry, and check the cluster if this lasts")

// commitRound answers some requests, with one transaction if Kafka takes them all.
func (t *tenure) commitRound(round []*request) {
	e := t.e
	t.replaceSpentWriter()
	known, now := e.catalog.snapshot(), time.Now()
	round = slices.DeleteFunc(round, func(r *request) bool {
		err := r.checkWritable(known)
		if err == nil && now.After(r.deadline) {
			err = errTimedOut
		} else if err == nil && isClosed(t.over) {
			err = errFenced
		}
		if err != nil {
			r.done <- err
		}
		return err != nil
	})
	if len(round) == 0 {
		return
	}

	ctx, cancel := context.WithTimeout(e.running, e.tuning.writeTimeout)
	err := t.writer.transact(ctx, round)
	cancel()
	switch {
	case broker.CodeOf(err) == broker.CodeOutcomeUnknown:
		t.end(err)
	case errors.Is(err, errFenced): // the writer is; the tenure need not be
		t.commitRound(round)
		return
	case err != nil && len(round) > 1: // find out whose fault it was
		t.commitRound(round[:len(round)/2])
		t.commitRound(round[len(round)/2:])
		return
	}
	for _, r := range round {
		r.done <- err
	}
}
