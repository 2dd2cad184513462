package api

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/eventjson"
)

const (
	defaultReadEvents = 100
	defaultReadBytes  = 4 << 20
)

// @Summary Read a partition without a group
// @Description Nothing is leased or committed. To read on, pass the reply's next as offset. An offset past the partition's end gets 409 offset_out_of_range.
// @ID readPartition
// @Tags topics
// @Param topic path string true "The topic's name"
// @Param partition path int true "The partition"
// @Param offset query int false "The first offset; by default the partition's start"
// @Param time query string false "In place of offset: a time of arrival, earliest or latest"
// @Param max query int false "Most events in the reply" default(100) minimum(1) maximum(10000)
// @Param max_bytes query string false "Most bytes of events; one event is returned however large" default(4MiB)
// @Param wait query string false "How long to wait for an event, up to 5m" default(0s)
// @Param isolation query string false "Which events of transactions are seen" Enums(read_committed, read_uncommitted) default(read_committed)
// @Param encoding query string false "The first member to try for each event's bytes" Enums(value, text, base64) default(value)
// @Success 200 {object} readReply
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/topics/{topic}/partitions/{partition}/events [get]
func (s *Server) readPartition(x *exchange) error {
	q := &x.query
	fetch := broker.Fetch{
		Offset:     param(q, "offset", 0, parseOffset),
		MaxRecords: q.max(defaultReadEvents, groups.MaxEvents),
		MaxBytes:   q.size("max_bytes", defaultReadBytes, 1),
		Isolation:  choice(q, "isolation", isolations),
	}
	from, wait := q.point("time"), q.wait(0)
	encoder := eventjson.Encoder{Encoding: choice(q, "encoding", encodings)}
	switch {
	case q.err != nil:
		return q.err
	case q.has("offset") && q.has("time"):
		return invalidRequest(`query parameters "offset" and "time" both say where to start; give one`)
	}
	topic, err := s.topic(x)
	if err != nil {
		return err
	}
	if fetch.Partition, err = partitionOf(topic, x.path.ByName("partition")); err != nil {
		return err
	}
	if q.has("time") {
		if fetch.Offset, err = s.offsetAt(x.ctx, fetch, from); err != nil {
			return err
		}
	}
	fetched, err := s.fetchWithin(x, topic.Name, fetch, wait)
	if err := cmp.Or(err, x.caller.Check()); err != nil {
		return err
	}

	missed, err := s.opts.Engine.Lost(x.ctx, fetch.Partition, broker.Range{From: fetch.Offset, To: fetched.Next})
	if err != nil {
		return err
	}
	if start := fetched.Bounds.Start; q.has("offset") && fetch.Offset < start {
		missed = append([]broker.Range{{From: fetch.Offset, To: start}}, missed...)
	}

	index, records := fetch.Partition.Index, fetched.Records
	x.sendEvents(len(records), func(dst []byte, i int) []byte {
		return encoder.Append(dst, topic.Name, index, x.shown(encoder.Encoding, topic.Name, &records[i]), 0)
	}, func(dst []byte) []byte {
		dst = strconv.AppendInt(append(dst, `,"next":`...), fetched.Next, 10)
		if len(missed) > 0 {
			dst = appendGaps(dst, convert(missed, func(r broker.Range) groups.Gap {
				return groups.Gap{Topic: topic.Name, Partition: index, From: r.From, To: r.To}
			}))
		}
		return dst
	})
	return nil
}

func parseOffset(text string) (int64, error) {
	offset, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not a whole number from 0 up; for the end of the partition use time=latest", text)
	}
	return int64(offset), nil
}

func partitionOf(topic broker.Topic, text string) (broker.Partition, error) {
	index, err := strconv.ParseUint(text, 10, 31)
	if err != nil || int32(index) >= topic.Config.Partitions {
		return broker.Partition{}, broker.Errorf(broker.CodePartitionNotFound,
			"topic %q has no partition %.32q; it has 0 to %d", topic.Name, text, topic.Config.Partitions-1)
	}
	return broker.Partition{Topic: topic.ID, Index: int32(index)}, nil
}

func (s *Server) offsetAt(ctx context.Context, f broker.Fetch, at groups.Point) (int64, error) {
	switch {
	case at.Latest:
		bounds, err := s.opts.Engine.Bounds(ctx, f.Partition.Topic)
		if err != nil {
			return 0, err
		}
		return bounds[f.Partition.Index].Limit(f.Isolation), nil
	case at.Time.IsZero():
		return 0, nil
	}
	return s.opts.Engine.OffsetAt(ctx, f.Partition, at.Time)
}

// fetchWithin waits up to wait for there to be something to fetch.
func (s *Server) fetchWithin(x *exchange, topic string, f broker.Fetch, wait time.Duration) (broker.Fetched, error) {
	fetched, err := s.fetch(x, f)
	if err != nil || len(fetched.Records) > 0 || wait == 0 {
		return fetched, err
	}
	release, err := s.admitWaitingRead()
	if err != nil {
		return fetched, err
	}
	defer release()
	wake := make(chan struct{}, 1)
	defer s.opts.Engine.Watch(topic, wake)()
	for timeout := time.After(wait); ; {
		f.Offset = max(f.Offset, fetched.Next)
		if fetched, err = s.fetch(x, f); err != nil || len(fetched.Records) > 0 {
			return fetched, err
		}
		select {
		case <-wake:
		case <-timeout:
			return fetched, nil
		case <-s.stopping.Done():
			return fetched, nil
		case <-x.ctx.Done():
			return fetched, x.ctx.Err()
		}
	}
}

// admitWaitingRead takes one of the places that waiting reads and streams share.
func (s *Server) admitWaitingRead() (release func(), err error) {
	select {
	case s.waitingReads <- struct{}{}:
		return func() { <-s.waitingReads }, nil
	default:
		return nil, broker.Busyf(
			"%d reads and streams are waiting already; retry shortly, or read a partition with wait=0s", cap(s.waitingReads))
	}
}

// fetch returns no records only at the end of the partition, passing over the
// stretches that hold none for this reader.
func (s *Server) fetch(x *exchange, f broker.Fetch) (broker.Fetched, error) {
	for {
		fetched, err := x.memory.fetch(x.ctx, s.opts.Engine, f)
		if b := fetched.Bounds; err == nil && f.Offset > b.End {
			return broker.Fetched{}, broker.Errorf(codeOffsetOutOfRange,
				"offset %d is past the end of partition %d, whose start is %d and end is %d; the topic may have been recreated or restored, so choose an offset in that range, time=earliest or time=latest",
				f.Offset, f.Partition.Index, b.Start, b.End)
		}
		if err != nil || len(fetched.Records) > 0 || fetched.Next >= fetched.Bounds.Limit(f.Isolation) {
			return fetched, err
		}
		if err := x.ctx.Err(); err != nil {
			return fetched, err
		}
		f.Offset = fetched.Next
	}
}
