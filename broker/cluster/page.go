package cluster

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

type pageQuery struct {
	partition broker.Partition
	offset    int64
	maxBytes  int
	isolation broker.Isolation
	wait      time.Duration
}

// page is one response to a fetch, with its markers and its aborted records.
type page struct {
	records []*kgo.Record
	next    int64
	bounds  broker.Bounds
	// aborted is given only under ReadCommitted.
	aborted   []kmsg.FetchResponseTopicPartitionAbortedTransaction
	beyondEnd bool
}

var decompressor = kgo.DefaultDecompressor()

// readPage reads from the partition's start if the offset lies before that.
func (e *Engine) readPage(ctx context.Context, c *client, q pageQuery) (page, error) {
	for {
		var t *topic
		var response *kmsg.FetchResponseTopicPartition
		err := e.onLeaders(ctx, []broker.Partition{q.partition}, func(node int32, s share) (err error) {
			request := fetchRequest(s, q.maxBytes, q.wait, func(broker.Partition) int64 { return q.offset })
			// The partition's limit is enough, and kfake names no aborted transactions if this one is reached.
			request.IsolationLevel, request.MaxBytes = isolationLevel(q.isolation), math.MaxInt32
			all, err := ask[*kmsg.FetchResponse](ctx, c, node, request)
			switch {
			case err != nil:
				return err
			case all.ErrorCode != 0:
				return kerr.ErrorForCode(all.ErrorCode)
			case len(all.Topics) != 1 || len(all.Topics[0].Partitions) != 1:
				return errors.New("the broker is throttling reads")
			}
			t, response = s.find(all.Topics[0].Topic, all.Topics[0].TopicID), &all.Topics[0].Partitions[0]
			return kerr.ErrorForCode(response.ErrorCode)
		})
		if err == nil {
			return pageOf(t, q.offset, response)
		} else if !errors.Is(err, kerr.OffsetOutOfRange) {
			return page{}, err
		}
		bounds, err := e.boundsOf(ctx, []broker.Partition{q.partition})
		if err != nil {
			return page{}, err
		}
		if b := bounds[0]; q.offset > b.End {
			return page{next: q.offset, bounds: b, beyondEnd: true}, nil
		} else if q.offset < b.Start {
			q.offset = b.Start
		}
	}
}

func pageOf(t *topic, offset int64, response *kmsg.FetchResponseTopicPartition) (page, error) {
	read, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: offset}, response, decompressor, nil)
	if read.Err != nil && next == offset {
		return page{}, broker.Errorf(broker.CodeDataDamaged,
			"partition %d of topic %q cannot be read at offset %d: %w; reads from a later offset may still work", response.Partition, t.Name, offset, read.Err)
	}
	return page{records: read.Records, next: next, bounds: boundsIn(response), aborted: response.AbortedTransactions}, nil
}

func boundsIn(p *kmsg.FetchResponseTopicPartition) broker.Bounds {
	return ordered(broker.Bounds{Start: p.LogStartOffset, Stable: p.LastStableOffset, End: p.HighWatermark})
}

// ordered makes sense of bounds that were not read at one instant.
func ordered(b broker.Bounds) broker.Bounds {
	b.Stable = max(b.Stable, b.Start)
	b.End = max(b.End, b.Stable)
	return b
}

func fetchRequest(s share, maxBytes int, wait time.Duration, offset func(broker.Partition) int64) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.SessionEpoch = int32(wait.Milliseconds()), 1, int32(maxBytes), -1
	for t, indexes := range s {
		rt := kmsg.FetchRequestTopic{Topic: t.kafkaName, TopicID: t.ID}
		for _, i := range indexes {
			rp := kmsg.NewFetchRequestTopicPartition()
			rp.Partition, rp.FetchOffset, rp.PartitionMaxBytes = i, offset(broker.Partition{Topic: t.ID, Index: i}), int32(maxBytes)
			rt.Partitions = append(rt.Partitions, rp)
		}
		request.Topics = append(request.Topics, rt)
	}
	return request
}

func isolationLevel(i broker.Isolation) int8 {
	if i == broker.ReadCommitted {
		return 1
	}
	return 0
}

// commits reports whether a marker commits its transaction. Its key is a version and a type.
func commits(marker *kgo.Record) bool {
	return len(marker.Key) >= 4 && marker.Key[2] == 0 && marker.Key[3] == 1
}

// abortTracker tells which records of a page were aborted. It must see them all, in order.
type abortTracker struct {
	// firsts holds, for each producer, where its aborted transactions begin, in order.
	firsts map[int64][]int64
}

func (p *page) abortTracker() abortTracker {
	var t abortTracker
	for _, a := range p.aborted {
		if t.firsts == nil {
			t.firsts = map[int64][]int64{}
		}
		t.firsts[a.ProducerID] = append(t.firsts[a.ProducerID], a.FirstOffset)
	}
	for _, firsts := range t.firsts {
		slices.Sort(firsts)
	}
	return t
}

func (t abortTracker) isAborted(r *kgo.Record) bool {
	firsts := t.firsts[r.ProducerID]
	if len(firsts) == 0 || r.Offset < firsts[0] || !r.Attrs.IsTransactional() {
		return false
	}
	if r.Attrs.IsControl() && !commits(r) {
		t.firsts[r.ProducerID] = firsts[1:]
	}
	return true
}
