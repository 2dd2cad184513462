package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

// copyMark is the metadata of an offset in Kafka that is only a copy of Weir's.
const copyMark = "weir"

func offsetsOf(group string) string { return offsetPrefix + url.PathEscape(group) + "/" }

func offsetEntry(o broker.GroupOffset) broker.State {
	s := broker.State{Key: offsetsOf(o.Group) + o.Partition.Topic.String() + "/" + strconv.Itoa(int(o.Partition.Index))}
	if o.Offset >= 0 {
		s.Value = strconv.AppendInt(nil, o.Offset, 10)
	}
	return s
}

func partitionInOffsetKey(key string) (p broker.Partition, ok bool) {
	parts := strings.Split(key, "/")
	if len(parts) != 4 || p.Topic.UnmarshalText([]byte(parts[2])) != nil {
		return p, false
	}
	index, err := strconv.ParseInt(parts[3], 10, 32)
	p.Index = int32(index)
	return p, err == nil
}

// offsetDeletions returns the entries that delete every group's offsets in a topic.
func (e *Engine) offsetDeletions(topic broker.TopicID) (deletions []broker.State) {
	for _, entry := range e.state.under(offsetPrefix) {
		if p, ok := partitionInOffsetKey(entry.key); ok && p.Topic == topic {
			deletions = append(deletions, broker.State{Key: entry.key})
		}
	}
	return deletions
}

// Offsets implements broker.Engine. An offset that Kafka's tools or consumers
// have committed since Weir's last takes the place of that.
func (e *Engine) Offsets(ctx context.Context, group string) (map[broker.Partition]int64, error) {
	bounded, cancel := context.WithTimeout(ctx, e.tuning.readTimeout)
	defer cancel()
	var offsets map[broker.Partition]int64
	err := retry(bounded, func() (err error) {
		offsets, err = e.readOffsets(bounded, group)
		return err
	})
	return offsets, unavailable(ctx, fmt.Sprintf("read the offsets of group %q", group), err)
}

func (e *Engine) readOffsets(ctx context.Context, name string) (map[broker.Partition]int64, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	g := kmsg.NewOffsetFetchRequestGroup()
	g.Group = name
	request.Groups, request.RequireStable = append(request.Groups, g), true
	response, err := askCoordinator(ctx, e.clients.admin, group(name), request, func(r *kmsg.OffsetFetchResponse) int16 {
		if len(r.Groups) != 1 {
			return kerr.UnsupportedVersion.Code
		}
		return r.Groups[0].ErrorCode
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	if err := e.state.catchUp(ctx); err != nil {
		return nil, err
	}
	if e.catalog.anyStale() {
		if err := e.catalog.refresh(ctx); err != nil {
			return nil, err
		}
	}

	known, offsets := e.catalog.snapshot(), map[broker.Partition]int64{}
	for _, entry := range e.state.under(offsetsOf(name)) {
		p, ok := partitionInOffsetKey(entry.key)
		offset, err := strconv.ParseInt(string(entry.value), 10, 64)
		if !ok || err != nil {
			return nil, broker.Errorf(broker.CodeDataDamaged, "topic %s holds no offset under the key %q", e.names.stateTopic(), entry.key)
		}
		if known.byID[p.Topic] == nil { // perhaps another tool has only just made it
			if _, err := e.topicOf(ctx, p); broker.CodeOf(err) == broker.CodeTopicNotFound {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		offsets[p] = offset
	}
	return offsets, e.adoptOffsets(offsets, response.Groups[0].Topics)
}

func (e *Engine) adoptOffsets(offsets map[broker.Partition]int64, inKafka []kmsg.OffsetFetchResponseGroupTopic) error {
	known := e.catalog.snapshot()
	for _, rt := range inKafka {
		name, visible := e.names.inWeir(rt.Topic)
		t := known.byName[name]
		if !visible || t == nil {
			continue
		}
		for _, rp := range rt.Partitions {
			p := broker.Partition{Topic: t.ID, Index: rp.Partition}
			_, stored := offsets[p]
			switch err := kerr.ErrorForCode(rp.ErrorCode); {
			case stored && errors.Is(err, kerr.UnstableOffsetCommit): // Weir's next is under way
			case err != nil:
				return err
			case rp.Offset >= 0 && (rp.Metadata == nil || *rp.Metadata != copyMark):
				offsets[p] = rp.Offset
			}
		}
	}
	return nil
}

// checkNoConsumers refuses a group in which Kafka's consumers are active. Kafka
// would let Weir commit to it, and each would make the other skip events.
func (e *Engine) checkNoConsumers(ctx context.Context, name string) error {
	return retry(ctx, func() error {
		request := &kmsg.DescribeGroupsRequest{Groups: []string{name}}
		response, err := askCoordinator(ctx, e.clients.admin, group(name), request, func(r *kmsg.DescribeGroupsResponse) int16 {
			if len(r.Groups) != 1 {
				return kerr.CoordinatorNotAvailable.Code
			}
			return r.Groups[0].ErrorCode
		})
		if err == nil && len(response.Groups[0].Members) > 0 {
			return broker.Errorf(broker.CodeUnavailable,
				"group %q is in use by Kafka consumers; stop them, and Weir goes on from their offsets, or use another name", name)
		} else if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
}

// copyOffsets adds the requests' offsets to the transaction as Kafka's own.
// One that is forgotten becomes -1, which Kafka's clients take for none.
func (p *producer) copyOffsets(ctx context.Context, requests []*request) error {
	groups := map[string]map[broker.Partition]int64{}
	for _, r := range requests {
		for _, o := range r.offsets {
			if groups[o.Group] == nil {
				groups[o.Group] = map[broker.Partition]int64{}
			}
			groups[o.Group][o.Partition] = max(o.Offset, -1)
		}
	}
	for name, offsets := range groups {
		err := retry(ctx, func() error {
			request := &kmsg.AddOffsetsToTxnRequest{TransactionalID: p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: name}
			_, err := askCoordinator(ctx, p.client, transactionalID(p.name), request, func(r *kmsg.AddOffsetsToTxnResponse) int16 { return r.ErrorCode })
			return err
		})
		if err == nil {
			err = retry(ctx, func() error { return p.note(p.commitOffsets(ctx, name, offsets)) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *producer) commitOffsets(ctx context.Context, name string, offsets map[broker.Partition]int64) error {
	known, topics := p.e.catalog.snapshot(), share{}
	for partition := range offsets {
		if t := known.byID[partition.Topic]; t != nil {
			topics.add(t, partition.Index)
		}
	}
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.Group, request.ProducerID, request.ProducerEpoch = p.name, name, p.id, p.epoch
	for t, indexes := range topics {
		rt := kmsg.TxnOffsetCommitRequestTopic{Topic: t.kafkaName}
		for _, i := range indexes {
			rp := kmsg.NewTxnOffsetCommitRequestTopicPartition()
			rp.Partition, rp.Offset, rp.Metadata = i, offsets[broker.Partition{Topic: t.ID, Index: i}], new(copyMark)
			rt.Partitions = append(rt.Partitions, rp)
		}
		request.Topics = append(request.Topics, rt)
	}
	_, err := askCoordinator(ctx, p.client, group(name), request, func(r *kmsg.TxnOffsetCommitResponse) int16 {
		for _, rt := range r.Topics {
			for _, rp := range rt.Partitions {
				if rp.ErrorCode != 0 && rp.ErrorCode != kerr.UnknownTopicOrPartition.Code {
					return rp.ErrorCode
				}
			}
		}
		return 0
	})
	return err
}
