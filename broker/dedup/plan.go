package dedup

import (
	"time"

	"github.com/eventweir/weir/broker"
)

// plan decides which of a commit's appends are duplicates. It does no I/O.
// An append is named by its index in the commit.
type plan struct {
	appends []broker.Append
	txn     broker.TxnID
	parts   []*part
	// mayRepeat is false if all of the keys differ.
	mayRepeat bool
	// stored holds the appends that are in the log already.
	stored map[int]broker.Placement
	// repeats maps an append to the earlier one in the commit that has its id.
	repeats map[int]int
}

// part is one topic's share of the ids in a commit.
type part struct {
	topic   broker.TopicID
	appends []int
	keys    []key // keys[n] belongs to appends[n]

	// notBeforeMillis is the least arrival that replaces the aborted entries of keys.
	notBeforeMillis int64
}

func hasIDs(appends []broker.Append) bool {
	for i := range appends {
		if appends[i].Dedup != broker.DedupOff {
			return true
		}
	}
	return false
}

func newPlan(appends []broker.Append, txn broker.TxnID) *plan {
	p := &plan{appends: appends, txn: txn}
	parts := make(map[broker.TopicID]*part)
	var current *part
	for i := range appends {
		a := &appends[i]
		if a.Dedup == broker.DedupOff {
			continue
		}
		topic := a.Partition.Topic
		if current == nil || current.topic != topic {
			current = parts[topic]
		}
		if current == nil {
			current = &part{topic: topic}
			if len(p.parts) == 0 { // usually the only one
				current.appends, current.keys = make([]int, 0, len(appends)), make([]key, 0, len(appends))
			}
			parts[topic], p.parts = current, append(p.parts, current)
		}
		current.appends = append(current.appends, i)
		current.keys = append(current.keys, keyOf(topic, &a.Event))
	}
	return p
}

// keys returns the keys of every part.
func (p *plan) keys() []key {
	if len(p.parts) == 1 {
		return p.parts[0].keys
	}
	var keys []key
	for _, part := range p.parts {
		keys = append(keys, part.keys...)
	}
	return keys
}

// findDuplicates notes the appends of a part that must not be stored again, or
// fails at the first that is in conflict.
func (p *plan) findDuplicates(part *part, stored found) error {
	part.notBeforeMillis = stored.latestAbortedMillis
	firsts := make(map[key]int)
	for n, k := range part.keys {
		i := part.appends[n]
		if p.appends[i].Dedup == broker.DedupIndexOnly {
			continue
		}
		var err error
		if e, ok := stored.holders[k]; ok {
			err = p.noteStored(i, e)
		} else if first, ok := firsts[k]; ok {
			err = p.noteRepeat(i, first)
		} else if p.mayRepeat {
			firsts[k] = i
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) noteStored(i int, e holder) error {
	a := &p.appends[i]
	if e.pending && e.txn != p.txn {
		return broker.Errorf(broker.CodeIDPending,
			"event %d: id %q is held by a transaction that is still open; retry when that has committed or aborted", i, a.Event.ID)
	}
	if a.Dedup == broker.DedupStrict && fingerprintOf(&a.Event) != e.fingerprint {
		return broker.Errorf(broker.CodeIDConflict,
			"event %d: id %q is already stored at partition %d, offset %d, with another key or value; give each event its own id",
			i, a.Event.ID, e.partition, e.offset)
	}
	if p.stored == nil {
		p.stored = make(map[int]broker.Placement)
	}
	p.stored[i] = broker.Placement{Partition: e.partition, Offset: e.offset}
	return nil
}

func (p *plan) noteRepeat(i, first int) error {
	a := &p.appends[i]
	if a.Dedup == broker.DedupStrict && fingerprintOf(&a.Event) != fingerprintOf(&p.appends[first].Event) {
		return broker.Errorf(broker.CodeIDConflict,
			"event %d: id %q is also the id of event %d, which has another key or value; give each event its own id",
			i, a.Event.ID, first)
	}
	if p.repeats == nil {
		p.repeats = make(map[int]int)
	}
	p.repeats[i] = first
	return nil
}

func (p *plan) duplicates() int { return len(p.stored) + len(p.repeats) }

func (p *plan) isDuplicate(i int) bool {
	_, stored := p.stored[i]
	_, repeats := p.repeats[i]
	return stored || repeats
}

// fresh returns the appends that are to be stored.
func (p *plan) fresh() []broker.Append {
	if p.duplicates() == 0 {
		return p.appends
	}
	fresh := make([]broker.Append, 0, len(p.appends)-p.duplicates())
	for i := range p.appends {
		if !p.isDuplicate(i) {
			fresh = append(fresh, p.appends[i])
		}
	}
	return fresh
}

// remainder returns what is left of c to commit, and reports whether that is anything.
func (p *plan) remainder(c broker.Commit) (broker.Commit, bool) {
	c.Appends, c.Acks = p.fresh(), broker.AcksAll
	return c, len(c.Appends) > 0 || len(c.Offsets) > 0 || len(c.State) > 0 || c.Owner != nil || c.Txn != 0
}

// placements places every append, given where the fresh ones were stored.
func (p *plan) placements(fresh []broker.Placement) []broker.Placement {
	if p.duplicates() == 0 {
		return fresh
	}
	all := make([]broker.Placement, len(p.appends))
	for i := range all {
		if placement, ok := p.stored[i]; ok {
			all[i] = placement
		} else if first, ok := p.repeats[i]; ok {
			all[i] = all[first]
		} else {
			all[i], fresh = fresh[0], fresh[1:]
			continue
		}
		all[i].Duplicate = true
	}
	return all
}

// items returns what the commit adds to a part's index.
func (p *plan) items(part *part, placements []broker.Placement, now time.Time) []item {
	items := make([]item, 0, len(part.keys))
	for n, i := range part.appends {
		if placement := placements[i]; !placement.Duplicate {
			items = append(items, item{part.keys[n], entry{
				arrivalMillis: max(now.UnixMilli(), part.notBeforeMillis),
				offset:        placement.Offset,
				fingerprint:   fingerprintOf(&p.appends[i].Event),
				txn:           p.txn,
				partition:     placement.Partition,
			}})
		}
	}
	return items
}
