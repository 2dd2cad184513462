package groups

import (
	"context"

	"github.com/eventweir/weir/broker"
)

// Decoded returns a topic's record as a filter sees it: with its value as JSON,
// if the topic is bound to a schema. Deliveries hold what is stored. After an
// error, which is worth a retry, it returns the record as it is.
func (c *Coordinator) Decoded(ctx context.Context, topic string, r *broker.Record) (*broker.Record, error) {
	if c.opts.Decode == nil {
		return r, nil
	}
	return c.opts.Decode(ctx, topic, r)
}

// DecodeEvent replaces a delivered event's record with its Decoded one.
func (c *Coordinator) DecodeEvent(ctx context.Context, e *Event) error {
	r, err := c.Decoded(ctx, e.Topic, &e.Record)
	e.Record = *r
	return err
}
