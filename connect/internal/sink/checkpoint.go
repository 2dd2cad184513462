package sink

import (
	"maps"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// checkpoint is what a Keeper holds. It is one step ahead of the group until the
// acknowledgement, further ahead if Weir was restored, and behind if the destination was.
type checkpoint struct {
	stamp
	// ArrivedMs is the latest arrival of an event that was written.
	ArrivedMs int64 `json:"arrived_ms"`
	// LastRejecting is the serial of the last batch that rejected an event.
	LastRejecting int64            `json:"last_rejecting,omitempty"`
	Topics        map[string]marks `json:"topics"`
	// Unsettled holds what offsets cannot say of events that may come again.
	Unsettled []fate `json:"unsettled,omitempty"`
}

// stamp names a checkpoint.
type stamp struct {
	// Sink is the group's first incarnation, by which a sink disregards an earlier one of its name.
	Sink string `json:"sink"`
	// Epoch is the engine's, and Incarnation the group's.
	Epoch       string `json:"epoch"`
	Incarnation string `json:"incarnation"`
	// Serial counts batches.
	Serial int64 `json:"serial"`
}

// marks holds a mark for each partition of a topic.
type marks struct {
	ID         string `json:"id"`
	Partitions []mark `json:"partitions"`
}

type mark struct {
	// From is where the group stood before the batch, and Next the next offset to write.
	From int64 `json:"from"`
	Next int64 `json:"next"`
}

// fate is what became of an event that was rejected or redriven.
type fate struct {
	Of     delivered `json:"of"`
	Reason string    `json:"reason,omitempty"`
}

// delivered names an event or, with LetterMs, one of its dead letters.
type delivered struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	LetterMs  int64  `json:"letter_ms,omitempty"`
}

func nameOf(e *groups.Event) delivered {
	d := delivered{Topic: e.Topic, Partition: e.Partition, Offset: e.Offset}
	if e.Redriven {
		d.LetterMs = e.Received.UnixMilli()
	}
	return d
}

// markOf returns the mark of one of the group's partitions, or nil.
func (c *checkpoint) markOf(o groups.Offset) *mark {
	if m := c.Topics[o.Topic]; m.ID == o.TopicID.String() && int(o.Partition) < len(m.Partitions) {
		return &m.Partitions[o.Partition]
	}
	return nil
}

// follow takes in the group's partitions, and forgets the fates that it has settled.
//
// A seek voids the marks, unless it came between a batch and its acknowledgement. Then
// the group's offsets are stale, and only a partition that was moved back is written again.
func (c *checkpoint) follow(group *groups.Description, acknowledged stamp) {
	topics, unsettledFrom := map[string]marks{}, map[delivered]int64{}
	for _, o := range group.Offsets { // in order of partition
		next := mark{From: o.Committed, Next: o.Committed}
		if m := c.markOf(o); m != nil && (c.Incarnation == group.Incarnation || c.Serial > acknowledged.Serial && o.Committed >= m.From) {
			next.Next = max(next.Next, m.Next)
			unsettledFrom[delivered{Topic: o.Topic, Partition: o.Partition}] = o.Committed
		}
		topics[o.Topic] = marks{ID: o.TopicID.String(), Partitions: append(topics[o.Topic].Partitions, next)}
	}
	c.Unsettled = slices.DeleteFunc(c.Unsettled, func(f fate) bool {
		if f.Of.LetterMs != 0 {
			return group.Redriving == 0
		}
		from, kept := unsettledFrom[delivered{Topic: f.Of.Topic, Partition: f.Of.Partition}]
		return !kept || f.Of.Offset < from
	})
	c.Incarnation, c.Topics = group.Incarnation, topics
}

// markFinder returns a function that finds the mark of an event's partition, or nil.
func (c *checkpoint) markFinder() func(*groups.Event) *mark {
	var topic broker.TopicID
	var partitions []mark
	return func(e *groups.Event) *mark {
		if e.TopicID != topic {
			if topic, partitions = e.TopicID, nil; c.Topics[e.Topic].ID == topic.String() {
				partitions = c.Topics[e.Topic].Partitions
			}
		}
		if e.Redriven || int(e.Partition) >= len(partitions) {
			return nil
		}
		return &partitions[e.Partition]
	}
}

// sift takes out the events that have been written, and calls rejected for those of them that were.
func (c *checkpoint) sift(events []groups.Event, rejected func(*groups.Event, string)) []groups.Event {
	fates := make(map[delivered]string, len(c.Unsettled))
	for _, f := range c.Unsettled {
		fates[f.Of] = f.Reason
	}
	markOf, fresh := c.markFinder(), events[:0]
	for i := range events {
		e := &events[i]
		reason, known := fates[nameOf(e)]
		if mark := markOf(e); !known && (mark == nil || e.Offset >= mark.Next) {
			fresh = append(fresh, *e)
		} else if reason != "" {
			rejected(e, reason)
		}
	}
	return fresh
}

// after returns the checkpoint that follows a batch.
func (c *checkpoint) after(b *Batch) *checkpoint {
	next := new(*c)
	next.Topics, next.Unsettled = maps.Clone(c.Topics), slices.Clone(c.Unsettled)
	if next.Serial++; len(b.reasons) > 0 {
		next.LastRejecting = next.Serial
	}
	for name, m := range next.Topics {
		next.Topics[name] = marks{ID: m.ID, Partitions: slices.Clone(m.Partitions)}
	}
	markOf := next.markFinder()
	for i := range b.Events {
		e := &b.Events[i]
		if mark := markOf(e); mark != nil {
			mark.Next, next.ArrivedMs = max(mark.Next, e.Offset+1), max(next.ArrivedMs, e.Received.UnixMilli())
		}
		if reason, rejected := b.reasons[i]; rejected || e.Redriven {
			next.Unsettled = append(next.Unsettled, fate{nameOf(e), reason})
		}
	}
	return next
}

// settle forgets the redriven events of an acknowledgement, so that a long redrive does not pile up.
func (c *checkpoint) settle(redriven map[delivered]bool) {
	c.Unsettled = slices.DeleteFunc(c.Unsettled, func(f fate) bool { return redriven[f.Of] })
}
