package mirror

import (
	"context"
	"fmt"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/site"
)

// journal follows the compacted topic in which a mirror keeps its checkpoints in
// Kafka. A group's offsets would not do, since they expire while a mirror is paused.
type journal struct {
	cluster *cluster
	// turn is held by whoever uses the rest.
	turn        chan struct{}
	reader      site.Reader
	at          site.Want
	checkpoints map[site.Key]site.Checkpoint
}

func newJournal(c *cluster) *journal {
	return &journal{cluster: c, turn: make(chan struct{}, 1), reader: c.NewReader()}
}

func (j *journal) close() { j.reader.Close() }

func (j *journal) ensure(ctx context.Context, mirror string) (site.Topic, error) {
	name := "__weir.mirror." + mirror
	l, err := j.cluster.ensure(ctx, name, 1, kafka.Configs{kafka.CleanupPolicy: "compact", kafka.SegmentBytes: "16777216"})
	if err != nil {
		return site.Topic{}, fmt.Errorf("create the topic %q for the mirror's checkpoints: %w", name, err)
	}
	return l.topics[name], nil
}

func (c *cluster) Checkpoints(ctx context.Context, mirror string, lane int) (found []site.Checkpoint, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	j := c.journal
	select {
	case j.turn <- struct{}{}:
		defer func() { <-j.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := j.catchUp(ctx, mirror); err != nil {
		return nil, err
	}
	exists := map[broker.TopicID]bool{}
	if lane == site.AllLanes {
		l, err := c.describe(ctx, nil)
		if err != nil {
			return nil, err
		}
		for _, t := range l.topics {
			exists[t.ID] = true
		}
	}
	for key, checkpoint := range j.checkpoints {
		if key.Lane() == lane || exists[key.Topic] {
			found = append(found, checkpoint)
		}
	}
	return found, nil
}

// catchUp reads up to the present end, and so waits for the transactions that are open before it.
func (j *journal) catchUp(ctx context.Context, mirror string) error {
	topic, err := j.ensure(ctx, mirror)
	if err != nil {
		return err
	}
	if topic.ID != j.at.Topic {
		j.at = site.Want{Topic: topic.ID, Name: topic.Name, Position: site.Position{Next: -1}}
		j.checkpoints = map[site.Key]site.Checkpoint{}
	}
	bounds, err := j.cluster.boundsOf(ctx, topic.Name, 0)
	if err != nil {
		return err
	}
	for max(j.at.Next, 0) < bounds.End {
		chunks, err := j.reader.Read(ctx, []site.Want{j.at}, time.Second)
		if err != nil {
			return fmt.Errorf("read topic %q up to its end: %w", topic.Name, err)
		}
		for _, chunk := range chunks {
			if err := j.apply(chunk); err != nil {
				return fmt.Errorf("read topic %q: %w", topic.Name, err)
			}
		}
	}
	return nil
}

func (j *journal) apply(chunk site.Chunk) error {
	if chunk.Problem != "" {
		return broker.Errorf(broker.CodeUnavailable, "%s", chunk.Problem)
	}
	for _, r := range chunk.Records {
		c, err := site.DecodeCheckpoint(string(r.Key), r.Value)
		if err != nil {
			return err
		}
		j.checkpoints[c.Key] = c
	}
	j.at.Position = chunk.Position
	return nil
}
