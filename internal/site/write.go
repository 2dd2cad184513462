package site

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
)

const (
	maxCheckpointBytes = 8 << 10
	// maxSources bounds the checkpoints of one partition, whoever writes them.
	maxSources = 1024
)

type localWriter struct {
	Local
	mirror string
	owner  broker.Owner
}

// NewWriter implements Site. The owner fences every write.
func (l Local) NewWriter(_ context.Context, mirror string, _ int, owner broker.Owner) (Writer, error) {
	return localWriter{Local: l, mirror: mirror, owner: owner}, nil
}

func (localWriter) Close() {}

func (w localWriter) Write(ctx context.Context, copies []Copy) ([][]Span, error) {
	count := 0
	for i := range copies {
		count += len(copies[i].Records)
	}
	commit := broker.Commit{Owner: w.owner, Appends: make([]broker.Append, 0, count)}
	for i := range copies {
		if err := w.add(ctx, &commit, &copies[i]); err != nil {
			return nil, err
		}
	}
	placements, err := w.Engine.Commit(ctx, commit)
	if err != nil {
		return nil, err
	}
	spans := make([][]Span, len(copies))
	for i := range copies {
		for range copies[i].Records {
			spans[i], placements = Extend(spans[i], placements[0].Offset), placements[1:]
		}
	}
	return spans, nil
}

func (w localWriter) add(ctx context.Context, commit *broker.Commit, c *Copy) error {
	topic, err := w.partition(ctx, c.Checkpoint.Topic, c.Checkpoint.Partition)
	if err != nil {
		return err
	}
	value, err := c.Checkpoint.Encode()
	if err := cmp.Or(err, TopicOf(topic).Admits(c.Records)); err != nil {
		return err
	}
	commit.State = append(commit.State, broker.State{Key: c.Checkpoint.In(w.mirror), Value: value})
	for i := range c.Records {
		r := &c.Records[i]
		a := broker.Append{Partition: broker.Partition{Topic: topic.ID, Index: c.Checkpoint.Partition}, Event: r.Event}
		if r.Indexed && topic.Config.DedupWindow > 0 {
			a.Dedup = broker.DedupIndexOnly
		}
		commit.Appends = append(commit.Appends, a)
	}
	return nil
}

// Encode returns the checkpoint as it is stored.
func (c *Checkpoint) Encode() ([]byte, error) {
	value, err := json.Marshal(c, jsontext.AllowInvalidUTF8(true))
	if len(value) > maxCheckpointBytes {
		return nil, broker.Errorf(broker.CodeInvalidRequest, "a checkpoint is %d bytes; the limit is %d", len(value), maxCheckpointBytes)
	}
	return value, err
}

// DecodeCheckpoint reverses Encode.
func DecodeCheckpoint(key string, value []byte) (c Checkpoint, err error) {
	if err := json.Unmarshal(value, &c); err != nil {
		return c, fmt.Errorf("read the checkpoint %q: %w", key, err)
	}
	return c, nil
}

// Checkpoints implements Site. Of AllLanes, it leaves out those of topics that are gone.
func (l Local) Checkpoints(ctx context.Context, mirror string, lane int) ([]Checkpoint, error) {
	states, err := l.Engine.State(ctx, Prefix(mirror, lane))
	if err != nil {
		return nil, err
	}
	var checkpoints []Checkpoint
	for _, s := range states {
		c, err := DecodeCheckpoint(s.Key, s.Value)
		if err == nil && (lane == AllLanes || l.Allow != nil) {
			_, err = l.partition(ctx, c.Topic, 0)
		}
		if err == nil {
			checkpoints = append(checkpoints, c)
		} else if !IsRefusal(err) {
			return nil, err
		}
	}
	return checkpoints, nil
}

// FenceName is the name that is owned while another Weir's lane writes.
func FenceName(mirror string, lane int) string {
	return checkpointPrefix + mirror + "/" + strconv.Itoa(lane)
}

// Accept is Write for another Weir's mirror, which holds no ownership here. It
// stores the copies only if each checkpoint follows the one that is stored, so
// of all the requests that carry the same records, however late, one succeeds.
func (l Local) Accept(ctx context.Context, mirror string, lane int, copies []Copy) ([][]Span, error) {
	if len(copies) > MaxCopies {
		return nil, broker.Errorf(broker.CodeInvalidRequest, "a write has %d partitions; the limit is %d", len(copies), MaxCopies)
	}
	isNew, seen := false, map[Key]bool{}
	for i := range copies {
		c := &copies[i].Checkpoint
		if _, err := l.partition(ctx, c.Topic, c.Partition); err != nil {
			return nil, err
		}
		if c.Lane() != lane || seen[c.Key] {
			return nil, broker.Errorf(broker.CodeInvalidRequest, "copy %d is of a partition that is not in lane %d, or that is given twice", i, lane)
		}
		isNew, seen[c.Key] = isNew || c.Version == 1, true
	}
	if isNew {
		if err := l.checkRoom(ctx, copies); err != nil {
			return nil, err
		}
	}
	// Owning the lane fences any other request that is between its own check and commit.
	owner, err := l.Engine.Own(ctx, FenceName(mirror, lane))
	if err != nil {
		return nil, err
	}
	defer owner.Release()
	if err := l.checkVersions(ctx, mirror, lane, copies); err != nil {
		return nil, err
	}
	return localWriter{Local: l, mirror: mirror, owner: owner}.Write(ctx, copies)
}

func (l Local) checkVersions(ctx context.Context, mirror string, lane int, copies []Copy) error {
	states, err := l.Engine.State(ctx, Prefix(mirror, lane))
	if err != nil {
		return err
	}
	values := make(map[string][]byte, len(states))
	for _, s := range states {
		values[s.Key] = s.Value
	}
	for i := range copies {
		var stored Checkpoint
		given := &copies[i].Checkpoint
		if key := given.In(mirror); values[key] != nil {
			if stored, err = DecodeCheckpoint(key, values[key]); err != nil {
				return err
			}
		}
		if given.Version != stored.Version+1 {
			return broker.Errorf(broker.CodeFenced, "the checkpoint of partition %d is at version %d, so %d cannot follow it; read it again", given.Partition, stored.Version, given.Version)
		}
	}
	return nil
}
