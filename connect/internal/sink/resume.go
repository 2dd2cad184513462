package sink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// resume reads a Keeper's checkpoint, and squares it with the group if either side has gone back in time.
func (l *Loop) resume(ctx context.Context, keeper Keeper, group *groups.Description) error {
	text, err := keeper.Checkpoint(ctx)
	if err != nil {
		return err
	}
	if err := l.identify(ctx, group); err != nil {
		return err
	}
	c, acknowledged := new(checkpoint), l.ledger.Acknowledged
	if text != nil {
		if err := json.Unmarshal(text, c); err != nil {
			return fmt.Errorf("the destination's checkpoint is damaged; delete it to go on from the group's offsets: %w", err)
		}
	}
	if c.Sink != acknowledged.Sink {
		c = &checkpoint{stamp: acknowledged}
	} else if c.Epoch != l.Engine.Epoch() {
		err = l.afterRestore(ctx, c, group)
	}
	if err == nil && c.Incarnation == group.Incarnation && c.Serial < acknowledged.Serial {
		err = l.rewind(ctx, c, group)
	}
	c.Epoch, c.Serial, l.checkpoint = l.Engine.Epoch(), max(c.Serial, acknowledged.Serial), c
	return err
}

// identify gives a new sink its id, before any checkpoint can bear it.
func (l *Loop) identify(ctx context.Context, group *groups.Description) error {
	if l.ledger.Acknowledged.Sink != "" {
		return nil
	}
	l.ledger.Acknowledged = stamp{Sink: group.Incarnation, Epoch: l.Engine.Epoch(), Incarnation: group.Incarnation}
	state, err := l.ledger.state(l.Name)
	if err == nil {
		_, err = l.Engine.Commit(ctx, broker.Commit{Owner: l.Owner, State: state})
	}
	return err
}

// afterRestore cuts the marks back to what the backup held. Later offsets are given
// out again, to events that are known by having arrived after all that were written.
func (l *Loop) afterRestore(ctx context.Context, c *checkpoint, group *groups.Description) error {
	acknowledged, later := l.ledger.Acknowledged, time.UnixMilli(c.ArrivedMs+1)
	var doubt error
	switch {
	case c.Epoch != acknowledged.Epoch:
		doubt = errors.New("not for the first time")
	case group.Incarnation != acknowledged.Incarnation:
		doubt = errors.New("its group has been sought")
	case c.LastRejecting > acknowledged.Serial:
		doubt = errors.New("that has undone some of its dead letters")
	case time.Now().Before(later):
		doubt = errors.New("the clock is behind the events")
	}
	if doubt != nil {
		l.Warn(fmt.Errorf("the data was restored or repaired and %w, so the sink may write events again", doubt))
		*c = checkpoint{stamp: acknowledged}
		return nil
	}
	c.Incarnation = group.Incarnation
	for _, o := range group.Offsets {
		if m := c.markOf(o); m != nil {
			end, err := l.Engine.OffsetAt(ctx, broker.Partition{Topic: o.TopicID, Index: o.Partition}, later)
			if err != nil {
				return err
			}
			m.From, m.Next = o.Committed, min(m.Next, end)
		}
	}
	return nil
}

// rewind moves the group back to the checkpoint of a destination that has lost batches.
func (l *Loop) rewind(ctx context.Context, c *checkpoint, group *groups.Description) error {
	var seek groups.Seek
	for _, o := range group.Offsets {
		bounds, err := l.Engine.Bounds(ctx, o.TopicID)
		if err != nil {
			return err
		}
		at := groups.Position{Topic: o.Topic, Partition: o.Partition, Offset: bounds[o.Partition].Start}
		if m := c.markOf(o); m != nil {
			at.Offset = max(at.Offset, m.Next)
		}
		seek.Offsets = append(seek.Offsets, at)
	}
	if len(seek.Offsets) == 0 {
		return nil
	}
	l.Warn(fmt.Errorf("the destination lacks the last %d batches, so those that the topics still hold are written again", l.ledger.Acknowledged.Serial-c.Serial))
	_, err := l.Groups.Seek(ctx, l.group(), seek)
	return err
}
