package api

import (
	"context"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// A tail holds one fetch at a time, so these bound its memory.
const (
	tailFetchRecords = 256
	tailFetchBytes   = 64 << 10
)

// tail follows every partition of the topic that has a name, through growth,
// retention, deletion and creation. It knows nothing of HTTP. Call read each
// time that wake is signalled; one goroutine may use it at a time.
type tail struct {
	engine    broker.Engine
	topic     string
	isolation broker.Isolation
	// memory holds each fetch until its records have been passed on.
	memory *claim
	// cursor is just past the last item, so a tail that resumes from it neither
	// misses nor repeats one.
	cursor cursor

	wake  chan struct{}
	close func()
}

// tailItem is what a tail meets next. One of record, gap and reset is set.
type tailItem struct {
	partition int32
	record    *broker.Record
	gap       *gap
	// reset reports that the topic was deleted, and that a new one follows.
	reset bool
}

// newTail returns a tail at the start of a topic, which need not exist yet.
func newTail(engine broker.Engine, topic string, isolation broker.Isolation, memory *claim) *tail {
	t := &tail{engine: engine, topic: topic, isolation: isolation, memory: memory, wake: make(chan struct{}, 1)}
	t.close = engine.Watch(topic, t.wake)
	t.wakeAgain()
	return t
}

func (t *tail) wakeAgain() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// seek moves to a point in the topic as it is now.
func (t *tail) seek(ctx context.Context, to groups.Point) error {
	id, bounds, err := t.look(ctx)
	if err != nil {
		return unlessTopicMissing(err)
	}
	next := make([]int64, len(bounds))
	for i, b := range bounds {
		switch {
		case to.Latest:
			next[i] = b.Limit(t.isolation)
		case to.Time.IsZero():
			next[i] = b.Start
		default:
			if next[i], err = t.engine.OffsetAt(ctx, broker.Partition{Topic: id, Index: int32(i)}, to.Time); err != nil {
				return unlessTopicMissing(err)
			}
		}
	}
	t.cursor = cursor{topic: id, next: next}
	return nil
}

// resume moves to an earlier tail's cursor. It refuses one that is ahead of its
// topic, as after a restore from backup, since that would skip events in silence.
func (t *tail) resume(ctx context.Context, from cursor) error {
	t.cursor = from
	id, bounds, err := t.look(ctx)
	if err != nil || id != from.topic {
		return unlessTopicMissing(err)
	}
	for i, next := range from.next {
		if i >= len(bounds) || next > bounds[i].End {
			return invalidRequest("the last event id is beyond the end of partition %d of topic %q; leave it out to start afresh", i, t.topic)
		}
	}
	return nil
}

// read passes on what is there, up to one fetch from each partition so that
// none starves, and signals wake if it leaves more. It stops at emit's error,
// or with errNoReplyMemory, after which it may be called again.
func (t *tail) read(ctx context.Context, emit func(tailItem) error) error {
	id, bounds, err := t.look(ctx)
	if err != nil {
		return unlessTopicMissing(err)
	}
	if previous := t.cursor.topic; previous != id {
		if t.cursor = (cursor{topic: id}); previous != (broker.TopicID{}) {
			if err := emit(tailItem{reset: true}); err != nil {
				return err
			}
		}
	}
	for i, b := range bounds {
		if i == len(t.cursor.next) {
			t.cursor.next = append(t.cursor.next, 0)
		}
		if t.cursor.next[i] >= max(b.Start, b.Limit(t.isolation)) {
			continue
		}
		if err := t.readPartition(ctx, int32(i), emit); err != nil {
			return unlessTopicMissing(err)
		}
	}
	return nil
}

func (t *tail) readPartition(ctx context.Context, index int32, emit func(tailItem) error) error {
	partition, next := broker.Partition{Topic: t.cursor.topic, Index: index}, &t.cursor.next[index]
	defer t.memory.release()
	fetched, err := t.memory.fetch(ctx, t.engine, broker.Fetch{
		Partition: partition, Offset: *next,
		MaxRecords: tailFetchRecords, MaxBytes: tailFetchBytes, Isolation: t.isolation,
	})
	if err != nil {
		return err
	}
	missed, err := t.engine.Lost(ctx, partition, broker.Range{From: *next, To: fetched.Next})
	if err != nil {
		return err
	}
	if start := fetched.Bounds.Start; *next < start {
		missed = append([]broker.Range{{From: *next, To: start}}, missed...)
	}
	for records := fetched.Records; len(records)+len(missed) > 0; {
		item := tailItem{partition: index}
		if len(missed) > 0 && (len(records) == 0 || missed[0].From < records[0].Offset) {
			item.gap = &gap{Topic: t.topic, Partition: index, From: missed[0].From, To: missed[0].To}
			*next, missed = missed[0].To, missed[1:]
		} else {
			item.record, *next = &records[0], records[0].Offset+1
			if records = records[1:]; len(records)+len(missed) == 0 {
				*next = fetched.Next // past any markers, whose removal is no gap
			}
		}
		if err := emit(item); err != nil {
			return err
		}
	}
	if *next = max(*next, fetched.Next); *next < fetched.Bounds.Limit(t.isolation) {
		t.wakeAgain()
	}
	return nil
}

func (t *tail) look(ctx context.Context) (broker.TopicID, []broker.Bounds, error) {
	topic, err := t.engine.Topic(ctx, t.topic)
	if err != nil {
		return broker.TopicID{}, nil, err
	}
	bounds, err := t.engine.Bounds(ctx, topic.ID)
	return topic.ID, bounds, err
}

func unlessTopicMissing(err error) error {
	if broker.CodeOf(err) == broker.CodeTopicNotFound {
		return nil
	}
	return err
}
