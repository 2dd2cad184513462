package pgsink

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/envelope"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/groups"
)

var errUntraced = errors.New("the change is no longer in its topic, or the sink was sought back before it, so it might undo a later one; " +
	"snapshot the source table again")

// letter is a redriven change, and what the sink has met since.
type letter struct {
	change
	origin *groups.Event
	rank   sink.Rank
	// traced says that the topic still has it, and so all that followed.
	traced bool
	// superseded and fromSuperseded say that a later change has decided the whole of that row.
	superseded, fromSuperseded bool
	// patched has the rank of the later change from which each cell was taken.
	patched []sink.Rank
}

// redriven reads the batch's redriven events, which go before the rest. It keeps
// their changes from undoing later ones, which it finds by reading the topic again.
func (r *reader) redriven(ctx context.Context) ([]change, error) {
	changes := r.read(0, len(r.batch.Events), true)
	if len(changes) == 0 || r.definition.appends() {
		return changes, nil
	}
	letters := make([]*letter, len(changes))
	for i, c := range changes {
		e := &r.batch.Events[c.event]
		rank, _ := envelope.Rank(&e.Record)
		letters[i] = &letter{change: c, origin: e, rank: rank, patched: make([]sink.Rank, len(r.columns))}
	}
	if err := r.trace(ctx, r.batch.History, letters); err != nil {
		return nil, err
	}
	changes = changes[:0]
	for _, l := range letters {
		if c := l.remainder(); c.action != pass && !l.traced {
			r.batch.Reject(l.event, errUntraced)
		} else if c.action != pass {
			changes = append(changes, c)
		}
	}
	return changes, nil
}

// trace shows each letter the events that concern it.
func (r *reader) trace(ctx context.Context, history sink.History, letters []*letter) error {
	byKey, earliest := map[string][]*letter{}, letters[0].rank
	for _, l := range letters {
		if byKey[l.key] = append(byKey[l.key], l); l.action == move {
			byKey[l.fromKey] = append(byKey[l.fromKey], l)
		}
		if l.rank.Compare(earliest) < 0 {
			earliest = l.rank
		}
	}
	past := &reader{table: r.table, definition: r.definition, ignore: func([]byte) {}, prefix: r.prefix}
	for _, o := range history.Partitions(r.definition.Topics[0]) {
		origins, first := map[int64][]*letter{}, o.End
		for _, l := range letters {
			if l.origin.Partition == o.Partition {
				origins[l.origin.Offset], first = append(origins[l.origin.Offset], l), min(first, l.origin.Offset)
			}
		}
		var rank sink.Rank // a plain tombstone has that of the change before it
		var last broker.Event
		if err := history.Passed(ctx, o, 0, func(e *groups.Event) {
			previous := last
			last = e.Event
			if own, ok := envelope.Rank(&e.Record); ok {
				rank = own
			}
			for _, l := range origins[e.Offset] {
				l.traced = bytes.Equal(l.origin.Key, e.Key) && bytes.Equal(l.origin.Value, e.Value)
			}
			if e.Offset <= first && rank.Compare(earliest) <= 0 || echoes(&e.Event, &previous) {
				return
			}
			c, err := past.captured(e)
			if err != nil || c.action == pass {
				return
			}
			concerned := slices.Concat(byKey[c.key], byKey[c.fromKey])
			if c.action == truncate { // each partition has its own
				concerned = slices.DeleteFunc(slices.Clone(letters), func(l *letter) bool { return l.origin.Partition != e.Partition })
			}
			for _, l := range concerned {
				if l.precedes(e, rank) {
					l.meet(&c, rank)
				}
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

func (l *letter) precedes(e *groups.Event, rank sink.Rank) bool {
	if e.Partition == l.origin.Partition {
		return e.Offset > l.origin.Offset
	}
	return rank.Compare(l.rank) > 0
}

// meet takes in a later change. Those of different partitions may come in any order.
// A removal never stands in for the letter's own: it may have been refused too.
func (l *letter) meet(later *change, rank sink.Rank) {
	touches := func(key string) bool { return later.action == truncate || key == later.key || key == later.fromKey }
	l.fromSuperseded = l.fromSuperseded || l.action == move && later.action != remove && touches(l.fromKey)
	switch {
	case !touches(l.key), l.action == remove && later.action == remove:
	case later.action != patch || l.action == remove:
		l.superseded = true
	default: // the letter may hold the values that the patch left unchanged
		for i, cell := range later.row {
			if cell.given && rank.Compare(l.patched[i]) >= 0 {
				l.row[i], l.patched[i] = cell, rank
			}
		}
		l.kept = slices.DeleteFunc(l.kept, func(i int) bool { return l.row[i].given })
	}
}

// remainder is what is still to be done of the letter's change.
func (l *letter) remainder() change {
	c := l.change
	switch {
	case l.superseded && c.action == move && !l.fromSuperseded:
		return change{event: c.event, action: remove, row: c.from, key: c.fromKey}
	case l.superseded:
		return change{}
	case l.fromSuperseded && len(c.kept) > 0:
		c.action = patch
	case l.fromSuperseded:
		c.action = put
	}
	return c
}
