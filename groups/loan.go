package groups

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/eventweir/weir/broker"
)

// A group has one kind of consumer at a time. While it is on loan to Kafka clients
// they commit its offsets straight to the engine, and it refuses all else that would
// change them. Its record says that they had it last, and until a request here
// reclaims it, what is in memory is not trusted and nothing is stored from it.

// The refusals between the two kinds of consumer.
const (
	CodeKafkaGroup broker.Code = "kafka_group"
	CodeGroupInUse broker.Code = "group_in_use"
)

// KafkaPrefix begins, with a group's name and "/", the keys of the state that Kafka
// clients need beside offsets. That is removed when the group is deleted or reclaimed.
const KafkaPrefix = "group-kafka/"

// Loan is a group in the hands of Kafka clients. It holds within this process only.
type Loan struct {
	c       *Coordinator
	name    string
	members func() []Member
	// notedMs is when it last told the group that it is in use.
	notedMs atomic.Int64
}

// Lend gives Kafka clients a group, which need not exist, unless it pushes or is
// being polled. Describe will ask members for them. A group has one Loan at a time.
func (c *Coordinator) Lend(ctx context.Context, name string, members func() []Member) (*Loan, error) {
	l := &Loan{c: c, name: name, members: members}
	err := c.with(ctx, name, func(g *group) error {
		if g.exists && !g.kafka {
			if err := g.handOver(); err != nil {
				return err
			}
		}
		if err := l.noteUse(g); err != nil {
			return err
		}
		c.loans.Store(name, l)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// handOver stores an offset for every partition that lacks one. To a poll that means
// the start, but a Kafka client would take it as leave to begin at the end.
func (g *group) handOver() error {
	if g.settings.Push.URL != "" {
		return broker.Errorf(CodePushGroup, "group %q pushes its events to a URL, so Kafka clients cannot use it; give them another group", g.name)
	}
	if g.awaitWrites(); g.waiters.Len() > 0 || g.machine.InUse(g.opts.Clock.Now()) {
		return broker.Errorf(CodeGroupInUse, "group %q has consumers over HTTP, so Kafka clients cannot use it; stop those, or use another group", g.name)
	}
	if g.fault != nil {
		return g.fault
	}
	if err := g.refresh(); err != nil {
		return err
	}
	var commit broker.Commit
	for c := range g.partitions {
		g.reportGap(c) // the protocol has no way to tell its clients
		progress := c.Progress()
		progress.Committed = max(progress.Committed, c.Bounds().Start)
		commit.Offsets = append(commit.Offsets, broker.GroupOffset{Group: g.name, Partition: c.ID, Offset: progress.Committed})
		if len(progress.Runs) > 0 {
			g.logger.Warn("Kafka clients resume from the committed offset, so they will repeat any later events that were acknowledged out of order",
				"topic", c.Topic, "partition", c.ID.Index, "committed", progress.Committed)
		}
	}
	return g.changeKind(true, commit)
}

func (g *group) changeKind(kafka bool, commit broker.Commit) error {
	next := g.record
	next.kafka, next.lentMs = kafka, 0
	if err := g.save(next, commit); err != nil {
		return err
	}
	g.reset()
	return nil
}

func (g *group) loan() *Loan {
	if g.exists && !g.kafka {
		return nil
	}
	l, _ := g.loans.Load(g.name)
	loan, _ := l.(*Loan)
	return loan
}

func (g *group) checkNotLent() error {
	if g.loan() != nil {
		return broker.Errorf(CodeKafkaGroup, "group %q is in use by Kafka clients; stop them and it carries on here from their offsets, or use another group", g.name)
	}
	return nil
}

// reclaim precedes every request that reads through a group or changes it.
func (g *group) reclaim() error {
	if err := g.checkNotLent(); err != nil || !g.kafka {
		return err
	}
	var commit broker.Commit
	if err := cmp.Or(g.forgetKafkaState(&commit), g.pullBackOffsets(&commit)); err != nil {
		return err
	}
	return g.changeKind(false, commit)
}

// pullBackOffsets moves those that lie beyond the end of a partition to it. Kafka clients commit
// such after a restore, or in a recreated topic, and polls would pass over the events up to there.
func (g *group) pullBackOffsets(commit *broker.Commit) error {
	offsets, err := g.engine.Offsets(g.ctx, g.name)
	if err != nil {
		return err
	}
	for _, name := range g.settings.Topics {
		topic, bounds, err := g.lookUp(name)
		if err != nil {
			return err
		}
		for i, b := range bounds {
			if p := (broker.Partition{Topic: topic.ID, Index: int32(i)}); offsets[p] > b.End {
				g.logger.Warn("Kafka clients committed an offset beyond the end, so polls carry on from the end",
					"topic", name, "partition", i, "committed", offsets[p], "end", b.End)
				commit.Offsets = append(commit.Offsets, broker.GroupOffset{Group: g.name, Partition: p, Offset: b.End})
			}
		}
	}
	return nil
}

// catchUp precedes a request that only looks.
func (g *group) catchUp() {
	if g.kafka {
		g.reset()
	}
}

func (g *group) forgetKafkaState(commit *broker.Commit) error {
	states, err := g.engine.State(g.ctx, KafkaPrefix+g.name+"/")
	for _, s := range states {
		commit.State = append(commit.State, broker.State{Key: s.Key})
	}
	return err
}

// AddTopics precedes each join and commit. It creates the group if it is new, and has it read more
// topics. One that its settings cannot hold is left out, which only keeps it from the group's description.
func (l *Loan) AddTopics(ctx context.Context, topics []string) error {
	if l.c.opts.Clock.Now().UnixMilli()-l.notedMs.Load() >= noteUseEvery.Milliseconds() {
		if err := l.c.with(ctx, l.name, l.noteUse); err != nil {
			return err
		}
	}
	known, err := l.c.Settings(ctx, l.name) // any other failure comes again below
	if broker.CodeOf(err) == CodeGroupNotFound {
		l.c.sweepAbandoned(ctx)
	}
	if !slices.ContainsFunc(topics, func(topic string) bool {
		_, found := slices.BinarySearch(known.Topics, topic)
		return !found
	}) {
		return nil
	}
	return l.changeTopics(ctx, func(s *Settings) {
		for _, topic := range topics {
			if len(s.Topics) < maxTopics && topic != s.deadLetter(l.name) && !slices.Contains(s.Topics, topic) {
				s.Topics = append(s.Topics, topic)
			}
		}
	})
}

// RemoveTopics has the group read fewer topics, unless that would leave it none.
func (l *Loan) RemoveTopics(ctx context.Context, topics []string) error {
	return l.changeTopics(ctx, func(s *Settings) {
		s.Topics = slices.DeleteFunc(s.Topics, func(topic string) bool { return slices.Contains(topics, topic) })
	})
}

func (l *Loan) changeTopics(ctx context.Context, change func(*Settings)) error {
	return l.c.with(ctx, l.name, func(g *group) error {
		settings := g.draftSettings()
		if change(&settings); len(settings.Topics) == 0 || slices.Equal(settings.Topics, g.settings.Topics) {
			return nil
		}
		return g.configure(settings)
	})
}

// SetOffset adds to a commit a partition's offset, or with a negative one its removal.
// What polls had finished beyond the old offset is forgotten with it.
func (l *Loan) SetOffset(commit *broker.Commit, p broker.Partition, offset int64) {
	commit.Offsets = append(commit.Offsets, broker.GroupOffset{Group: l.name, Partition: p, Offset: offset})
	commit.State = append(commit.State, broker.State{Key: progressKeysOf(l.name) + progressSuffix(p)})
}

// Delete is Coordinator.Delete for the borrower.
func (l *Loan) Delete(ctx context.Context) error {
	return l.c.withExisting(ctx, l.name, (*group).remove)
}

// Vacate follows the last member's leaving. It removes a group that only Kafka clients have had and that
// has no offsets, as one under a random name often has. No commit of its offsets may be under way or pending.
func (l *Loan) Vacate(ctx context.Context) error {
	return l.c.with(ctx, l.name, func(g *group) error {
		offsets, err := g.engine.Offsets(ctx, l.name)
		switch {
		case err != nil || !g.exists || g.lentMs == 0:
			return err
		case len(offsets) > 0:
			return l.noteUse(g)
		}
		return g.remove()
	})
}

// Return ends the loan. No commit of the group's offsets may be under way or pending.
func (l *Loan) Return() { l.c.loans.CompareAndDelete(l.name, l) }
