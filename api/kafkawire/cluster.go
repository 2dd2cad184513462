package kafkawire

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

func (r *request) describeCluster(*kmsg.DescribeClusterRequest) reply {
	response := kmsg.NewPtrDescribeClusterResponse()
	host, port := r.advertised()
	response.ClusterID, response.ControllerID = r.server.opts.Engine.Epoch(), nodeID
	response.Brokers = []kmsg.DescribeClusterResponseBroker{{NodeID: nodeID, Host: host, Port: port}}
	return respond(response)
}

// describeLogDirs gives the sizes of partitions, which is what consoles use it for.
func (r *request) describeLogDirs(m *kmsg.DescribeLogDirsRequest) reply {
	engine := r.server.opts.Engine
	topics, err := engine.Topics(r.ctx)
	wanted := map[string]map[int32]bool{}
	for _, t := range m.Topics {
		if wanted[t.Topic] == nil {
			wanted[t.Topic] = map[int32]bool{}
		}
		for _, index := range t.Partitions {
			wanted[t.Topic][index] = true
		}
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	if dir.Dir = "weir"; err != nil {
		dir.ErrorCode = kerr.KafkaStorageError.Code
	}
	for _, topic := range topics {
		if broker.IsInternal(topic.Name) || !r.caller.MaySee(topic.Name) || m.Topics != nil && wanted[topic.Name] == nil {
			continue
		}
		bounds, _ := engine.Bounds(r.ctx, topic.ID) // none if it has just been deleted
		answer := kmsg.DescribeLogDirsResponseDirTopic{Topic: topic.Name}
		for i, b := range bounds {
			if m.Topics == nil || wanted[topic.Name][int32(i)] {
				answer.Partitions = append(answer.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: int32(i), Size: b.Bytes})
			}
		}
		dir.Topics = append(dir.Topics, answer)
	}
	return respond(&kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}})
}
