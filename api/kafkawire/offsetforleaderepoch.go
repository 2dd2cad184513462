package kafkawire

import "github.com/twmb/franz-go/pkg/kmsg"

// offsetForLeaderEpoch answers with the partition's end, where the only epoch ends so
// far. A client that has read further, as before a restore, thus learns of the loss.
func (r *request) offsetForLeaderEpoch(m *kmsg.OffsetForLeaderEpochRequest) reply {
	response := new(kmsg.OffsetForLeaderEpochResponse)
	find := r.boundsByName(r.topicToSee)
	for _, t := range m.Topics {
		topic, answers := find(t.Topic), make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(t.Partitions))
		for i, asked := range t.Partitions {
			a := &answers[i]
			p, err := topic.partition(asked.Partition, asked.CurrentLeaderEpoch)
			a.Partition, a.ErrorCode, a.LeaderEpoch, a.EndOffset = asked.Partition, r.code(err), -1, -1
			if err == nil && asked.LeaderEpoch == leaderEpoch {
				a.LeaderEpoch, a.EndOffset = leaderEpoch, topic.bounds[p.Index].End
			}
		}
		response.Topics = append(response.Topics, kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	return respond(response)
}
