package groups

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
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
	var err error
	if g.opts.Decode != nil {
		record, err = g.opts.Decode(g.ctx, c.Topic, record)
	}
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

// A group that skips duplicates appends the ids it has processed to a topic of
// its own, in the commit that acknowledges them. The deduplication cache indexes
// that topic like any other, and so can be rebuilt from it.
func (g *group) processedTopicName() string { return "__weir.processed." + g.name }

// processedID includes the salt, so a seek forgets every id by changing it.
func (g *group) processedID(topic broker.TopicID, e *broker.Event) string {
	var buf [128]byte
	sum := sha256.Sum256(e.AppendIdentity(append(append(buf[:0], g.salt...), topic[:]...)))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

func (g *group) withoutProcessed(arrivals []machine.Arrival) ([]machine.Arrival, error) {
	if g.processed == (broker.TopicID{}) {
		if err := g.openProcessedTopic(); err != nil {
			return nil, err
		}
	}
	ids := make([]broker.Event, len(arrivals))
	for i, a := range arrivals {
		ids[i].ID = a.ID
	}
	seen, err := g.opts.Seen(g.ctx, g.processed, ids)
	if err != nil {
		return nil, err
	}
	fresh := arrivals[:0]
	for i, a := range arrivals {
		if !seen[i] {
			fresh = append(fresh, a)
		}
	}
	return fresh, nil
}

func (g *group) openProcessedTopic() error {
	window := func(c *broker.TopicConfig) {
		c.Retention, c.DedupWindow = g.settings.SkipDuplicates, g.settings.SkipDuplicates
	}
	config := g.engine.TopicDefaults()
	config.Partitions = 1
	window(&config)
	topic, err := broker.EnsureTopic(g.ctx, g.engine, g.processedTopicName(), config)
	if err == nil {
		topic, err = g.engine.UpdateTopic(g.ctx, topic.ID, window)
	}
	g.processed = topic.ID
	return err
}

// dropProcessedTopic is best effort: what it leaves behind, retention empties.
func (g *group) dropProcessedTopic() {
	if topic, err := g.engine.Topic(g.ctx, g.processedTopicName()); err == nil {
		_ = g.engine.DeleteTopic(g.ctx, topic.ID)
	}
}

func (g *group) processedAppends(s *machine.Settlement) []broker.Append {
	appends, now := make([]broker.Append, len(s.Processed)), time.Now()
	for i, id := range s.Processed {
		appends[i] = broker.Append{Partition: broker.Partition{Topic: g.processed}, Event: broker.Event{ID: id, Time: now}, Dedup: broker.DedupByID}
	}
	return appends
}
