package groups

import (
	"context"
	"math"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// redrive lets a group read its own letters in a dead-letter topic, up to an
// offset in each partition. Nothing is copied, so no other group sees them twice.
type redrive struct {
	Topic string         `json:"topic"`
	ID    broker.TopicID `json:"id"`
	Until []int64        `json:"until"`
}

// Redrive hands up to limit of the group's dead letters back to it, oldest
// first, or with 0 all that it has not been handed yet. It returns how many.
func (c *Coordinator) Redrive(ctx context.Context, name string, limit int) (redriven int, err error) {
	if limit < 0 {
		return 0, broker.Errorf(broker.CodeInvalidRequest, "max is %d; give a positive number, or leave it out for all", limit)
	} else if limit == 0 {
		limit = math.MaxInt
	}
	err = c.withExisting(ctx, name, func(g *group) error {
		redriven, err = g.redrive(limit)
		return err
	})
	return redriven, err
}

func (g *group) redrive(limit int) (int, error) {
	if err := g.reclaim(); err != nil {
		return 0, err
	}
	name := g.settings.deadLetter(g.name)
	topic, bounds, err := g.lookUp(name)
	if err != nil {
		return 0, err
	}
	next := g.record
	next.redrives = slices.Clone(next.redrives)
	r := redrive{Topic: name, ID: topic.ID, Until: make([]int64, len(bounds))}
	if i := slices.IndexFunc(next.redrives, func(old redrive) bool { return old.Topic == name }); i >= 0 {
		if next.redrives[i].ID == r.ID {
			copy(r.Until, next.redrives[i].Until)
		}
		next.redrives = slices.Delete(next.redrives, i, i+1)
	}
	next.redrives = append(next.redrives, r)

	found := 0
	for i, b := range bounds {
		fetch := broker.Fetch{Partition: broker.Partition{Topic: r.ID, Index: int32(i)}, MaxRecords: MaxEvents, MaxBytes: 1 << 20}
		for r.Until[i] < b.Stable && found < limit {
			fetch.Offset = r.Until[i]
			fetched, err := g.engine.Fetch(g.ctx, fetch)
			if err != nil {
				return 0, err
			}
			r.Until[i] = fetched.Next
			for _, record := range fetched.Records {
				if _, ours := g.ownDeadLetter(&record); ours {
					if found++; found == limit {
						r.Until[i] = record.Offset + 1
						break
					}
				}
			}
		}
	}
	if found == 0 {
		return 0, nil
	}
	if err := g.save(next, broker.Commit{}); err != nil {
		return 0, err
	}
	g.subscribe()
	return found, nil
}

// ownDeadLetter tells the group's letters from those of others, an earlier group
// of the same name among them.
func (g *group) ownDeadLetter(r *broker.Record) (deadLetter, bool) {
	letter, ok := readDeadLetter(r)
	return letter, ok && letter.group == g.name && r.Received.UnixMilli() >= g.createdMs
}

// redriveBounds cuts a dead-letter topic's bounds off where its redrive ends.
func (g *group) redriveBounds(c *machine.Cursor, b broker.Bounds) broker.Bounds {
	var until int64
	for _, r := range g.redrives {
		if r.ID == c.ID.Topic && int(c.ID.Index) < len(r.Until) {
			until = r.Until[c.ID.Index]
		}
	}
	return broker.Bounds{Start: min(b.Start, until), Stable: min(b.Stable, until), End: min(b.End, until)}
}

// restoreOrigins makes redriven events look as they first did, and returns the
// names under which the consumer will know them.
func restoreOrigins(selection *machine.Selection, events []Event) (origins map[machine.Place]Position) {
	for i := range events {
		item, e := selection.Item(i), &events[i]
		if !item.Cursor.Redrive {
			continue
		}
		if origins == nil {
			origins = map[machine.Place]Position{}
		}
		letter, _ := readDeadLetter(&e.Record) // it was screened
		origins[item.Place], e.Redriven = letter.origin, true
		e.Event, e.Topic, e.Partition, e.Offset = letter.event, letter.origin.Topic, letter.origin.Partition, letter.origin.Offset
	}
	return origins
}
