package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/eventweir/weir/broker"
)

// The timestamps by which Kafka is asked for a partition's ends.
const latest, earliest = -1, -2

// Bounds implements broker.Engine. Bytes is a few seconds old.
func (e *Engine) Bounds(ctx context.Context, id broker.TopicID) ([]broker.Bounds, error) {
	t, err := e.topicOf(ctx, broker.Partition{Topic: id})
	if err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, e.tuning.readTimeout)
	defer cancel()
	bounds, err := e.boundsOf(bounded, t.allPartitions())
	return bounds, unavailable(ctx, "find a topic's offsets", err)
}

func (e *Engine) boundsOf(ctx context.Context, partitions []broker.Partition) ([]broker.Bounds, error) {
	var starts, stables, ends map[broker.Partition]int64
	var g errgroup.Group
	list := func(into *map[broker.Partition]int64, timestamp int64, isolation broker.Isolation) {
		g.Go(func() (err error) {
			*into, err = e.listOffsets(ctx, e.reader(partitions[0]), partitions, timestamp, isolation)
			return err
		})
	}
	list(&starts, earliest, broker.ReadUncommitted)
	list(&stables, latest, broker.ReadCommitted)
	list(&ends, latest, broker.ReadUncommitted)
	if err := g.Wait(); err != nil {
		return nil, err
	}
	sizes := *e.catalog.sizes.Load()
	bounds := make([]broker.Bounds, len(partitions))
	for i, p := range partitions {
		bounds[i] = ordered(broker.Bounds{Start: starts[p], Stable: stables[p], End: ends[p], Bytes: sizes[p]})
	}
	return bounds, nil
}

// OffsetAt implements broker.Engine.
func (e *Engine) OffsetAt(ctx context.Context, p broker.Partition, t time.Time) (int64, error) {
	if _, err := e.topicOf(ctx, p); err != nil {
		return 0, err
	}
	bounded, cancel := context.WithTimeout(ctx, e.tuning.readTimeout)
	defer cancel()
	offsets, err := e.offsetsAt(bounded, []broker.Partition{p}, t)
	return offsets[p], unavailable(ctx, "find an offset by time", err)
}

func (e *Engine) offsetsAt(ctx context.Context, partitions []broker.Partition, t time.Time) (map[broker.Partition]int64, error) {
	// The ends come first, so that a record that arrives in between is not passed over.
	c := e.reader(partitions[0])
	offsets, err := e.listOffsets(ctx, c, partitions, latest, broker.ReadUncommitted)
	if err != nil {
		return nil, err
	}
	found, err := e.listOffsets(ctx, c, partitions, max(t.UnixMilli(), 0), broker.ReadUncommitted)
	for p, offset := range found {
		if offset >= 0 {
			offsets[p] = offset
		}
	}
	return offsets, err
}

// Lost implements broker.Engine. Kafka gives no records up to damage.
func (e *Engine) Lost(ctx context.Context, p broker.Partition, _ broker.Range) ([]broker.Range, error) {
	_, err := e.topicOf(ctx, p)
	return nil, err
}

func (e *Engine) listOffsets(ctx context.Context, c *client, partitions []broker.Partition, timestamp int64, isolation broker.Isolation) (map[broker.Partition]int64, error) {
	var mu sync.Mutex
	offsets := make(map[broker.Partition]int64, len(partitions))
	err := e.onLeaders(ctx, partitions, func(node int32, s share) error {
		return listOffsetsOn(ctx, c, node, s, timestamp, isolation, func(t *topic, index int32, offset int64) {
			mu.Lock()
			defer mu.Unlock()
			offsets[broker.Partition{Topic: t.ID, Index: index}] = offset
		})
	})
	return offsets, err
}

// listOffsetsOn reports every offset that a broker gives, even if it refuses others.
func listOffsetsOn(ctx context.Context, c *client, node int32, s share, timestamp int64, isolation broker.Isolation, found func(*topic, int32, int64)) error {
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel = isolationLevel(isolation)
	topics, missing := make(map[string]*topic, len(s)), 0
	for t, indexes := range s {
		rt := kmsg.ListOffsetsRequestTopic{Topic: t.kafkaName}
		for _, i := range indexes {
			rp := kmsg.NewListOffsetsRequestTopicPartition()
			rp.Partition, rp.Timestamp = i, timestamp
			rt.Partitions = append(rt.Partitions, rp)
		}
		request.Topics, topics[t.kafkaName], missing = append(request.Topics, rt), t, missing+len(indexes)
	}
	response, err := ask[*kmsg.ListOffsetsResponse](ctx, c, node, request)
	if err != nil {
		return err
	}
	for _, rt := range response.Topics {
		for _, rp := range rt.Partitions {
			if t := topics[rt.Topic]; rp.ErrorCode != 0 {
				err = kerr.ErrorForCode(rp.ErrorCode)
			} else if t != nil {
				found(t, rp.Partition, rp.Offset)
				missing--
			}
		}
	}
	if err == nil && missing > 0 {
		return errLeftOut
	}
	return err
}

var errLeftOut = errors.New("the broker left a partition out of its answer")
