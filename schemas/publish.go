package schemas

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
)

// MaxEncodingTime bounds the validation of one request's events.
const MaxEncodingTime = 20 * time.Second

// ErrTooSlow is the failure of a request that outlasts MaxEncodingTime.
var ErrTooSlow = broker.Errorf(broker.CodeTooLarge, "validating these events takes more than %s; send fewer in a request", MaxEncodingTime)

// Binds reports whether any of the appends is for a bound topic.
func (r *Registry) Binds(appends []broker.Append) bool {
	bindings := r.Cached().bindings
	for i := 0; len(bindings) > 0 && i < len(appends); i++ {
		topic := appends[i].Partition.Topic
		if (i == 0 || topic != appends[i-1].Partition.Topic) && bindings[topic] != "" {
			return true
		}
	}
	return false
}

// Publish calls commit with the values of c's bound topics in the wire format,
// each encoded with its subject's latest version. It changes none of c's memory,
// and asks reserve for what it adds. One invalid value refuses them all.
//
// A retry must match what is stored to count as a duplicate. So if the events
// are refused or conflict, those whose ids are stored already are encoded with
// the schemas that their records have, and commit may be called a second time.
func (r *Registry) Publish(ctx context.Context, c broker.Commit, reserve func(bytes int64) error,
	commit func(context.Context, broker.Commit) ([]broker.Placement, error),
) (placements []broker.Placement, err error) {
	p := publication{Registry: r, given: c.Appends, reserve: reserve, began: time.Now()}
	used := r.Cached()
	if c.Appends, err = p.encode(ctx, used); err == nil {
		if placements, err = commit(ctx, c); broker.CodeOf(err) != broker.CodeIDConflict {
			return placements, err
		}
	} else if broker.CodeOf(err) != broker.CodeInvalidEvent {
		return nil, err
	}
	refusal := err
	current, err := r.Current(ctx) // the producer may know of a version that has yet to reach this gateway
	if err != nil {
		return nil, err
	}
	if err := p.findRetries(ctx, current); err != nil || len(p.retries) == 0 && current == used {
		return nil, cmp.Or(err, refusal)
	}
	if c.Appends, err = p.encode(ctx, current); err != nil {
		return nil, err
	}
	return commit(ctx, c)
}

type publication struct {
	*Registry
	given   []broker.Append
	reserve func(bytes int64) error
	began   time.Time
	// retries holds, by index, the schema id of each event's stored record, or 0 if
	// the value was given as it is stored.
	retries map[int]int32
}

// target is a bound topic's part in a publication.
type target struct {
	latest   Version
	writer   Writer
	maxBytes int
}

func (p *publication) encode(ctx context.Context, c *Catalog) ([]broker.Append, error) {
	appends, targets := slices.Clone(p.given), map[broker.TopicID]*target{}
	for i := range appends {
		topic, e := appends[i].Partition.Topic, &appends[i].Event
		subject := c.bindings[topic]
		if subject == "" || e.Value == nil {
			continue
		}
		var err error
		if targets[topic] == nil {
			if targets[topic], err = p.targetOf(ctx, c, topic); err != nil {
				return nil, err
			}
		}
		t := targets[topic]
		if e.Value, err = p.encodeValue(ctx, c, t, i); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			return nil, broker.Errorf(broker.CodeInvalidEvent, "event %d does not fit version %d of subject %q: %v", i, t.latest.Number, subject, err)
		}
		if e.JSON = false; e.Size() > t.maxBytes {
			return nil, broker.Errorf(broker.CodeTooLarge, "event %d is %d bytes once encoded; its topic accepts up to %d (its max_event_bytes)", i, e.Size(), t.maxBytes)
		}
		if err := cmp.Or(p.reserve(int64(cap(e.Value))), p.checkTime()); err != nil {
			return nil, err
		}
	}
	return appends, nil
}

func (p *publication) checkTime() error {
	if time.Since(p.began) > MaxEncodingTime {
		return ErrTooSlow
	}
	return nil
}

func (p *publication) targetOf(ctx context.Context, c *Catalog, id broker.TopicID) (*target, error) {
	topic, err := p.engine.TopicByID(ctx, id)
	if err != nil {
		return nil, err
	}
	t := &target{maxBytes: topic.Config.MaxEventBytes}
	if t.latest, err = c.Version(c.bindings[id], Latest, false); err != nil {
		return nil, broker.Errorf(broker.CodeInvalidEvent, "topic %q is bound to subject %q, which has no version; register one", topic.Name, c.bindings[id])
	}
	t.writer, err = p.Writer(ctx, t.latest.Schema)
	return t, err
}

// encodeValue passes a value that is in the wire format already, if it is valid
// under some version of the subject.
func (p *publication) encodeValue(ctx context.Context, c *Catalog, t *target, i int) ([]byte, error) {
	value := p.given[i].Event.Value
	if id, isRetry := p.retries[i]; isRetry && id == 0 {
		return value, nil
	} else if s := c.schemas[id]; isRetry && s != nil {
		if w, err := p.Writer(ctx, s); err == nil {
			if encoded, err := w.Encode(value, Natural, t.maxBytes); err == nil {
				return encoded, nil
			}
		}
	}
	id, data, framed := unframe(value)
	if !framed {
		return t.writer.Encode(value, Natural, t.maxBytes)
	}
	v, err := c.VersionOf(t.latest.Subject, id, true)
	if err != nil {
		return nil, err
	}
	w, err := p.Writer(ctx, v.Schema)
	if err != nil {
		return nil, err
	}
	return slices.Clip(value), w.check(data)
}

// findRetries fills retries.
func (p *publication) findRetries(ctx context.Context, c *Catalog) error {
	indexes := map[broker.TopicID][]int{}
	for i, a := range p.given {
		if topic := a.Partition.Topic; a.Dedup != broker.DedupOff && a.Event.Value != nil && c.bindings[topic] != "" && p.opts.Stored != nil {
			indexes[topic] = append(indexes[topic], i)
		}
	}
	p.retries = map[int]int32{}
	for topic, indexes := range indexes {
		events := make([]broker.Event, len(indexes))
		for n, i := range indexes {
			events[n] = p.given[i].Event
		}
		places, err := p.opts.Stored(ctx, topic, events)
		if err != nil {
			return err
		}
		if err := p.readRetries(ctx, topic, indexes, places); err != nil {
			return err
		}
	}
	return nil
}

// readRetries reads the stored records in order, since they tend to be neighbours.
func (p *publication) readRetries(ctx context.Context, topic broker.TopicID, indexes []int, places []broker.Placement) error {
	const maxRecords, maxBytes = 1024, 256 << 10
	var order []int
	for n := range places {
		if places[n].Offset >= 0 {
			order = append(order, n)
		}
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(places[a].Partition, places[b].Partition), cmp.Compare(places[a].Offset, places[b].Offset))
	})
	var records []broker.Record
	var from broker.Partition
	for k, n := range order {
		partition, offset := broker.Partition{Topic: topic, Index: places[n].Partition}, places[n].Offset
		for len(records) > 0 && records[0].Offset < offset {
			records = records[1:]
		}
		if from != partition || len(records) == 0 {
			fetched, err := p.engine.Fetch(ctx, broker.Fetch{
				Partition: partition, Offset: offset, MaxRecords: min(len(order)-k, maxRecords), MaxBytes: maxBytes, Isolation: broker.ReadUncommitted,
			})
			if err := cmp.Or(err, p.checkTime()); err != nil {
				return err
			}
			from, records = partition, fetched.Records
		}
		if len(records) == 0 || records[0].Offset != offset {
			continue
		}
		if id, _, _ := unframe(records[0].Value); slices.Equal(records[0].Value, p.given[indexes[n]].Event.Value) {
			p.retries[indexes[n]] = 0
		} else if id != 0 {
			p.retries[indexes[n]] = id
		}
	}
	return nil
}
