package dedup

import (
	"context"
	"time"

	"github.com/eventweir/weir/broker"
)

// truncationKey names the state that holds the latest arrival that truncation
// has removed from a topic. The log alone cannot tell it: a partition that was
// truncated a moment ago looks like one whose old records expired.
func truncationKey(id broker.TopicID) string { return "dedup/truncated/" + id.String() }

// Truncate implements broker.Engine. It notes what will go before it goes, so a
// crash in between understates the window and never overstates it.
func (e *Engine) Truncate(ctx context.Context, id broker.TopicID, before time.Time) error {
	e.truncating.Lock()
	defer e.truncating.Unlock()
	starts, through, err := e.planTruncation(ctx, id, before)
	if err != nil {
		return err
	}
	if err := e.noteTruncation(ctx, id, through); err != nil {
		return err
	}
	if err := e.Engine.Truncate(ctx, id, before); err != nil {
		return err
	}
	// A time in the future also takes the records that arrived since the plan.
	ctx = context.WithoutCancel(ctx)
	bounds, err := e.Bounds(ctx, id)
	for i, b := range bounds {
		if i < len(starts) && b.Start > starts[i] || i >= len(starts) && b.Start > 0 {
			return e.noteTruncation(ctx, id, earlier(before, e.clock.Now()))
		}
	}
	return err
}

// Over returns the raw interface of the wrapped engine, with its truncations
// noted too. Its batches pass the cache by: their ids are not indexed.
func (e *Engine) Over(raw broker.Raw) broker.Raw { return notingRaw{raw, e} }

type notingRaw struct {
	broker.Raw
	ids *Engine
}

func (r notingRaw) TruncateTo(ctx context.Context, p broker.Partition, offset int64) (int64, error) {
	e := r.ids
	e.truncating.Lock()
	defer e.truncating.Unlock()
	bounds, err := e.Bounds(ctx, p.Topic)
	if err != nil {
		return 0, err
	}
	if p.Index >= 0 && int(p.Index) < len(bounds) {
		b := bounds[p.Index]
		if offset == -1 {
			offset = b.End
		}
		if b.Start < offset && offset <= b.End {
			if err := e.noteTruncation(ctx, p.Topic, e.arrivalBefore(ctx, p, offset, e.clock.Now())); err != nil {
				return 0, err
			}
		}
	}
	return r.Raw.TruncateTo(ctx, p, offset)
}

// arrivalBefore returns the arrival of the offset before start, or latest if that
// is earlier or not known: it may be a marker, compacted away or damaged.
func (e *Engine) arrivalBefore(ctx context.Context, p broker.Partition, start int64, latest time.Time) time.Time {
	if last, ok, _ := recordFrom(ctx, e.Engine, p, start-1); ok {
		return earlier(latest, last.Received)
	}
	return latest
}

// planTruncation returns where each partition would start, and the latest
// arrival among the records that would go, which is zero if none would.
func (e *Engine) planTruncation(ctx context.Context, id broker.TopicID, before time.Time) (starts []int64, through time.Time, err error) {
	bounds, err := e.Bounds(ctx, id)
	if err != nil {
		return nil, through, err
	}
	for i, b := range bounds {
		p := broker.Partition{Topic: id, Index: int32(i)}
		start, err := e.OffsetAt(ctx, p, before)
		if err != nil {
			return nil, through, err
		}
		if starts = append(starts, max(start, b.Start)); start <= b.Start {
			continue
		}
		if arrival := e.arrivalBefore(ctx, p, start, earlier(before, e.clock.Now())); arrival.After(through) {
			through = arrival
		}
	}
	return starts, through, nil
}

// noteTruncation moves a topic's note forward, never back.
func (e *Engine) noteTruncation(ctx context.Context, id broker.TopicID, through time.Time) error {
	noted, err := e.truncatedThrough(ctx, id)
	if err != nil || !through.After(noted) {
		return err
	}
	value := through.UTC().AppendFormat(nil, time.RFC3339Nano)
	_, err = e.Engine.Commit(ctx, broker.Commit{State: []broker.State{{Key: truncationKey(id), Value: value}}})
	return err
}

// truncatedThrough returns a topic's note, or the zero time if it has none.
func (e *Engine) truncatedThrough(ctx context.Context, id broker.TopicID) (time.Time, error) {
	states, err := e.State(ctx, truncationKey(id))
	if err != nil || len(states) == 0 {
		return time.Time{}, err
	}
	return time.Parse(time.RFC3339Nano, string(states[0].Value))
}

// forgetTruncation removes a deleted topic's note. One that a failure leaves
// behind is harmless, since no later topic has the same id.
func (e *Engine) forgetTruncation(ctx context.Context, id broker.TopicID) {
	if noted, _ := e.truncatedThrough(ctx, id); !noted.IsZero() {
		_, _ = e.Engine.Commit(ctx, broker.Commit{State: []broker.State{{Key: truncationKey(id)}}})
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
