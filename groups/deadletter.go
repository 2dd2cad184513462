package groups

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// deadHeaders end the headers of a dead letter, in this order.
var deadHeaders = [...]string{
	"weir_dead_group", "weir_dead_topic", "weir_dead_partition", "weir_dead_offset", "weir_dead_attempts", "weir_dead_reason",
}

// deadLetter is an event that a group gave up on.
type deadLetter struct {
	event    broker.Event
	group    string
	origin   Position
	attempts int
	reason   string
	// lost says that the event left the log while it was leased.
	lost bool
}

func (d *deadLetter) encode() broker.Event {
	values := [len(deadHeaders)]string{
		d.group, d.origin.Topic, strconv.Itoa(int(d.origin.Partition)), strconv.FormatInt(d.origin.Offset, 10), strconv.Itoa(d.attempts), d.reason,
	}
	e := d.event
	e.Headers = slices.Clip(e.Headers)
	for i, name := range deadHeaders {
		e.Headers = append(e.Headers, broker.Header{Name: name, Value: []byte(values[i])})
	}
	if d.lost { // this also keeps readDeadLetter, and so a redrive, from taking it for an event
		e.Headers = append(e.Headers, broker.Header{Name: "weir_dead_lost", Value: []byte("true")})
	}
	return e
}

// readDeadLetter recovers the event, the group and the origin.
func readDeadLetter(r *broker.Record) (d deadLetter, ok bool) {
	own := len(r.Headers) - len(deadHeaders)
	if own < 0 || !slices.EqualFunc(r.Headers[own:], deadHeaders[:], func(h broker.Header, name string) bool { return h.Name == name }) {
		return d, false
	}
	value := func(i int) string { return string(r.Headers[own+i].Value) }
	partition, partitionErr := strconv.ParseInt(value(2), 10, 32)
	offset, offsetErr := strconv.ParseInt(value(3), 10, 64)
	d = deadLetter{event: r.Event, group: value(0), origin: Position{Topic: value(1), Partition: int32(partition), Offset: offset}}
	d.event.Headers = r.Headers[:own]
	return d, partitionErr == nil && offsetErr == nil
}

// undertaker prepares the dead letters of one write, off the group's goroutine.
type undertaker struct {
	engine       broker.Engine
	group, topic string

	// The last fetch: dead letters tend to be neighbours.
	from    broker.Partition
	records []broker.Record
}

func (u *undertaker) appends(ctx context.Context, settlements []*machine.Settlement) ([]broker.Append, error) {
	var appends []broker.Append
	var topic broker.Topic
	for _, s := range settlements {
		for _, item := range s.Dead {
			letter, err := u.letter(ctx, item.Item)
			if err == nil && topic.Name == "" {
				config := u.engine.TopicDefaults()
				config.Partitions, config.Retention = 1, broker.Forever
				topic, err = broker.EnsureTopic(ctx, u.engine, u.topic, config)
			}
			if err != nil {
				return nil, err
			}
			letter.reason = cmp.Or(item.Reason, "no reason was given")
			event := letter.encode()
			if size := event.Size(); size > topic.Config.MaxEventBytes { // Kafka would refuse it, and the group would stop
				if grown, err := u.engine.UpdateTopic(ctx, topic.ID, func(c *broker.TopicConfig) { c.MaxEventBytes = max(c.MaxEventBytes, size) }); err == nil {
					topic = grown
				}
			}
			appends = append(appends, broker.Append{
				Partition: broker.Partition{Topic: topic.ID, Index: broker.PartitionFor(letter.event.Key, topic.Config.Partitions)},
				Event:     event,
			})
		}
	}
	return appends, nil
}

// letter reads an event back. If it has left the log since it was delivered,
// the letter only says which one it was.
func (u *undertaker) letter(ctx context.Context, item machine.Item) (deadLetter, error) {
	c := item.Cursor // only its immutable fields are read here
	if u.records = from(u.records, item.Offset); u.from != c.ID || len(u.records) == 0 || u.records[0].Offset != item.Offset {
		fetched, err := u.engine.Fetch(ctx, broker.Fetch{
			Partition: c.ID, Offset: item.Offset, MaxRecords: maxStride, MaxBytes: minReadBytes, Isolation: broker.ReadUncommitted,
		})
		if err != nil && broker.CodeOf(err) != broker.CodeTopicNotFound {
			return deadLetter{}, err
		}
		u.from, u.records = c.ID, fetched.Records
	}
	letter := deadLetter{lost: true, event: broker.Event{Time: time.Now()}, origin: Position{Topic: c.Topic, Partition: c.ID.Index, Offset: item.Offset}}
	if len(u.records) > 0 && u.records[0].Offset == item.Offset {
		if earlier, ok := readDeadLetter(&u.records[0]); ok && c.Redrive {
			letter = earlier
		} else {
			letter.event, letter.lost = u.records[0].Event, false
		}
	}
	letter.group, letter.attempts = u.group, item.Attempt
	return letter, nil
}
