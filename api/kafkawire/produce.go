package kafkawire

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

// produce queues a request's batches, and leaves the wait for the disk until later.
func (r *request) produce(m *kmsg.ProduceRequest) reply {
	const zstdVersion = 7
	p := broker.Produce{NoZstd: r.version < zstdVersion}
	var refused error
	switch m.Acks {
	case -1:
	case 0, 1:
		p.Acks = broker.AcksWritten
	default:
		refused = refusef(kerr.InvalidRequiredAcks, "acks is %d; use 0, 1 or all", m.Acks)
	}
	if id := m.TransactionID; id != nil && *id != "" && refused == nil {
		p.Producer, refused = r.producerName(*id)
	}

	response := &kmsg.ProduceResponse{Topics: make([]kmsg.ProduceResponseTopic, len(m.Topics))}
	var awaited []*kmsg.ProduceResponseTopicPartition
	var failure error
	settle := func(answer *kmsg.ProduceResponseTopicPartition, result broker.Produced) {
		if answer.ErrorCode, answer.ErrorMessage = r.outcome(result.Err); result.Err == nil {
			answer.BaseOffset, answer.LogStartOffset = result.Offset, result.Start
		}
		failure = cmp.Or(failure, result.Err)
	}
	for i, t := range m.Topics {
		topic, err := r.topicToPublish(t.Topic)
		err = cmp.Or(refused, err)
		answers := make([]kmsg.ProduceResponseTopicPartition, len(t.Partitions))
		response.Topics[i] = kmsg.ProduceResponseTopic{Topic: t.Topic, Partitions: answers}
		for j, part := range t.Partitions {
			answers[j].Default()
			answers[j].Partition, answers[j].BaseOffset = part.Partition, -1
			if err != nil {
				settle(&answers[j], broker.Produced{Err: err})
				continue
			}
			p.Batches = append(p.Batches, broker.Batch{Partition: broker.Partition{Topic: topic.ID, Index: part.Partition}, Bytes: part.Records})
			awaited = append(awaited, &answers[j])
		}
	}

	wait, unanswered := r.server.opts.Raw.Produce(r.ctx, p), m.Acks == 0
	return reply{later: func() reply {
		for i, result := range wait() {
			settle(awaited[i], result)
		}
		switch {
		case !unanswered:
			return respond(response)
		case failure != nil: // as with Kafka, only a hang-up can tell the client
			return reply{hangUp: violationf("a Produce with acks=0 was refused: %w", failure)}
		}
		return reply{}
	}}
}
