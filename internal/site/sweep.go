package site

import (
	"context"
	"strconv"
	"strings"

	"github.com/eventweir/weir/broker"
)

// Sweep removes the checkpoints of topics that no longer exist, and the notes on
// groups that do not. Any other checkpoint outlives its mirror, so that one which
// is created again goes on where it stopped.
func (l Local) Sweep(ctx context.Context) error {
	_, err := l.sweep(ctx)
	return err
}

// sweep also counts the checkpoints that remain in each partition.
func (l Local) sweep(ctx context.Context) (map[broker.Partition]int, error) {
	states, err := l.Engine.State(ctx, checkpointPrefix)
	if err != nil {
		return nil, err
	}
	var commit broker.Commit
	counts, exists := map[broker.Partition]int{}, map[broker.TopicID]bool{}
	for _, s := range states {
		p, ok := partitionIn(s.Key)
		if !ok {
			continue
		}
		if _, known := exists[p.Topic]; !known {
			// Bounds asks the store itself, where a list of topics may be a moment old.
			_, err := l.Engine.Bounds(ctx, p.Topic)
			exists[p.Topic] = broker.CodeOf(err) != broker.CodeTopicNotFound
		}
		if counts[p]++; !exists[p.Topic] {
			commit.State = append(commit.State, broker.State{Key: s.Key})
		}
	}
	if err := l.dropStaleNotes(ctx, &commit); err != nil || len(commit.State) == 0 {
		return counts, err
	}
	_, err = l.Engine.Commit(ctx, commit)
	return counts, err
}

// partitionIn reverses Key.In.
func partitionIn(key string) (p broker.Partition, ok bool) {
	parts := strings.Split(key, "/")
	if len(parts) != 6 {
		return p, false
	}
	index, err := strconv.ParseInt(parts[4], 10, 32)
	p.Index = int32(index)
	return p, err == nil && p.Topic.UnmarshalText([]byte(parts[3])) == nil
}

func (l Local) checkRoom(ctx context.Context, copies []Copy) error {
	counts, err := l.sweep(ctx)
	for i := range copies {
		c := &copies[i].Checkpoint
		if c.Version == 1 && counts[broker.Partition{Topic: c.Topic, Index: c.Partition}] >= maxSources {
			return broker.Errorf(broker.CodeLimitReached, "partition %d has been fed by %d mirrors and topics, the limit; copy to a new topic", c.Partition, maxSources)
		}
	}
	return err
}
