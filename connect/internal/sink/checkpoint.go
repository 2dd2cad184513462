package sink

import (
	"maps"
	"slices"

	"github.com/eventweir/weir/groups"
)

// checkpoint is what a Keeper holds. It can be one step ahead of the group, whose
// acknowledgement comes second, or behind it, if the destination was restored.
type checkpoint struct {
	Incarnation string `json:"incarnation"`
	// Serial counts batches. See ledger.
	Serial int64            `json:"serial"`
	Topics map[string]marks `json:"topics"`
	// Unsettled holds what offsets cannot say of events that may come again.
	Unsettled []fate `json:"unsettled,omitempty"`
}

// marks holds the next offset to write in each partition of a topic.
type marks struct {
	ID   string  `json:"id"`
	Next []int64 `json:"next"`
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

// follow takes in the group's partitions, and forgets the fates that it has settled.
func (c *checkpoint) follow(incarnation string, group *groups.Description) {
	if c.Incarnation != incarnation {
		*c = checkpoint{Incarnation: incarnation, Serial: c.Serial}
	}
	topics, committed := map[string]marks{}, map[delivered]int64{}
	for _, o := range group.Offsets { // in order of partition
		next, id := o.Committed, o.TopicID.String()
		if old := c.Topics[o.Topic]; old.ID == id && int(o.Partition) < len(old.Next) {
			next = max(next, old.Next[o.Partition])
		}
		topics[o.Topic] = marks{ID: id, Next: append(topics[o.Topic].Next, next)}
		committed[delivered{Topic: o.Topic, Partition: o.Partition}] = o.Committed
	}
	c.Unsettled = slices.DeleteFunc(c.Unsettled, func(f fate) bool {
		if f.Of.LetterMs != 0 {
			return group.Redriving == 0
		}
		return topics[f.Of.Topic].ID != c.Topics[f.Of.Topic].ID || f.Of.Offset < committed[delivered{Topic: f.Of.Topic, Partition: f.Of.Partition}]
	})
	c.Topics = topics
}

// markFinder returns a function that finds the mark of an event's partition, or nil.
func (c *checkpoint) markFinder() func(*groups.Event) *int64 {
	var last *groups.Event
	var next []int64
	return func(e *groups.Event) *int64 {
		if last == nil || e.TopicID != last.TopicID {
			if last, next = new(*e), nil; c.Topics[e.Topic].ID == e.TopicID.String() {
				next = c.Topics[e.Topic].Next
			}
		}
		if e.Redriven || int(e.Partition) >= len(next) {
			return nil
		}
		return &next[e.Partition]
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
		if mark := markOf(e); !known && (mark == nil || e.Offset >= *mark) {
			fresh = append(fresh, *e)
		} else if reason != "" {
			rejected(e, reason)
		}
	}
	return fresh
}

// after returns the checkpoint that follows a batch.
func (c *checkpoint) after(b *Batch) *checkpoint {
	next := &checkpoint{Incarnation: c.Incarnation, Serial: c.Serial + 1, Topics: maps.Clone(c.Topics), Unsettled: slices.Clone(c.Unsettled)}
	for name, m := range next.Topics {
		next.Topics[name] = marks{ID: m.ID, Next: slices.Clone(m.Next)}
	}
	markOf := next.markFinder()
	for i := range b.Events {
		e := &b.Events[i]
		if mark := markOf(e); mark != nil {
			*mark = max(*mark, e.Offset+1)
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
