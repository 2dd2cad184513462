package kafkawire

import (
	"cmp"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

var thisNode = []int32{nodeID}

func (r *request) metadata(m *kmsg.MetadataRequest) reply {
	response := kmsg.NewPtrMetadataResponse()
	host, port := r.advertised()
	response.Brokers = []kmsg.MetadataResponseBroker{{NodeID: nodeID, Host: host, Port: port}}
	response.ClusterID, response.ControllerID = new(r.server.opts.Engine.Epoch()), nodeID

	if m.Topics == nil || m.Version == 0 && len(m.Topics) == 0 {
		topics, err := r.server.opts.Engine.Topics(r.ctx)
		if err != nil {
			return reply{hangUp: err}
		}
		for _, topic := range topics {
			if !broker.IsInternal(topic.Name) && r.caller.MaySee(topic.Name) {
				response.Topics = append(response.Topics, r.describeTopic(topic, nil))
			}
		}
		return respond(response)
	}

	// Each topic is described once, or a small request could ask for a huge reply.
	described := map[broker.Topic]bool{}
	for _, wanted := range m.Topics {
		topic, err := r.wantedTopic(wanted, m.AllowAutoTopicCreation || m.Version < 4)
		if !described[topic] {
			described[topic] = true
			response.Topics = append(response.Topics, r.describeTopic(topic, err))
		}
	}
	return respond(response)
}

// wantedTopic finds or creates a topic. With an error, it returns what the client called it.
func (r *request) wantedTopic(wanted kmsg.MetadataRequestTopic, create bool) (broker.Topic, error) {
	opts := &r.server.opts
	if wanted.Topic == nil || *wanted.Topic == "" && wanted.TopicID != [16]byte{} {
		topic, err := opts.Engine.TopicByID(r.ctx, wanted.TopicID)
		if err != nil || broker.IsInternal(topic.Name) || !r.caller.MaySee(topic.Name) {
			return broker.Topic{ID: wanted.TopicID}, kerr.UnknownTopicID
		}
		return topic, nil
	}
	name := *wanted.Topic
	topic, err := r.topicToSee(name)
	if broker.CodeOf(err) == broker.CodeTopicNotFound && create && opts.AutoCreate && r.caller.MayPublish(name) {
		topic, err = broker.EnsureTopic(r.ctx, opts.Engine, name, opts.TopicDefaults)
	}
	if err != nil {
		return broker.Topic{Name: name}, err
	}
	return topic, nil
}

func (r *request) describeTopic(topic broker.Topic, err error) kmsg.MetadataResponseTopic {
	t := kmsg.NewMetadataResponseTopic()
	t.Topic, t.TopicID, t.ErrorCode = &topic.Name, topic.ID, r.code(err)
	if topic.Name == "" && r.version >= 12 {
		t.Topic = nil
	}
	t.Partitions = make([]kmsg.MetadataResponseTopicPartition, topic.Config.Partitions)
	for i := range t.Partitions {
		t.Partitions[i] = kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: nodeID, LeaderEpoch: leaderEpoch, Replicas: thisNode, ISR: thisNode,
		}
	}
	return t
}

// advertised is where this client should find the broker.
func (r *request) advertised() (host string, port int32) {
	opts := &r.server.opts
	if reached, ok := r.conn.socket.LocalAddr().(*net.TCPAddr); ok {
		host, port = reached.IP.String(), int32(reached.Port)
	}
	return cmp.Or(opts.AdvertisedHost, host), cmp.Or(int32(opts.AdvertisedPort), port)
}

func (r *request) findCoordinator(m *kmsg.FindCoordinatorRequest) reply {
	const ofGroup, ofTransaction = 0, 1
	var err error
	switch m.CoordinatorType {
	case ofGroup:
		err = r.mayUseGroup(m.CoordinatorKey)
	case ofTransaction:
	default:
		err = refusef(kerr.InvalidRequest, "coordinator type %d is not supported", m.CoordinatorType)
	}
	response := &kmsg.FindCoordinatorResponse{NodeID: -1, Port: -1}
	if response.ErrorCode, response.ErrorMessage = r.outcome(err); err == nil {
		response.NodeID = nodeID
		response.Host, response.Port = r.advertised()
	}
	return respond(response)
}
