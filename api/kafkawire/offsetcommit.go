package kafkawire

import "github.com/eventweir/weir/broker"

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

// commitOffsets checks the committer and each offset, and gives store the Offsets and State
// of those that pass. The group neither rebalances nor changes kind until store returns.
func (r *request) commitOffsets(by committer, offsets []offsetToCommit, store func(broker.Commit) error) {
	var commit broker.Commit
	for i := range offsets {
		o := &offsets[i]
		var topic broker.Topic
		var p broker.Partition
		if o.err = r.mayUseGroup(by.group); o.err == nil {
			topic, o.err = r.topicToConsume(o.topic)
		}
		if o.err == nil {
			p, o.err = partitionOf(topic, o.partition)
		}
		if o.err == nil {
			commit.Offsets = append(commit.Offsets, broker.GroupOffset{Group: by.group, Partition: p, Offset: o.offset})
		}
	}
	if len(commit.Offsets) == 0 {
		return
	}
	err := store(commit)
	for i := range offsets {
		if offsets[i].err == nil {
			offsets[i].err = err
		}
	}
}
