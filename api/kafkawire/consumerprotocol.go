package kafkawire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// consumerProtocol is the type of group whose subscriptions and assignments have a known
// form. Only their beginnings are read, which every version and client agrees on.
const consumerProtocol = "consumer"

// subscribedTopics returns, sorted, the valid names in a member's metadata.
func subscribedTopics(protocolType string, metadata []byte) (topics []string) {
	if protocolType != consumerProtocol {
		return nil
	}
	in := kbin.Reader{Src: metadata}
	in.Int16() // the version
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		if topic := in.String(); topic != "" && broker.CheckName("topic", topic) == nil {
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

func assignedPartitions(protocolType string, assignment []byte) (partitions []groups.TopicPartition) {
	if protocolType != consumerProtocol {
		return nil
	}
	in := kbin.Reader{Src: assignment}
	in.Int16() // the version
	for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
		topic := in.String()
		valid := broker.CheckName("topic", topic) == nil
		for n := in.ArrayLen(); n > 0 && in.Ok(); n-- {
			if index := in.Int32(); valid && in.Ok() {
				partitions = append(partitions, groups.TopicPartition{Topic: topic, Partition: index})
			}
		}
	}
	return partitions
}

// encodeAssignment reverses assignedPartitions, for partitions in the order of their topics.
func encodeAssignment(partitions []groups.TopicPartition) []byte {
	var a kmsg.ConsumerMemberAssignment
	for _, p := range partitions {
		if len(a.Topics) == 0 || a.Topics[len(a.Topics)-1].Topic != p.Topic {
			a.Topics = append(a.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: p.Topic})
		}
		last := &a.Topics[len(a.Topics)-1]
		last.Partitions = append(last.Partitions, p.Partition)
	}
	return a.AppendTo(nil)
}
