package groups

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
	"github.com/eventweir/weir/internal/watch"
)

// Put creates a group or changes its settings. Change sees the defaults or the
// present settings. A change of topics, order, filter or SkipDuplicates voids
// the group's leases.
func (c *Coordinator) Put(ctx context.Context, name string, change func(*Settings)) (d Description, created bool, err error) {
	err = c.with(ctx, name, func(g *group) error {
		if err := g.reclaim(); err != nil {
			return err
		}
		created = !g.exists
		settings := g.draftSettings()
		pushed := settings.Push.URL != ""
		change(&settings)
		if err := g.configure(settings); err != nil {
			return err
		}
		if pushed || settings.Push.URL != "" {
			watch.Notify(g.changed)
		}
		d, err = g.describe()
		return err
	})
	return d, created, err
}

// draftSettings returns a copy of the group's settings to change, or the defaults if it is new.
func (g *group) draftSettings() Settings {
	if !g.exists {
		return defaultSettings()
	}
	settings := g.settings
	settings.Topics = slices.Clone(settings.Topics)
	return settings
}

// configure stores settings, and creates the group if it is new.
func (g *group) configure(settings Settings) error {
	settings.Topics = topicSet(settings.Topics)
	compiled, err := settings.compileFilter()
	if err := cmp.Or(settings.validate(g.name), err); err != nil {
		return err
	}
	if settings.SkipDuplicates > 0 && g.opts.Seen == nil {
		return broker.Errorf(broker.CodeInvalidConfig, "skip_duplicates needs a deduplication cache, and this coordinator has none")
	}
	if !g.exists {
		done, err := g.admitGroup(g.ctx, g.name)
		if err != nil {
			return err
		}
		defer done()
	}

	next := record{settings: settings, salt: cmp.Or(g.salt, rand.Text()), createdMs: cmp.Or(g.createdMs, g.opts.Clock.Now().UnixMilli())}
	if next.kafka = g.loan() != nil; next.kafka && (!g.exists || g.lentMs != 0) {
		next.lentMs = g.opts.Clock.Now().UnixMilli()
	}
	next.redrives = slices.DeleteFunc(slices.Clone(g.redrives), func(r redrive) bool { return slices.Contains(settings.Topics, r.Topic) })
	var commit broker.Commit
	before := g.settings
	if before.rereads(&settings) && !next.kafka {
		g.awaitWrites()
		if err := g.moveTopics(&commit, next); err != nil {
			return err
		}
	}
	if err := g.save(next, commit); err != nil {
		return err
	}
	if g.filter = compiled; before.rereads(&settings) {
		g.reset()
	}
	if before.SkipDuplicates > 0 && settings.SkipDuplicates == 0 {
		g.dropProcessedTopic()
	}
	g.machine.Config = settings.machineConfig()
	for e := g.waiters.Front(); e != nil; {
		w := e.Value.(*waiter)
		e = e.Next()
		if err := g.checkPush(w); err != nil {
			g.answer(w, Delivery{}, err)
		}
	}
	return nil
}

// moveTopics adds to a commit the first offsets of the topics that the group
// gains, and the removal of its progress in those it loses.
func (g *group) moveTopics(commit *broker.Commit, next record) error {
	settings := next.settings
	var start Point
	if !g.exists {
		start = settings.Start
	}
	var first broker.Commit
	keep := map[broker.TopicID]bool{}
	for _, r := range next.redrives {
		keep[r.ID] = true
	}
	for _, name := range settings.Topics {
		topic, bounds, err := g.lookUp(name)
		if err != nil {
			return err
		}
		if keep[topic.ID] = slices.Contains(g.settings.Topics, name); keep[topic.ID] {
			continue
		}
		for i, b := range bounds {
			p := broker.Partition{Topic: topic.ID, Index: int32(i)}
			offset, err := g.offsetAt(p, b, start)
			if err != nil {
				return err
			}
			if offset > 0 {
				g.putProgress(&first, p, machine.Progress{Committed: offset})
			}
		}
	}
	err := g.forgetProgress(commit, keep)
	commit.Offsets, commit.State = append(commit.Offsets, first.Offsets...), append(commit.State, first.State...)
	return err
}

// Delete removes a group and its progress. Its waiting polls fail.
func (c *Coordinator) Delete(ctx context.Context, name string) error {
	return c.withExisting(ctx, name, func(g *group) error {
		if err := g.checkNotLent(); err != nil {
			return err
		}
		return g.remove()
	})
}

func (g *group) remove() error {
	g.awaitWrites()
	commit := broker.Commit{State: []broker.State{{Key: g.settingsKey()}}}
	if err := cmp.Or(g.forgetProgress(&commit, nil), g.forgetKafkaState(&commit)); err != nil {
		return err
	}
	if err := g.commit(commit); err != nil {
		return err
	}
	g.exists = false
	g.shown.Store(nil)
	g.dropProcessedTopic()
	if g.settings.Push.URL != "" {
		watch.Notify(g.changed)
	}
	return nil
}
