package kafkawire

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

// topics returns each topic's partitions or error. Nil names ask for all.
func (w *wire) topics(names []string, create bool) (described []string) {
	m := &kmsg.MetadataRequest{Version: 11, AllowAutoTopicCreation: create}
	for _, name := range names {
		m.Topics = append(m.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	for _, t := range ask[*kmsg.MetadataResponse](w, m).Topics {
		outcome := nameOf(t.ErrorCode)
		if outcome == "" {
			outcome = fmt.Sprint(len(t.Partitions))
		}
		described = append(described, *t.Topic+": "+outcome)
	}
	return described
}

func (w *wire) create(topic string, configs ...string) kmsg.CreateTopicsResponseTopic {
	wanted := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return ask[*kmsg.CreateTopicsResponse](w, &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{wanted}}).Topics[0]
}

// alter takes "name=value", "name+=value", "name-=value", or "name" to restore the default.
func (w *wire) alter(topic string, configs ...string) kmsg.IncrementalAlterConfigsResponseResource {
	wanted := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, config := range configs {
		name, value, sets := strings.Cut(config, "=")
		op := map[byte]kmsg.IncrementalAlterConfigOp{'+': kmsg.IncrementalAlterConfigOpAppend, '-': kmsg.IncrementalAlterConfigOpSubtract}[name[len(name)-1]]
		if !sets {
			op = kmsg.IncrementalAlterConfigOpDelete
		}
		wanted.Configs = append(wanted.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: strings.TrimRight(name, "+-"), Op: op, Value: &value})
	}
	return ask[*kmsg.IncrementalAlterConfigsResponse](w, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{wanted}}).Resources[0]
}

func (f *fixture) wantConfig(name string, change func(*broker.TopicConfig)) {
	f.t.Helper()
	topic, err := f.engine.Topic(f.t.Context(), name)
	f.must(err)
	want := broker.DefaultTopicConfig()
	change(&want)
	same(f.t, "the settings of "+name, topic.Config, want)
}

func TestMetadataCreatesTopicsOnlyIfBothSidesAllowAndHidesWeirsOwn(t *testing.T) {
	t.Parallel()
	f := start(t, func(o *Options) { o.AdvertisedHost, o.AdvertisedPort = "weir.example.com", 19092 })
	internal := f.createTopic("__weir_state", 1)
	w := f.dial()
	same(t, "not asked to", w.topics([]string{"orders"}, false), []string{"orders: UNKNOWN_TOPIC_OR_PARTITION"})
	same(t, "asked to", w.topics([]string{"orders", "orders", "__weir_state", "a b"}, true),
		[]string{"orders: 4", "__weir_state: INVALID_TOPIC_EXCEPTION", "a b: INVALID_TOPIC_EXCEPTION"})
	same(t, "all", w.topics(nil, false), []string{"orders: 4"})
	none := ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}})
	same(t, "an empty list", fmt.Sprint(len(none.Topics), none.Brokers[0].Host, none.Brokers[0].Port), "0weir.example.com19092")
	same(t, "an empty list in version 0", len(ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{}).Topics), 1)
	byID := &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: internal.ID}}}
	wantCode(t, "Weir's own by id", ask[*kmsg.DeleteTopicsResponse](w, byID).Topics[0].ErrorCode, kerr.UnknownTopicID)
	wantCode(t, "Weir's own by name", w.create("__weir_more").ErrorCode, kerr.InvalidTopicException)

	off := start(t, func(o *Options) { o.AutoCreate = false })
	same(t, "with auto-create off", off.dial().topics([]string{"orders"}, true), []string{"orders: UNKNOWN_TOPIC_OR_PARTITION"})
}

func TestWhatKafkaStreamsAndConnectSendIsHonoured(t *testing.T) {
	t.Parallel()
	f := start(t)
	w := f.dial()
	wantCode(t, "repartition", w.create("repartition", "cleanup.policy=delete", "segment.bytes=52428800", "retention.ms=-1", "message.timestamp.type=CreateTime").ErrorCode, nil)
	f.wantConfig("repartition", func(c *broker.TopicConfig) { c.SegmentBytes, c.Retention = 52428800, broker.Forever })
	wantCode(t, "windowed", w.create("windowed", "cleanup.policy=delete, compact", "retention.ms=86400000").ErrorCode, nil)
	f.wantConfig("windowed", func(c *broker.TopicConfig) { c.Compact, c.Retention = true, 24*time.Hour })
	wantCode(t, "table", w.create("table", "retention.ms=1000", "cleanup.policy=compact", "min.insync.replicas=1", "segment.ms=600000", "delete.retention.ms=100").ErrorCode, nil)
	f.wantConfig("table", func(c *broker.TopicConfig) { c.Compact, c.Retention = true, broker.Forever })
	wantCode(t, "again", w.create("table").ErrorCode, kerr.TopicAlreadyExists)

	// A console sends back all that it was shown.
	shown := ask[*kmsg.DescribeConfigsResponse](w, &kmsg.DescribeConfigsRequest{
		Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "windowed"}},
	})
	replace := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "table"}}}
	for _, c := range shown.Resources[0].Configs {
		replace.Resources[0].Configs = append(replace.Resources[0].Configs, kmsg.AlterConfigsRequestResourceConfig{Name: c.Name, Value: c.Value})
	}
	wantCode(t, "a copy", ask[*kmsg.AlterConfigsResponse](w, replace).Resources[0].ErrorCode, nil)
	f.wantConfig("table", func(c *broker.TopicConfig) { c.Compact, c.Retention = true, 24*time.Hour })
	replace.Resources[0].Configs = nil
	wantCode(t, "nothing", ask[*kmsg.AlterConfigsResponse](w, replace).Resources[0].ErrorCode, nil)
	f.wantConfig("table", func(*broker.TopicConfig) {})
}

func TestACompactedTopicExpiresNothingUntilItsPolicySaysDelete(t *testing.T) {
	t.Parallel()
	f := start(t)
	w := f.dial()
	w.create("table", "cleanup.policy=compact")
	wantCode(t, "retention alone", w.alter("table", "retention.ms=1000").ErrorCode, kerr.InvalidConfig)
	wantCode(t, "the default retention", w.alter("table", "retention.ms").ErrorCode, nil)
	f.wantConfig("table", func(c *broker.TopicConfig) { c.Compact, c.Retention = true, broker.Forever })
	wantCode(t, "with the policy", w.alter("table", "retention.ms=1000", "cleanup.policy+=delete").ErrorCode, nil)
	f.wantConfig("table", func(c *broker.TopicConfig) { c.Compact, c.Retention = true, time.Second })
	wantCode(t, "no more compaction", w.alter("table", "cleanup.policy-=compact", "retention.ms=9223372036854775807").ErrorCode, nil)
	f.wantConfig("table", func(c *broker.TopicConfig) { c.Retention = broker.Forever })
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	t.Parallel()
	f := start(t, func(o *Options) {
		o.CheckTopic = func(_ string, c broker.TopicConfig) error {
			if c.Compact {
				return errors.New("a source needs every event")
			}
			return nil
		}
	})
	w := f.dial()
	w.create("orders")
	for _, config := range []string{
		"message.timestamp.type=LogAppendTime", "min.insync.replicas=2", "remote.storage.enable=true", "max.compaction.lag.ms=1000",
		"min.compaction.lag.ms=1000", "delete.retention.ms=604800000", "compression.type=brotli", "cleanup.policy=",
		"segment.bytes=14", "max.message.bytes=9999999999", "retention.ms=7d", "retention.bytes=-2", "confluent.placement.constraints=x",
	} {
		name, _, _ := strings.Cut(config, "=")
		created, altered := w.create("new", config), w.alter("orders", "weir.dedup.window.ms=5", config)
		wantCode(t, config, created.ErrorCode, kerr.InvalidConfig)
		if !strings.Contains(*created.ErrorMessage, name) || !strings.Contains(orEmpty(altered.ErrorMessage), name) {
			t.Errorf("%s: told %q and %q", config, *created.ErrorMessage, orEmpty(altered.ErrorMessage))
		}
	}
	wantCode(t, "against a job", w.alter("orders", "cleanup.policy=compact").ErrorCode, kerr.PolicyViolation)

	created := ask[*kmsg.CreateTopicsResponse](w, &kmsg.CreateTopicsRequest{Version: 7, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: "valid", NumPartitions: 1, ReplicationFactor: 1},
		{Topic: "replicated", NumPartitions: 1, ReplicationFactor: 3},
		{Topic: "empty", NumPartitions: 0, ReplicationFactor: 1},
		{Topic: "elsewhere", ReplicationFactor: -1, ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1}}}},
	}})
	for i, want := range []*kerr.Error{nil, kerr.InvalidReplicationFactor, kerr.InvalidPartitions, kerr.InvalidReplicaAssignment} {
		wantCode(t, created.Topics[i].Topic, created.Topics[i].ErrorCode, want)
	}
	shrink := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "orders", Count: 2}}}
	wantCode(t, "fewer partitions", ask[*kmsg.CreatePartitionsResponse](w, shrink).Topics[0].ErrorCode, kerr.InvalidPartitions)
	same(t, "the topics", w.topics(nil, false), []string{"orders: 4"})
	f.wantConfig("orders", func(*broker.TopicConfig) {})
}
