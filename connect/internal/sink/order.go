package sink

import (
	"cmp"
	"context"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// Rank is an event's place in an order that spans partitions.
type Rank struct{ Major, Minor uint64 }

// Compare orders ranks as cmp.Compare does.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(cmp.Compare(r.Major, other.Major), cmp.Compare(r.Minor, other.Minor))
}

// rankAfter keeps a partition in its own order: a record with no rank, or a lower
// one than its predecessor, shares that one's.
func (l *Loop) rankAfter(previous Rank, r *broker.Record) Rank {
	if rank, ok := l.Order(r); ok && rank.Compare(previous) > 0 {
		return rank
	}
	return previous
}

// merge sorts a delivery by rank, and leaves out the events that must wait for one
// which it does not hold. It also returns the records that come next.
func (l *Loop) merge(ctx context.Context, events []groups.Event, group *groups.Description) (ready []groups.Event, ahead []broker.Record, err error) {
	type tail struct {
		rank Rank
		next int64
	}
	tails, ranks := map[broker.Partition]tail{}, make([]Rank, len(events))
	for i := range events {
		if e := &events[i]; !e.Redriven { // which go first
			if len(group.Offsets) > 1 {
				ranks[i] = l.rankAfter(tails[partitionOf(e)].rank, &e.Record)
			}
			tails[partitionOf(e)] = tail{ranks[i], e.Offset + 1}
		}
	}
	var horizon *Rank
	for _, o := range group.Offsets {
		p := broker.Partition{Topic: o.TopicID, Index: o.Partition}
		next, err := l.peek(ctx, p, max(tails[p].next, o.Committed), o.End)
		if err != nil {
			return nil, nil, err
		}
		if len(next) > 0 {
			ahead = append(ahead, next...)
			if rank := l.rankAfter(tails[p].rank, &next[0]); horizon == nil || rank.Compare(*horizon) < 0 {
				horizon = &rank
			}
		}
	}
	if len(group.Offsets) == 1 {
		return events, ahead, nil
	}

	order, waiting := make([]int, 0, len(events)), map[broker.Partition]bool{}
	for i := range events {
		if horizon == nil || ranks[i].Compare(*horizon) <= 0 {
			order = append(order, i)
		} else if _, ranked := l.Order(&events[i].Record); ranked && events[i].Value != nil && !waiting[partitionOf(&events[i])] {
			ahead, waiting[partitionOf(&events[i])] = append(ahead, events[i].Record), true
		}
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(ranks[i].Compare(ranks[j]), i-j) })
	ready = make([]groups.Event, len(order))
	for n, i := range order {
		ready[n] = events[i]
	}
	return ready, ahead, nil
}

// peek returns a partition's records with a rank in [from, end), up to the first that is
// no tombstone, as far as they are near. It looks into an open transaction too: that may
// be a commit which shows on other partitions already.
func (l *Loop) peek(ctx context.Context, p broker.Partition, from, end int64) (ranked []broker.Record, _ error) {
	const nearRecords, nearBytes = 16, 64 << 10
	fetch := broker.Fetch{Partition: p, Offset: from, MaxRecords: nearRecords, MaxBytes: nearBytes}
	for seen := 0; fetch.Offset < end && seen < nearRecords; {
		fetched, err := l.Engine.Fetch(ctx, fetch)
		if err != nil {
			return nil, err
		}
		for i := range fetched.Records {
			if _, ok := l.Order(&fetched.Records[i]); ok {
				if ranked = append(ranked, fetched.Records[i]); fetched.Records[i].Value != nil {
					return ranked, nil
				}
			}
		}
		switch seen += len(fetched.Records); {
		case fetched.Next > fetch.Offset:
			fetch.Offset = fetched.Next
		case fetch.Isolation == broker.ReadCommitted:
			fetch.Isolation = broker.ReadUncommitted
		default:
			return ranked, nil
		}
	}
	return ranked, nil
}

func partitionOf(e *groups.Event) broker.Partition {
	return broker.Partition{Topic: e.TopicID, Index: e.Partition}
}
