package restproxy

import (
	"strconv"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
)

// brokerID is the one broker that Weir appears to be.
const brokerID = 0

func listBrokers(c confluent.Call) error {
	return confluent.Send(c, ContentTypeV2, struct {
		Brokers []int `json:"brokers"`
	}{[]int{brokerID}})
}

func (p proxy) listTopics(c confluent.Call) error {
	topics, err := p.Engine.Topics(c.Context())
	if err != nil {
		return err
	}
	var names []string
	for _, t := range topics {
		if !broker.IsInternal(t.Name) && c.Caller().MaySee(t.Name) {
			names = append(names, t.Name)
		}
	}
	return confluent.Send(c, ContentTypeV2, names)
}

func (p proxy) topic(c confluent.Call) (broker.Topic, error) {
	name := c.Param("topic")
	if err := broker.CheckName("topic", name); err != nil {
		return broker.Topic{}, err
	}
	return p.Engine.Topic(c.Context(), name)
}

// partitionIn returns the one that the path names.
func partitionIn(c confluent.Call, topic broker.Topic) (int32, error) {
	index, err := strconv.ParseInt(c.Param("partition"), 10, 32)
	if err != nil {
		return 0, confluent.Errorf(codePartitionNotFound, "partition %.32q is not a number", c.Param("partition"))
	}
	return int32(index), checkPartition(topic, int32(index))
}

func checkPartition(topic broker.Topic, index int32) error {
	if index < 0 || index >= topic.Config.Partitions {
		return confluent.Errorf(codePartitionNotFound, "topic %q has no partition %d; it has 0 to %d", topic.Name, index, topic.Config.Partitions-1)
	}
	return nil
}

type partition struct {
	Partition int32     `json:"partition"`
	Leader    int       `json:"leader"`
	Replicas  []replica `json:"replicas"`
}

type replica struct {
	Broker int  `json:"broker"`
	Leader bool `json:"leader"`
	InSync bool `json:"in_sync"`
}

func partitionsOf(topic broker.Topic) []partition {
	partitions, replicas := make([]partition, topic.Config.Partitions), []replica{{Broker: brokerID, Leader: true, InSync: true}}
	for i := range partitions {
		partitions[i] = partition{Partition: int32(i), Leader: brokerID, Replicas: replicas}
	}
	return partitions
}

func (p proxy) getTopic(c confluent.Call) error {
	topic, err := p.topic(c)
	if err != nil {
		return err
	}
	return confluent.Send(c, ContentTypeV2, struct {
		Name       string        `json:"name"`
		Configs    kafka.Configs `json:"configs"`
		Partitions []partition   `json:"partitions"`
	}{topic.Name, kafka.ConfigsOf(topic.Config), partitionsOf(topic)})
}

func (p proxy) listPartitions(c confluent.Call) error {
	topic, err := p.topic(c)
	if err != nil {
		return err
	}
	return confluent.Send(c, ContentTypeV2, partitionsOf(topic))
}

func (p proxy) partition(c confluent.Call) (broker.Topic, int32, error) {
	topic, err := p.topic(c)
	if err != nil {
		return topic, 0, err
	}
	index, err := partitionIn(c, topic)
	return topic, index, err
}

func (p proxy) getPartition(c confluent.Call) error {
	topic, index, err := p.partition(c)
	if err != nil {
		return err
	}
	return confluent.Send(c, ContentTypeV2, partitionsOf(topic)[index])
}

func (p proxy) getOffsets(c confluent.Call) error {
	topic, index, err := p.partition(c)
	if err != nil {
		return err
	}
	bounds, err := p.Engine.Bounds(c.Context(), topic.ID)
	if err != nil {
		return err
	}
	return confluent.Send(c, ContentTypeV2, struct {
		Beginning int64 `json:"beginning_offset"`
		End       int64 `json:"end_offset"`
	}{bounds[index].Start, bounds[index].End})
}

type resource struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Self string `json:"self"`
	} `json:"metadata"`
}

func resourceAt(c confluent.Call, kind, path string) (r resource) {
	scheme := "http://"
	if c.Request().TLS != nil {
		scheme = "https://"
	}
	r.Kind, r.Metadata.Self = kind, scheme+c.Request().Host+Prefix+path
	return r
}

type cluster struct {
	resource
	ID string `json:"cluster_id"`
}

// cluster describes the only one. A path may call it anything, so that a
// producer keeps the id that it was configured with.
func (p proxy) cluster(c confluent.Call) cluster {
	id := p.Engine.Epoch()
	return cluster{resourceAt(c, "KafkaCluster", "/v3/clusters/"+id), id}
}

func (p proxy) getCluster(c confluent.Call) error {
	return confluent.Send(c, ContentTypeV3, p.cluster(c))
}

func (p proxy) listClusters(c confluent.Call) error {
	return confluent.Send(c, ContentTypeV3, struct {
		resource
		Data []cluster `json:"data"`
	}{resourceAt(c, "KafkaClusterList", "/v3/clusters"), []cluster{p.cluster(c)}})
}
