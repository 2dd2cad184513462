package kafkawire

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/api/kafkawire/internal/classic"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

const maxOffsetMetadataBytes = 4 << 10

// committer is who commits offsets. One outside the group has the generation -1 and no member id.
type committer struct {
	group      string
	generation int32
	memberID   string
	instanceID *string
	// transactional marks a TxnOffsetCommit, which need not name a member.
	transactional bool
}

// offsetToCommit is one partition of a commit. Its err is set by commitOffsets.
type offsetToCommit struct {
	topic     string
	partition int32
	offset    int64
	metadata  *string
	err       error
}

func (r *request) offsetCommit(m *kmsg.OffsetCommitRequest) reply {
	var offsets []offsetToCommit
	for _, t := range m.Topics {
		for _, p := range t.Partitions {
			offsets = append(offsets, offsetToCommit{topic: t.Topic, partition: p.Partition, offset: p.Offset, metadata: p.Metadata})
		}
	}
	r.commitOffsets(committer{group: m.Group, generation: m.Generation, memberID: m.MemberID, instanceID: m.InstanceID}, offsets, r.commit)

	response := kmsg.NewPtrOffsetCommitResponse()
	for _, t := range m.Topics {
		answer := kmsg.OffsetCommitResponseTopic{Topic: t.Topic}
		for _, o := range offsets[:len(t.Partitions)] {
			answer.Partitions = append(answer.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: o.partition, ErrorCode: r.coordinatorCode(o.err)})
		}
		response.Topics, offsets = append(response.Topics, answer), offsets[len(t.Partitions):]
	}
	return respond(response)
}

func (r *request) commit(c broker.Commit) error {
	_, err := r.server.opts.Engine.Commit(r.ctx, c)
	return err
}

// commitOffsets checks the committer and each offset, and gives store the Offsets and State
// of those that pass. The group neither rebalances nor changes kind until store returns.
func (r *request) commitOffsets(by committer, offsets []offsetToCommit, store func(broker.Commit) error) {
	err := r.mayDriveGroup(by.group)
	if err == nil {
		passed := map[broker.Partition]*offsetToCommit{}
		for i := range offsets {
			var p broker.Partition
			o := &offsets[i]
			if p, o.err = r.partitionToConsume(o.topic, o.partition); o.err == nil && len(orEmpty(o.metadata)) > maxOffsetMetadataBytes {
				o.err = kerr.OffsetMetadataTooLarge
			}
			if o.err == nil {
				passed[p] = o
			}
		}
		if len(passed) > 0 {
			err = r.storeOffsets(by, passed, store)
		}
	}
	r.explain(err)
	if code := broker.CodeOf(err); code == groups.CodeGroupInUse || code == groups.CodePushGroup {
		err = kerr.UnknownMemberID // as Kafka answers whoever is not of a group that is in use
	}
	for i := range offsets {
		offsets[i].err = cmp.Or(offsets[i].err, err)
	}
}

func (r *request) partitionToConsume(name string, index int32) (broker.Partition, error) {
	topic, err := r.topicToConsume(name)
	if err != nil {
		return broker.Partition{}, err
	}
	return partitionOf(topic, index)
}

func (r *request) storeOffsets(by committer, offsets map[broker.Partition]*offsetToCommit, store func(broker.Commit) error) (err error) {
	g := r.server.coordinator.acquire(by.group)
	defer g.release()
	g.changing.RLock()
	defer g.changing.RUnlock()
	g.look(func(m *classic.Group) {
		err = m.MayCommit(identityOf(by.memberID, by.instanceID), by.generation, by.transactional, time.Now())
	})
	if err != nil {
		return err
	}
	loan, err := g.borrow(r.ctx)
	if err != nil {
		return err
	}
	var commit broker.Commit
	var topics []string
	for p, o := range offsets {
		setOffset(&commit, loan, by.group, p, o.offset, orEmpty(o.metadata))
		topics = append(topics, o.topic)
	}
	slices.Sort(topics)
	if err := loan.AddTopics(r.ctx, slices.Compact(topics)); err != nil {
		return err
	}
	return store(commit)
}

// setOffset adds an offset and its metadata to a commit. The metadata is stored after
// the offset that it describes, so that it lapses if anything else moves that.
func setOffset(commit *broker.Commit, loan *groups.Loan, group string, p broker.Partition, offset int64, metadata string) {
	loan.SetOffset(commit, p, offset)
	state := broker.State{Key: metadataPrefix(group) + metadataSuffix(p)}
	if metadata != "" && offset >= 0 {
		state.Value = append(binary.BigEndian.AppendUint64(nil, uint64(offset)), metadata...)
	}
	commit.State = append(commit.State, state)
}

func metadataPrefix(group string) string { return groups.KafkaPrefix + group + "/metadata/" }

func metadataSuffix(p broker.Partition) string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// metadataOf reads what setOffset stored.
func metadataOf(stored []byte, offset int64) string {
	if len(stored) < 8 || int64(binary.BigEndian.Uint64(stored)) != offset {
		return ""
	}
	return string(stored[8:])
}
