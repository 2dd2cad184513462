package kafkawire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

func (r *request) createTopics(m *kmsg.CreateTopicsRequest) reply {
	response := kmsg.NewPtrCreateTopicsResponse()
	for _, wanted := range m.Topics {
		topic, err := r.createTopic(wanted, m.ValidateOnly)
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic, answer.TopicID = wanted.Topic, topic.ID
		if answer.ErrorCode, answer.ErrorMessage = r.outcome(err); err == nil {
			answer.NumPartitions, answer.ReplicationFactor = topic.Config.Partitions, 1
		}
		if !m.ValidateOnly {
			r.audit("topics", wanted.Topic, err)
		}
		if err == nil && len(response.Topics) < maxDescribedTopics {
			for _, c := range r.describeTopicConfig(topic.Config) {
				answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: c.Name, Value: c.Value, ReadOnly: c.ReadOnly, Source: int8(c.Source)})
			}
		}
		response.Topics = append(response.Topics, answer)
	}
	return respond(response)
}

// maxDescribedTopics bounds the topics whose settings a CreateTopics is told.
const maxDescribedTopics = 1_000

func (r *request) createTopic(wanted kmsg.CreateTopicsRequestTopic, dryRun bool) (broker.Topic, error) {
	if err := r.mayAdministerTopics(); err != nil {
		return broker.Topic{}, err
	}
	opts := &r.server.opts
	if _, err := r.topic(wanted.Topic); err == nil {
		return broker.Topic{}, broker.Errorf(broker.CodeTopicExists, "topic %q already exists", wanted.Topic)
	} else if broker.CodeOf(err) != broker.CodeTopicNotFound {
		return broker.Topic{}, err
	}
	var changes []configChange
	for _, c := range wanted.Configs {
		changes = append(changes, configChange{name: c.Name, value: c.Value})
	}
	config, err := r.reconfigure(opts.TopicDefaults, changes)
	if err != nil {
		return broker.Topic{}, err
	}
	switch {
	case wanted.ReplicationFactor != -1 && wanted.ReplicationFactor != 1:
		return broker.Topic{}, refusef(kerr.InvalidReplicationFactor, "the replication factor is %d, but Weir is one broker; give 1 or -1", wanted.ReplicationFactor)
	case len(wanted.ReplicaAssignment) > 0:
		config.Partitions = int32(len(wanted.ReplicaAssignment))
	case wanted.NumPartitions > 0:
		config.Partitions = wanted.NumPartitions
	case wanted.NumPartitions != -1:
		return broker.Topic{}, refusef(kerr.InvalidPartitions, "the number of partitions is %d; give 1 or more, or -1 for the default", wanted.NumPartitions)
	}
	for _, a := range wanted.ReplicaAssignment {
		if !slices.Equal(a.Replicas, thisNode) {
			return broker.Topic{}, errReplicas
		}
	}
	if dryRun {
		return broker.Topic{Name: wanted.Topic, Config: config}, nil
	}
	return opts.Engine.CreateTopic(r.ctx, wanted.Topic, config)
}

var errReplicas = refusef(kerr.InvalidReplicaAssignment, "Weir is one broker, so the replicas of every partition must be [%d]", nodeID)

func (r *request) deleteTopics(m *kmsg.DeleteTopicsRequest) reply {
	for _, name := range m.TopicNames {
		m.Topics = append(m.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	response := kmsg.NewPtrDeleteTopicsResponse()
	for _, wanted := range m.Topics {
		topic, err := broker.Topic{ID: wanted.TopicID, Name: orEmpty(wanted.Topic)}, r.mayAdministerTopics()
		if err == nil {
			topic, err = r.wantedTopic(kmsg.MetadataRequestTopic{Topic: wanted.Topic, TopicID: wanted.TopicID}, false)
		}
		if err == nil {
			err = r.server.opts.DeleteTopic(r.ctx, topic)
		}
		r.audit("topics", topic.Name, err)
		answer := kmsg.DeleteTopicsResponseTopic{Topic: &topic.Name, TopicID: topic.ID}
		answer.ErrorCode, answer.ErrorMessage = r.outcome(err)
		response.Topics = append(response.Topics, answer)
	}
	return respond(response)
}

func (r *request) createPartitions(m *kmsg.CreatePartitionsRequest) reply {
	response := kmsg.NewPtrCreatePartitionsResponse()
	for _, wanted := range m.Topics {
		err := r.changeTopic(wanted.Topic, m.ValidateOnly, func(c broker.TopicConfig) (broker.TopicConfig, error) {
			if wanted.Count <= c.Partitions {
				return c, refusef(kerr.InvalidPartitions, "topic %q has %d partitions already, and they can only grow", wanted.Topic, c.Partitions)
			}
			for _, a := range wanted.Assignment {
				if !slices.Equal(a.Replicas, thisNode) {
					return c, errReplicas
				}
			}
			c.Partitions = wanted.Count
			return c, nil
		})
		answer := kmsg.CreatePartitionsResponseTopic{Topic: wanted.Topic}
		answer.ErrorCode, answer.ErrorMessage = r.outcome(err)
		response.Topics = append(response.Topics, answer)
	}
	return respond(response)
}

// changeTopic applies a change to a topic's settings of the moment, and audits that.
func (r *request) changeTopic(name string, dryRun bool, change func(broker.TopicConfig) (broker.TopicConfig, error)) (err error) {
	if !dryRun {
		defer func() { r.audit("topics", name, err) }()
	}
	if err := r.mayAdministerTopics(); err != nil {
		return err
	}
	for opts := &r.server.opts; ; {
		topic, err := r.topic(name)
		if err != nil {
			return err
		}
		changed, err := change(topic.Config)
		if err != nil {
			return err
		}
		if err := opts.CheckTopic(name, changed); err != nil {
			return refusef(kerr.PolicyViolation, "%s", err)
		} else if dryRun {
			return nil
		}
		var stale bool
		_, err = opts.Engine.UpdateTopic(r.ctx, topic.ID, func(current *broker.TopicConfig) {
			if stale = *current != topic.Config; !stale {
				*current = changed
			}
		})
		if !stale {
			return err
		}
	}
}

func (r *request) deleteRecords(m *kmsg.DeleteRecordsRequest) reply {
	response := kmsg.NewPtrDeleteRecordsResponse()
	for _, wanted := range m.Topics {
		answer := kmsg.DeleteRecordsResponseTopic{Topic: wanted.Topic}
		var outcome error = kerr.InvalidRequest // which is not audited
		for _, p := range wanted.Partitions {
			start, err := r.deleteBefore(wanted.Topic, p.Partition, p.Offset)
			if outcome != nil {
				outcome = err
			}
			answer.Partitions = append(answer.Partitions, kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, LowWatermark: start, ErrorCode: r.code(err)})
		}
		r.audit("topics", wanted.Topic, outcome)
		response.Topics = append(response.Topics, answer)
	}
	return respond(response)
}

func (r *request) deleteBefore(name string, index int32, offset int64) (start int64, err error) {
	if err := r.mayAdministerTopics(); err != nil {
		return -1, err
	}
	p, err := r.partitionToConsume(name, index)
	if err == nil {
		start, err = r.server.opts.Raw.TruncateTo(r.ctx, p, offset)
	}
	if err != nil {
		return -1, err
	}
	return start, nil
}
