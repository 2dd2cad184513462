package groups

import (
	"context"
	"crypto/rand"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// Seek moves a group, voids its leases, and makes it forget the ids it has
// processed. Acknowledgements that it had already accepted are stored first.
func (c *Coordinator) Seek(ctx context.Context, name string, s Seek) (sought Sought, err error) {
	err = c.withExisting(ctx, name, func(g *group) error {
		sought, err = g.seek(s)
		return err
	})
	return sought, err
}

func (g *group) seek(s Seek) (Sought, error) {
	if s.DryRun {
		g.catchUp()
	} else if err := g.reclaim(); err != nil {
		return Sought{}, err
	}
	g.awaitWrites()
	if err := g.refresh(); err != nil {
		return Sought{}, err
	}
	targets, err := g.seekTargets(s)
	if err != nil {
		return Sought{}, err
	}
	var sought Sought
	var commit broker.Commit
	for c := range g.partitions {
		progress := c.Progress()
		at := Position{Topic: c.Topic, Partition: c.ID.Index, Offset: progress.Committed}
		sought.Before = append(sought.Before, at)
		if offset, moves := targets[c]; moves {
			at.Offset, progress = offset, machine.Progress{Committed: offset}
		}
		sought.After = append(sought.After, at)
		g.putProgress(&commit, c.ID, progress)
	}
	if s.DryRun {
		return sought, nil
	}
	next := g.record
	next.salt = rand.Text()
	if err := g.save(next, commit); err != nil {
		return Sought{}, err
	}
	g.reset()
	return sought, nil
}

func (g *group) seekTargets(s Seek) (map[*machine.Cursor]int64, error) {
	targets := map[*machine.Cursor]int64{}
	for i, at := range s.Offsets {
		c := g.cursorAt(at.Topic, at.Partition)
		if c == nil {
			return nil, broker.Errorf(broker.CodeInvalidRequest,
				"offsets[%d]: group %q does not read partition %d of topic %q", i, g.name, at.Partition, at.Topic)
		}
		if b := c.Bounds(); at.Offset < b.Start || at.Offset > b.End {
			return nil, broker.Errorf(broker.CodeInvalidRequest, "offsets[%d]: offset %d is outside partition %d of topic %q; give one from %d to %d",
				i, at.Offset, at.Partition, at.Topic, b.Start, b.End)
		}
		targets[c] = at.Offset
	}
	if len(targets) > 0 {
		return targets, nil
	}
	for c := range g.partitions {
		var err error
		if targets[c], err = g.offsetAt(c.ID, c.Bounds(), s.To); err != nil {
			return nil, err
		}
	}
	return targets, nil
}
