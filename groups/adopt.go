package groups

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// quietPeriod is how long after a poll a group still counts as in use. A consumer
// holds nothing between an acknowledgement and its next poll.
const quietPeriod = time.Minute

// Adopt makes a group follow one that consumes elsewhere, unless it is in use
// here, which it reports as false. Change may add topics, and configure a group
// that has none. Move then edits the committed offsets of all its partitions,
// and returns state to store with them.
func (c *Coordinator) Adopt(ctx context.Context, name string, change func(*Settings), move func(map[broker.Partition]int64) ([]broker.State, error)) (adopted bool, err error) {
	err = c.with(ctx, name, func(g *group) error {
		if g.awaitWrites(); g.inUse() {
			return nil
		}
		if err := g.reclaim(); err != nil {
			return err
		}
		settings := g.draftSettings()
		adopted = true
		if change(&settings); !g.exists || !slices.Equal(topicSet(settings.Topics), g.settings.Topics) {
			if err := g.configure(settings); err != nil {
				return err
			}
		}
		return g.follow(move)
	})
	return adopted, err
}

// inUse does not count the polls of a paused group, so a push can stand by.
func (g *group) inUse() bool {
	now := g.opts.Clock.Now()
	if lent := g.loan() != nil; lent || !g.exists {
		return lent
	}
	if !g.settings.Paused {
		return g.waiters.Len() > 0 || g.machine.InUse(now) || now.Sub(g.polled) < quietPeriod
	}
	return g.machine.HasRunningLease(now)
}

func (g *group) follow(move func(map[broker.Partition]int64) ([]broker.State, error)) (err error) {
	if err := g.refresh(); err != nil {
		return err
	}
	before := map[broker.Partition]int64{}
	for c := range g.partitions {
		before[c.ID] = c.Progress().Committed
	}
	after := maps.Clone(before)
	var commit broker.Commit
	if commit.State, err = move(after); err != nil {
		return err
	}
	for c := range g.partitions {
		if offset := after[c.ID]; offset != before[c.ID] {
			if offset < 0 || offset > c.Bounds().End {
				return broker.Errorf(broker.CodeInvalidRequest, "offset %d is outside partition %d of topic %q", offset, c.ID.Index, c.Topic)
			}
			g.putProgress(&commit, c.ID, machine.Progress{Committed: offset})
		}
	}
	if len(commit.Offsets) == 0 {
		return nil
	}
	if err := g.commit(commit); err != nil {
		return err
	}
	g.reset()
	return nil
}
