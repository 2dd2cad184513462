package enrich

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eventweir/weir/alerts/enrich/internal/lookup"
	"github.com/eventweir/weir/alerts/internal/rawjson"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/filter"
)

const (
	maxBatchEvents = 2000
	maxBatchBytes  = 4 << 20
	// maxBatchTime is when a batch that waits on lookups commits what it has.
	maxBatchTime = 200 * time.Millisecond

	joinsMember = "joins"
)

// batch gathers the results of one delivery. It stores nothing, but changes the windows in memory.
type batch struct {
	plan       *plan
	output     broker.Topic
	edit       *edit    // nil without table joins
	windows    *windows // nil without any
	references map[string]*reference
	parser     rawjson.Parser
	began      time.Time
	// answers spares a repeated lookup. Each is newer than every event in the batch.
	answers map[question]answer

	ack     groups.Ack
	appends []broker.Append
	bytes   int
	dropped int64
}

type question struct{ join, key string }

type answer struct {
	row []byte
	err error
}

var errDropped = errors.New("a join drops the event")

func (b *batch) full() bool {
	return b.bytes >= maxBatchBytes || len(b.answers) > 0 && time.Since(b.began) >= maxBatchTime
}

// add decides an event's fate. An error is no fault of the event, and ends the batch.
func (b *batch) add(ctx context.Context, e *groups.Event) error {
	at := e.Position()
	switch err := b.enrich(ctx, e); {
	case isBadEvent(err):
		b.ack.Reject, b.ack.Reasons[at] = append(b.ack.Reject, at), err.Error()
		return nil
	case errors.Is(err, errDropped):
		b.dropped++
	case err != nil:
		return err
	}
	b.ack.Only = append(b.ack.Only, at)
	return nil
}

func (b *batch) enrich(ctx context.Context, e *groups.Event) error {
	value, entrants := b.parser.Object(e.Value), []entrant(nil)
	if b.windows != nil {
		entrants = b.windows.pass(e)
	}
	if b.edit != nil && !e.Redriven {
		if err := b.edit.apply(&e.Record, value); err != nil {
			return err
		}
	}
	subject := filter.NewEvent(e.Topic, e.Partition, &e.Record)
	if b.plan.filter != nil {
		selected, err := b.plan.filter.Matches(subject)
		if err != nil {
			return badEventf("filter: %w", err)
		}
		if !selected {
			return nil
		}
	}
	switch {
	case e.Key == nil && b.output.Config.Compact:
		return badEventf("the event has no key, and topic %q is compacted", b.output.Name)
	case e.Value == nil: // a tombstone passes as it is
		b.emit(e, nil)
		return nil
	case value == nil:
		return badEventf("the value is not a JSON object")
	}
	value, err := b.withJoins(ctx, value, subject)
	if err == nil && b.windows != nil {
		value, err = b.withWindows(e, value, subject, entrants)
	}
	if err == nil {
		b.emit(e, value.Encode())
	}
	return err
}

// attached returns what an earlier enricher has put in a member of the value.
func (b *batch) attached(value rawjson.Object, member string) (earlier rawjson.Object, err error) {
	if text := value.Get(member); !rawjson.IsNull(text) {
		if earlier = b.parser.Object(text); earlier == nil {
			return nil, badEventf("the value already has a member %q, which is not an object", member)
		}
	}
	return earlier, nil
}

func (b *batch) withJoins(ctx context.Context, value rawjson.Object, subject *filter.Event) (rawjson.Object, error) {
	if len(b.plan.joins) == 0 && b.windows != nil {
		return value, nil
	}
	joins, err := b.attached(value, joinsMember)
	if err != nil {
		return nil, err
	}
	for i := range b.plan.joins {
		j := &b.plan.joins[i]
		row, err := b.join(ctx, j, subject)
		if err != nil {
			return nil, fmt.Errorf("join %q: %w", j.Name, err)
		}
		if joins = joins.With(j.Name, row); i < len(b.plan.joins)-1 || b.windows != nil {
			subject.Attach(joinsMember, j.Name, row)
		}
	}
	return value.With(joinsMember, joins.Encode()), nil
}

func (b *batch) join(ctx context.Context, j *join, subject *filter.Event) (row []byte, err error) {
	key, err := j.key.Eval(subject)
	if err != nil {
		return nil, badEventf("key: %w", err)
	}
	switch parts := keyParts(&b.parser, key); {
	case parts == nil:
	case j.Table != "":
		row, err = b.edit.row(j.Table, keyText(key, parts))
	case j.Topic != "":
		row, err = b.references[j.Topic].row(keyText(key, parts))
	default:
		row, err = b.ask(ctx, j, key, parts)
	}
	switch {
	case err != nil || !rawjson.IsNull(row):
		return row, err
	case j.Missing == MissingDrop:
		return nil, errDropped
	case j.Missing == MissingDeadLetter && key == nil:
		return nil, badEventf("the event has nothing at %s", j.Key)
	case j.Missing == MissingDeadLetter:
		return nil, badEventf("there is no row with the key %.200s", key)
	}
	return nil, nil
}

func (b *batch) ask(ctx context.Context, j *join, key []byte, parts []string) ([]byte, error) {
	q := question{j.Name, string(key)}
	a, asked := b.answers[q]
	if !asked {
		if a.row, a.err = j.remote.Get(ctx, parts); errors.Is(a.err, lookup.ErrKey) {
			a.err = badEvent{a.err}
		}
		b.answers[q] = a
		b.bytes += len(a.row)
	}
	return a.row, a.err
}

func (b *batch) emit(e *groups.Event, value []byte) {
	out := broker.Append{Partition: broker.Partition{Topic: b.output.ID}, Event: e.Event}
	out.Event.Value, out.Event.JSON = value, false
	if partitions := b.output.Config.Partitions; e.Key != nil {
		out.Partition.Index = broker.PartitionFor(e.Key, partitions)
	} else {
		out.Partition.Index = e.Partition % partitions
	}
	b.appends, b.bytes = append(b.appends, out), b.bytes+out.Event.Size()
}

// withoutTwins leaves out the dead letters of events that a delivery holds
// besides. An acknowledgement names both alike, so they share one fate.
func withoutTwins(events []groups.Event) []groups.Event {
	if !slices.ContainsFunc(events, func(e groups.Event) bool { return e.Redriven }) {
		return events
	}
	held := map[groups.Position]bool{}
	for i := range events {
		if !events[i].Redriven {
			held[events[i].Position()] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(events), func(e groups.Event) bool {
		twin := e.Redriven && held[e.Position()]
		held[e.Position()] = true
		return twin
	})
}
