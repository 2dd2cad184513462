package sink

import (
	"context"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/filter"
)

// History reads the sink's topics before a batch, for events that cannot be judged alone.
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

// Passed visits the events of a partition, from an offset on, that a Keeper has gone past, as the sink would have been given them.
func (h History) Passed(ctx context.Context, o groups.Offset, from int64, visit func(*groups.Event)) (err error) {
	var condition *filter.Filter
	if text := h.loop.Input.Filter; text != "" {
		if condition, err = filter.Compile(text); err != nil {
			return err
		}
	}
	m := h.loop.checkpoint.markOf(o)
	if m == nil {
		return nil
	}
	fetch := broker.Fetch{Partition: broker.Partition{Topic: o.TopicID, Index: o.Partition}, Offset: from, MaxRecords: groups.MaxEvents, MaxBytes: defaultMaxBytes}
	for fetch.Offset < m.Next {
		fetched, err := h.loop.Engine.Fetch(ctx, fetch)
		if err != nil || fetched.Next <= fetch.Offset {
			return err
		}
		e := groups.Event{Topic: o.Topic, TopicID: o.TopicID, Partition: o.Partition}
		for _, e.Record = range fetched.Records {
			if err := h.loop.Groups.DecodeEvent(ctx, &e); err != nil || e.Offset >= m.Next {
				return err
			}
			if condition != nil {
				if match, err := condition.Match(e.Topic, e.Partition, &e.Record); !match && err == nil {
					continue
				}
			}
			visit(&e)
		}
		fetch.Offset = fetched.Next
	}
	return nil
}
