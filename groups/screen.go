package groups

import (
	"cmp"
	"hash/maphash"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
	"github.com/eventweir/weir/internal/watch"
)

// keySeed only has to last as long as leases do.
var keySeed = maphash.MakeSeed()

// screen describes to the machine the records that the group wants: not those
// that its filter refuses or that it has processed, nor others' dead letters.
func (g *group) screen(c *machine.Cursor, fetched *broker.Fetched, isolation broker.Isolation) ([]machine.Arrival, error) {
	arrivals := make([]machine.Arrival, 0, len(fetched.Records))
	for i := range fetched.Records {
		record := &fetched.Records[i]
		a := machine.Arrival{
			Offset: record.Offset, Size: record.Size(),
			Tentative: isolation == broker.ReadUncommitted && (record.Txn != 0 || record.Offset >= fetched.Bounds.Stable),
		}
		if c.Redrive {
			letter, ours := g.ownDeadLetter(record)
			if !ours {
				continue
			}
			a.Home = g.cursorAt(letter.origin.Topic, letter.origin.Partition)
			watch.Notify(g.wake) // it may be for a member whose poll has had its turn
		} else if !g.matches(c, record) {
			continue
		}
		home := cmp.Or(a.Home, c)
		if g.settings.SkipDuplicates > 0 {
			a.ID = g.processedID(home.ID.Topic, &record.Event)
		}
		if g.settings.Order == OrderKey && record.Key != nil {
			a.Key = maphash.Bytes(keySeed, record.Key) ^ maphash.String(keySeed, home.Topic) | 1
		}
		arrivals = append(arrivals, a)
	}
	if g.settings.SkipDuplicates == 0 {
		return arrivals, nil
	}
	return g.withoutProcessed(arrivals)
}

// matches passes an event on which the filter fails, since skipping it would
// lose it in silence.
func (g *group) matches(c *machine.Cursor, record *broker.Record) bool {
	if g.filter == nil {
		return true
	}
	var match bool
	record, err := g.Decoded(g.ctx, c.Topic, record)
	if err == nil {
		match, err = g.filter.Match(c.Topic, c.ID.Index, record)
	}
	if err != nil && time.Since(g.filterWarned) > time.Minute {
		g.filterWarned = time.Now()
		g.logger.Warn("the filter failed on an event, so the event is delivered",
			"topic", c.Topic, "partition", c.ID.Index, "offset", record.Offset, "error", err)
	}
	return match || err != nil
}
