package sink

import (
	"context"
	"math"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/filter"
)

// History reads the sink's topics around a batch, for events that cannot be judged alone.
type History struct {
	loop  *Loop
	group *groups.Description
}

// Partitions returns those of one of the sink's topics, in order.
func (h History) Partitions(topic string) (partitions []groups.Offset) {
	for _, o := range h.group.Offsets {
		if o.Topic == topic {
			partitions = append(partitions, o)
		}
	}
	return partitions
}

// Passed visits the events of a partition that a Keeper has gone past, as the sink would have been given them.
func (h History) Passed(ctx context.Context, o groups.Offset, visit func(*groups.Event)) (err error) {
	var condition *filter.Filter
	if text := h.loop.Input.Filter; text != "" {
		if condition, err = filter.Compile(text); err != nil {
			return err
		}
	}
	return h.read(ctx, o, 0, h.loop.checkpoint.markOf(o).Next, func(e *groups.Event) bool {
		if condition != nil {
			if match, err := condition.Match(e.Topic, e.Partition, &e.Record); !match && err == nil {
				return true
			}
		}
		visit(e)
		return true
	})
}

// After visits the events that follow an offset, until visit returns false.
func (h History) After(ctx context.Context, o groups.Offset, offset int64, visit func(*groups.Event) bool) error {
	return h.read(ctx, o, offset+1, math.MaxInt64, visit)
}

// read visits the committed events in [from, to).
func (h History) read(ctx context.Context, o groups.Offset, from, to int64, visit func(*groups.Event) bool) error {
	const firstRecords = 16 // since one may be all that is wanted
	fetch := broker.Fetch{Partition: broker.Partition{Topic: o.TopicID, Index: o.Partition}, Offset: from, MaxRecords: firstRecords, MaxBytes: defaultMaxBytes}
	for fetch.Offset < to {
		fetched, err := h.loop.Engine.Fetch(ctx, fetch)
		if err != nil || fetched.Next <= fetch.Offset {
			return err
		}
		e := groups.Event{Topic: o.Topic, TopicID: o.TopicID, Partition: o.Partition}
		for _, e.Record = range fetched.Records {
			if err := h.loop.Groups.DecodeEvent(ctx, &e); err != nil || e.Offset >= to || !visit(&e) {
				return err
			}
		}
		fetch.Offset, fetch.MaxRecords = fetched.Next, groups.MaxEvents
	}
	return nil
}
