package kafkawire

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

// txnFencedVersion is the first of AddPartitionsToTxn, AddOffsetsToTxn and EndTxn that has PRODUCER_FENCED.
const txnFencedVersion = 2

// addPartitionsToTxn adds all or none.
func (r *request) addPartitionsToTxn(m *kmsg.AddPartitionsToTxnRequest) reply {
	response := new(kmsg.AddPartitionsToTxnResponse)
	producer, failure := r.producer(m.TransactionalID, m.ProducerID, m.ProducerEpoch)
	var partitions []broker.Partition
	for _, t := range m.Topics {
		topic, topicErr := r.topicToPublish(t.Topic)
		answers := make([]kmsg.AddPartitionsToTxnResponseTopicPartition, len(t.Partitions))
		for i, index := range t.Partitions {
			p, err := partitionOf(topic, index)
			answers[i].Partition, partitions = index, append(partitions, p)
			if err = cmp.Or(topicErr, err); err != nil {
				answers[i].ErrorCode, failure = r.code(err), cmp.Or(failure, error(kerr.OperationNotAttempted))
			}
		}
		response.Topics = append(response.Topics, kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	if failure == nil && len(partitions) > 0 {
		failure = r.server.opts.Raw.AddPartitions(r.ctx, producer, partitions)
	}
	code := r.producerCode(failure, txnFencedVersion)
	for _, t := range response.Topics {
		for i := range t.Partitions {
			t.Partitions[i].ErrorCode = cmp.Or(t.Partitions[i].ErrorCode, code)
		}
	}
	return respond(response)
}

func (r *request) addOffsetsToTxn(m *kmsg.AddOffsetsToTxnRequest) reply {
	producer, err := r.producer(m.TransactionalID, m.ProducerID, m.ProducerEpoch)
	if err = cmp.Or(err, r.mayUseGroup(m.Group)); err == nil {
		err = r.server.opts.Raw.AddGroup(r.ctx, producer, m.Group)
	}
	return respond(&kmsg.AddOffsetsToTxnResponse{ErrorCode: r.producerCode(err, txnFencedVersion)})
}

func (r *request) txnOffsetCommit(m *kmsg.TxnOffsetCommitRequest) reply {
	var offsets []offsetToCommit
	for _, t := range m.Topics {
		for _, p := range t.Partitions {
			offsets = append(offsets, offsetToCommit{topic: t.Topic, partition: p.Partition, offset: p.Offset, metadata: p.Metadata})
		}
	}
	producer, refused := r.producer(m.TransactionalID, m.ProducerID, m.ProducerEpoch)
	if refused == nil {
		by := committer{group: m.Group, generation: m.Generation, memberID: m.MemberID, instanceID: m.InstanceID, transactional: true}
		r.commitOffsets(by, offsets, func(c broker.Commit) error {
			return r.server.opts.Raw.StageOffsets(r.ctx, producer, c.Offsets, c.State)
		})
	}
	response := new(kmsg.TxnOffsetCommitResponse)
	for _, t := range m.Topics {
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(t.Partitions))
		for i, o := range offsets[:len(answers)] {
			answers[i].Partition, answers[i].ErrorCode = o.partition, r.coordinatorCode(cmp.Or(refused, o.err))
		}
		offsets = offsets[len(answers):]
		response.Topics = append(response.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	return respond(response)
}

func (r *request) endTxn(m *kmsg.EndTxnRequest) reply {
	producer, err := r.producer(m.TransactionalID, m.ProducerID, m.ProducerEpoch)
	if err == nil {
		err = r.server.opts.Raw.EndTxn(r.ctx, producer, m.Commit)
	}
	return respond(&kmsg.EndTxnResponse{ErrorCode: r.producerCode(err, txnFencedVersion)})
}
