package kafkawire

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

type describedConfig = kmsg.DescribeConfigsResponseResourceConfig

func (r *request) describeConfigs(m *kmsg.DescribeConfigsRequest) reply {
	type resource struct {
		kind kmsg.ConfigResourceType
		name string
	}
	described := map[resource]bool{}
	response := kmsg.NewPtrDescribeConfigsResponse()
	for _, wanted := range m.Resources {
		if described[resource{wanted.ResourceType, wanted.ResourceName}] {
			continue
		}
		described[resource{wanted.ResourceType, wanted.ResourceName}] = true
		configs, err := r.configsOf(wanted.ResourceType, wanted.ResourceName)
		answer := kmsg.DescribeConfigsResponseResource{ResourceType: wanted.ResourceType, ResourceName: wanted.ResourceName}
		answer.ErrorCode, answer.ErrorMessage = r.outcome(err)
		answer.Configs = slices.DeleteFunc(configs, func(c describedConfig) bool {
			return len(wanted.ConfigNames) > 0 && !slices.Contains(wanted.ConfigNames, c.Name)
		})
		response.Resources = append(response.Resources, answer)
	}
	return respond(response)
}

func (r *request) configsOf(kind kmsg.ConfigResourceType, name string) ([]describedConfig, error) {
	switch {
	case kind == kmsg.ConfigResourceTypeTopic:
		topic, err := r.topicToSee(name)
		if err != nil {
			return nil, err
		}
		return r.describeTopicConfig(topic.Config), nil
	case kind != kmsg.ConfigResourceTypeBroker || name != "" && name != strconv.Itoa(int(nodeID)):
		return nil, refusef(kerr.InvalidRequest, "only topics and broker %d have configurations", nodeID)
	case name == "": // the defaults that were set on a running cluster
		return nil, nil
	}
	return r.describeBrokerConfig(), nil
}

func (r *request) describeTopicConfig(c broker.TopicConfig) (configs []describedConfig) {
	for _, s := range topicSettings {
		if s.get == nil {
			continue
		}
		d := describedConfig{Name: s.name, Value: new(s.get(&c)), ConfigType: s.kind, Source: kmsg.ConfigSourceDynamicTopicConfig}
		if d.IsDefault = s.fixed || *d.Value == s.get(&r.server.opts.TopicDefaults); d.IsDefault {
			d.Source = kmsg.ConfigSourceDefaultConfig
		}
		configs = append(configs, d)
	}
	return configs
}

func (r *request) describeBrokerConfig() (configs []describedConfig) {
	add := func(name string, kind kmsg.ConfigType, value string) {
		configs = append(configs, describedConfig{Name: name, Value: &value, ConfigType: kind, ReadOnly: true, Source: kmsg.ConfigSourceStaticBrokerConfig})
	}
	opts := &r.server.opts
	add("auto.create.topics.enable", kmsg.ConfigTypeBoolean, strconv.FormatBool(opts.AutoCreate))
	add("delete.topic.enable", kmsg.ConfigTypeBoolean, "true")
	add("num.partitions", kmsg.ConfigTypeInt, strconv.Itoa(int(opts.TopicDefaults.Partitions)))
	add("default.replication.factor", kmsg.ConfigTypeInt, "1")
	for _, s := range topicSettings {
		if s.ofBroker != "" {
			add(s.ofBroker, s.kind, s.get(&opts.TopicDefaults))
		}
	}
	return configs
}

// alterConfigs replaces all of a topic's settings, so those that it leaves out return to
// their defaults. Weir's own is kept, since a client that does not know of it means nothing by that.
func (r *request) alterConfigs(m *kmsg.AlterConfigsRequest) reply {
	response := kmsg.NewPtrAlterConfigsResponse()
	for _, wanted := range m.Resources {
		var changes []configChange
		for _, s := range topicSettings {
			if !s.fixed && s.name != dedupWindowMs {
				changes = append(changes, configChange{name: s.name})
			}
		}
		for _, c := range wanted.Configs {
			changes = append(changes, configChange{name: c.Name, value: c.Value})
		}
		answer := kmsg.AlterConfigsResponseResource{ResourceType: wanted.ResourceType, ResourceName: wanted.ResourceName}
		answer.ErrorCode, answer.ErrorMessage = r.outcome(r.alter(wanted.ResourceType, wanted.ResourceName, changes, m.ValidateOnly))
		response.Resources = append(response.Resources, answer)
	}
	return respond(response)
}

func (r *request) incrementalAlterConfigs(m *kmsg.IncrementalAlterConfigsRequest) reply {
	response := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for _, wanted := range m.Resources {
		var changes []configChange
		for _, c := range wanted.Configs {
			changes = append(changes, configChange{name: c.Name, op: c.Op, value: c.Value})
		}
		answer := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: wanted.ResourceType, ResourceName: wanted.ResourceName}
		answer.ErrorCode, answer.ErrorMessage = r.outcome(r.alter(wanted.ResourceType, wanted.ResourceName, changes, m.ValidateOnly))
		response.Resources = append(response.Resources, answer)
	}
	return respond(response)
}

func (r *request) alter(kind kmsg.ConfigResourceType, name string, changes []configChange, dryRun bool) error {
	if kind != kmsg.ConfigResourceTypeTopic {
		return refusef(kerr.InvalidRequest, "only topics can be configured this way; Weir's own settings are the flags of weir serve")
	}
	return r.changeTopic(name, dryRun, func(c broker.TopicConfig) (broker.TopicConfig, error) { return r.reconfigure(c, changes) })
}
