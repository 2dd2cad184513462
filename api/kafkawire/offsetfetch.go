package kafkawire

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// committed is a group's offsets at one moment.
type committed struct {
	offsets  map[broker.Partition]int64
	metadata map[string][]byte // by metadataSuffix
	pending  map[broker.Partition]bool
}

func (r *request) offsetFetch(m *kmsg.OffsetFetchRequest) reply {
	c, failure := r.readCommitted(m.Group, m.RequireStable)
	wanted := m.Topics
	if wanted == nil && m.Version >= 2 && failure == nil { // an empty list, unlike a null one, asks for nothing
		wanted, failure = r.topicsIn(c)
	}
	response := &kmsg.OffsetFetchResponse{ErrorCode: r.coordinatorCode(failure)}
	if failure != nil && m.Version >= 2 {
		return respond(response)
	}
	for _, t := range wanted {
		topic, err := r.topicToConsume(t.Topic)
		if code := broker.CodeOf(err); code == broker.CodeTopicNotFound || code == broker.CodeInvalidName {
			err = nil // it has no offsets
		}
		answer := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			p := broker.Partition{Topic: topic.ID, Index: index}
			found := kmsg.OffsetFetchResponseTopicPartition{Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: new("")}
			switch offset, ok := c.offsets[p]; {
			case failure != nil || err != nil:
				found.ErrorCode = r.coordinatorCode(cmp.Or(failure, err))
			case c.pending[p]:
				found.ErrorCode = kerr.UnstableOffsetCommit.Code
			case ok:
				found.Offset, *found.Metadata = offset, metadataOf(c.metadata[metadataSuffix(p)], offset)
				delete(c.metadata, metadataSuffix(p)) // so that to repeat a partition cannot inflate the reply
			}
			answer.Partitions = append(answer.Partitions, found)
		}
		response.Topics = append(response.Topics, answer)
	}
	return respond(response)
}

func (r *request) readCommitted(group string, stable bool) (c committed, err error) {
	if err := r.mayUseGroup(group); err != nil {
		return c, err
	}
	opts := &r.server.opts
	if stable {
		c.pending = opts.Raw.PendingOffsets(group)
	}
	if c.offsets, err = opts.Engine.Offsets(r.ctx, group); err != nil {
		return c, err
	}
	if err := r.addUnreadPartitions(group, &c); err != nil {
		return c, err
	}
	prefix := metadataPrefix(group)
	states, err := opts.Engine.State(r.ctx, prefix)
	c.metadata = make(map[string][]byte, len(states))
	for _, s := range states {
		c.metadata[s.Key[len(prefix):]] = s.Value
	}
	return c, err
}

// addUnreadPartitions gives an offset to the partitions in which a group over HTTP has
// acknowledged nothing. It is at their start, but with no offset a client may go to the end.
func (r *request) addUnreadPartitions(group string, c *committed) error {
	if len(r.server.coordinator.snapshotOf(group).Members) > 0 {
		return nil
	}
	d, err := r.server.opts.Groups.Describe(r.ctx, group)
	if broker.CodeOf(err) == groups.CodeGroupNotFound || d.Kafka {
		return nil
	}
	all := map[broker.Partition]int64{}
	for _, o := range d.Offsets {
		if topic, err := r.topic(o.Topic); err == nil {
			all[broker.Partition{Topic: topic.ID, Index: o.Partition}] = o.Committed
		}
	}
	maps.Copy(all, c.offsets)
	c.offsets = all
	return err
}

// topicsIn lists, in order, the partitions that have offsets and that the caller may read.
func (r *request) topicsIn(c committed) (topics []kmsg.OffsetFetchRequestTopic, _ error) {
	indexes := map[broker.TopicID][]int32{}
	for _, p := range slices.AppendSeq(slices.Collect(maps.Keys(c.offsets)), maps.Keys(c.pending)) {
		indexes[p.Topic] = append(indexes[p.Topic], p.Index)
	}
	for id, partitions := range indexes {
		topic, err := r.server.opts.Engine.TopicByID(r.ctx, id)
		switch {
		case broker.CodeOf(err) == broker.CodeTopicNotFound:
		case err != nil:
			return nil, err
		case !broker.IsInternal(topic.Name) && r.caller.MayConsume(topic.Name):
			slices.Sort(partitions)
			topics = append(topics, kmsg.OffsetFetchRequestTopic{Topic: topic.Name, Partitions: slices.Compact(partitions)})
		}
	}
	slices.SortFunc(topics, func(a, b kmsg.OffsetFetchRequestTopic) int { return cmp.Compare(a.Topic, b.Topic) })
	return topics, nil
}
