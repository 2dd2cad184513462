package kafkawire

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

func (r *request) listOffsets(m *kmsg.ListOffsetsRequest) reply {
	const latest, earliest = -1, -2
	response := new(kmsg.ListOffsetsResponse)
	find, isolation := r.boundsByName(r.topicToSee), isolationOf(m.IsolationLevel)
	searched := map[broker.Partition]bool{}
	for _, t := range m.Topics {
		topic, answers := find(t.Topic), make([]kmsg.ListOffsetsResponseTopicPartition, len(t.Partitions))
		for i, asked := range t.Partitions {
			a := &answers[i]
			a.Partition, a.Offset, a.Timestamp, a.LeaderEpoch = asked.Partition, -1, -1, -1
			p, err := topic.partition(asked.Partition, asked.CurrentLeaderEpoch)
			switch {
			case err != nil:
			case asked.Timestamp == latest:
				a.Offset = topic.bounds[p.Index].Limit(isolation)
			case asked.Timestamp == earliest:
				a.Offset = topic.bounds[p.Index].Start
			case asked.Timestamp < 0:
				err = kerr.UnsupportedVersion
			case searched[p]: // as with Kafka; each search may read much
				err = kerr.InvalidRequest
			default:
				searched[p] = true
				a.Offset, a.Timestamp, err = r.server.opts.Raw.OffsetOfTime(r.ctx, p, asked.Timestamp, isolation)
			}
			if a.ErrorCode = r.code(err); a.Offset >= 0 {
				a.LeaderEpoch = leaderEpoch
			}
		}
		response.Topics = append(response.Topics, kmsg.ListOffsetsResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	return respond(response)
}
