package history

import (
	"cmp"
	"slices"
)

// checker is a history with the indexes that the checks share.
type checker struct {
	*History
	violations []Violation

	events  map[string]*fate // by value
	valueAt map[Position]string
	logs    map[Partition]*Log
	// committed holds, in order, each record that was acknowledged or read. It
	// is the partition as it would be without retention and compaction.
	committed map[Partition][]Record
	// latest is the offset of each key's last record in the final logs.
	latest map[topicKey]int64
}

type topicKey struct{ topic, key string }

// fate is what became of one event.
type fate struct {
	*Event
	write *Write
	at    *Position // where it was first said or seen to be
	read  bool      // by anyone
	final bool      // it is in a final log
}

// committed reports whether the event is known to have been stored for good.
func (f *fate) committed() bool { return f.read || f.write.Outcome == Acknowledged }

// newChecker indexes a history, and reports what stands in the way of that: an
// offset with two values, a value with two offsets, a value from nowhere.
func newChecker(h *History) *checker {
	c := &checker{
		History: h, events: map[string]*fate{}, valueAt: map[Position]string{},
		logs: map[Partition]*Log{}, committed: map[Partition][]Record{}, latest: map[topicKey]int64{},
	}
	for i := range h.Writes {
		w := &h.Writes[i]
		for j := range w.Events {
			f := &fate{Event: &w.Events[j], write: w}
			c.events[f.Value] = f
			for _, at := range f.Told {
				c.place(f, at)
			}
		}
	}
	for i := range h.Logs {
		log := &h.Logs[i]
		c.logs[log.Partition] = log
		c.observe(log.Records, true)
		for _, r := range log.Records {
			c.latest[topicKey{r.Topic, r.Key}] = r.Offset
		}
	}
	for _, r := range h.Reads {
		c.observe(r.Records, false)
	}
	for _, p := range h.Polls {
		c.observe(p.Records, false)
	}

	for _, f := range c.events {
		if f.at != nil && f.committed() {
			c.committed[f.at.Partition] = append(c.committed[f.at.Partition], Record{*f.at, f.Key, f.Value})
		}
	}
	for _, records := range c.committed {
		slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	return c
}

func (c *checker) observe(records []Record, final bool) {
	for _, r := range records {
		f := c.events[r.Value]
		if f == nil || f.Topic != r.Topic || f.Key != r.Key {
			c.report(NothingInvented, "nobody wrote %q with the key %q, read at %s", r.Value, r.Key, r.Position)
			continue
		}
		f.read, f.final = true, f.final || final
		c.place(f, r.Position)
	}
}

func (c *checker) place(f *fate, at Position) {
	if other, taken := c.valueAt[at]; taken && other != f.Value {
		c.report(OneValuePerOffset, "%s holds both %q and %q", at, other, f.Value)
	}
	c.valueAt[at] = f.Value
	if f.at == nil {
		f.at = &at
	} else if *f.at != at {
		c.report(NoValueTwice, "%q is at both %s and %s", f.Value, f.at, at)
	}
}

// between returns the committed records of a partition at the offsets [from, to).
func (c *checker) between(p Partition, from, to int64) []Record {
	records := c.committed[p]
	find := func(offset int64) int {
		i, _ := slices.BinarySearchFunc(records, offset, func(r Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
		return i
	}
	return records[find(from):find(max(from, to))]
}

// removable reports whether retention or compaction can explain an event's
// absence from the final logs. With no position to go by, it gives them the
// benefit of the doubt.
func (c *checker) removable(f *fate) bool {
	latest, keyIsThere := c.latest[topicKey{f.Topic, f.Key}]
	if f.at == nil {
		return slices.ContainsFunc(c.Logs, func(log Log) bool {
			return log.Topic == f.Topic && (log.Trimmed && log.Start > 0 || log.Compacted && keyIsThere)
		})
	}
	log := c.logs[f.at.Partition]
	return log != nil && (log.Trimmed && f.at.Offset < log.Start || log.Compacted && keyIsThere && latest > f.at.Offset)
}

// excused reports whether a position is in one of the gaps, and retention did remove it.
func (c *checker) excused(at Position, gaps []Gap) bool {
	log := c.logs[at.Partition]
	return log != nil && log.Trimmed && at.Offset < log.Start && slices.ContainsFunc(gaps, func(g Gap) bool {
		return g.Partition == at.Partition && g.From <= at.Offset && at.Offset < g.To
	})
}
