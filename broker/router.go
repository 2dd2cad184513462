package broker

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"
)

// AnyPartition leaves the choice of a Message's partition to its key.
const AnyPartition int32 = -1

// Message is an event as a producer addresses it.
type Message struct {
	Topic string
	// Partition is an explicit partition, or AnyPartition.
	Partition int32
	Event     Event
}

// Router turns messages into appends: it finds or creates their topics,
// validates them, picks partitions, and fills in missing ids and times.
type Router struct {
	engine     Engine
	defaults   TopicConfig
	autoCreate bool
	// turns rotates keyless requests over partitions. With one counter, producers
	// that alternate between topics would keep missing the same partitions. A
	// topic's random id picks its counter, so a deleted topic leaves nothing here.
	turns [1 << 16]atomic.Uint32
}

// NewRouter returns a Router. With autoCreate, a message for a topic that does
// not exist creates it with the given defaults.
func NewRouter(engine Engine, defaults TopicConfig, autoCreate bool) *Router {
	return &Router{engine: engine, defaults: defaults, autoCreate: autoCreate}
}

// Defaults returns the settings that a new topic starts from.
func (r *Router) Defaults() TopicConfig { return r.defaults }

// destination is one topic's part in a request.
type destination struct {
	topic   Topic
	exists  bool
	keyless int32 // the partition of this request's keyless events, once chosen
}

// Route returns one append for each message, in order. One bad message refuses
// them all, and before any topic is created.
func (r *Router) Route(ctx context.Context, messages []Message) ([]Append, error) {
	destinations := make(map[string]*destination, 1)
	for i := range messages {
		m := &messages[i]
		d := destinations[m.Topic]
		if d == nil {
			var err error
			if d, err = r.find(ctx, m.Topic); err != nil {
				return nil, err
			}
			destinations[m.Topic] = d
		}
		if err := check(i, m, &d.topic); err != nil {
			return nil, err
		}
	}

	now := time.Now()
	appends := make([]Append, len(messages))
	withoutID := 0
	for i := range messages {
		m, a := &messages[i], &appends[i]
		d := destinations[m.Topic]
		if !d.exists {
			topic, err := EnsureTopic(ctx, r.engine, m.Topic, r.defaults)
			if err != nil {
				return nil, err
			}
			d.topic, d.exists = topic, true
		}
		a.Partition = Partition{Topic: d.topic.ID, Index: r.partition(m, d)}
		a.Event = m.Event
		if a.Event.Time.IsZero() {
			a.Event.Time = now
		}
		if a.Event.ID == "" {
			withoutID++
		} else if d.topic.Config.DedupWindow > 0 {
			a.Dedup = DedupStrict
		}
	}
	if withoutID > 0 {
		assignIDs(appends, withoutID, now)
	}
	return appends, nil
}

func (r *Router) find(ctx context.Context, name string) (*destination, error) {
	if err := CheckName("topic", name); err != nil {
		return nil, err
	}
	topic, err := r.engine.Topic(ctx, name)
	switch {
	case err == nil:
		return &destination{topic: topic, exists: true, keyless: AnyPartition}, nil
	case CodeOf(err) != CodeTopicNotFound:
		return nil, err
	case !r.autoCreate:
		return nil, Errorf(CodeTopicNotFound, "topic %q does not exist and auto-create is off; create it with PUT /v1/topics/%s", name, name)
	}
	return &destination{topic: Topic{Name: name, Config: r.defaults}, keyless: AnyPartition}, nil
}

func check(i int, m *Message, topic *Topic) error {
	e, config := &m.Event, &topic.Config
	switch {
	case len(e.ID) > MaxIDBytes:
		return Errorf(CodeInvalidEvent, "event %d: id is %d bytes long; the limit is %d", i, len(e.ID), MaxIDBytes)
	case m.Partition < AnyPartition || m.Partition >= config.Partitions:
		return Errorf(CodeInvalidEvent, "event %d: partition %d does not exist; topic %q has partitions 0 to %d",
			i, m.Partition, topic.Name, config.Partitions-1)
	case e.Size() > config.MaxEventBytes:
		return Errorf(CodeTooLarge, "event %d is %d bytes; topic %q accepts up to %d (its max_event_bytes)",
			i, e.Size(), topic.Name, config.MaxEventBytes)
	case config.Compact && e.Key == nil:
		return Errorf(CodeInvalidEvent, "event %d has no key; topic %q is compacted, so every event needs one", i, topic.Name)
	}
	for _, h := range e.Headers {
		if h.Name == "ce_id" || h.Name == "ce_type" {
			return Errorf(CodeInvalidEvent, "event %d: header %q is where Weir stores the event's %s; use the field %q instead",
				i, h.Name, h.Name[3:], h.Name[3:])
		}
	}
	return nil
}

func (r *Router) partition(m *Message, d *destination) int32 {
	switch {
	case m.Partition != AnyPartition:
		return m.Partition
	case m.Event.Key != nil:
		return PartitionFor(m.Event.Key, d.topic.Config.Partitions)
	case d.keyless == AnyPartition:
		d.keyless = int32(r.nextTurn(d.topic.ID) % uint32(d.topic.Config.Partitions))
	}
	return d.keyless
}

func (r *Router) nextTurn(topic TopicID) uint32 {
	return r.turns[binary.BigEndian.Uint16(topic[:])].Add(1) - 1
}

// EnsureTopic returns the named topic, creating it with config if it is missing.
func EnsureTopic(ctx context.Context, engine Engine, name string, config TopicConfig) (Topic, error) {
	topic, err := engine.Topic(ctx, name)
	if CodeOf(err) == CodeTopicNotFound {
		topic, err = engine.CreateTopic(ctx, name, config)
	}
	if CodeOf(err) == CodeTopicExists { // someone else was quicker
		return engine.Topic(ctx, name)
	}
	return topic, err
}
