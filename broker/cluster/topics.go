package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/watch"
)

const maxEventBytes = maxMessageBytes - 1<<20

// administer runs one change to topics at a time, on a catalog that is up to
// date. A change has several steps, so it is not left half done for a caller who leaves.
func (e *Engine) administer(ctx context.Context, doing string, change func(context.Context) error) error {
	e.administering.Lock()
	defer e.administering.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(e.running, 2*e.tuning.writeTimeout)
	defer cancel()
	_, err := e.shards.any(ctx) // the last step needs one
	if err == nil {
		err = e.refreshTopics(ctx)
	}
	if err == nil {
		err = change(ctx)
	}
	if isAny(err, kerr.InvalidConfig, kerr.InvalidReplicationFactor, kerr.InvalidPartitions, kerr.PolicyViolation, kerr.TopicDeletionDisabled) {
		return broker.Errorf(broker.CodeInvalidConfig, "Kafka refused to %s: %w", doing, err)
	}
	return unavailable(ctx, doing, err)
}

// CreateTopic implements broker.Engine. An internal topic gets at least the
// default replication, and takes events of any size that Kafka can.
func (e *Engine) CreateTopic(ctx context.Context, name string, config broker.TopicConfig) (created broker.Topic, err error) {
	kafkaName, usable := e.names.inKafka(name)
	if !usable {
		return created, broker.Errorf(broker.CodeInvalidName, "topic name %q is reserved; choose another", name)
	}
	if broker.IsInternal(name) {
		config.ReplicationFactor = max(config.ReplicationFactor, e.defaults.ReplicationFactor)
		config.MinInsyncReplicas = max(config.MinInsyncReplicas, e.defaults.MinInsyncReplicas)
		config.MaxEventBytes = maxEventBytes
	}
	errExists := broker.Errorf(broker.CodeTopicExists, "topic %q already exists", name)
	err = e.administer(ctx, fmt.Sprintf("create topic %q", name), func(ctx context.Context) error {
		switch known := e.catalog.snapshot(); {
		case known.byName[name] != nil:
			return errExists
		case len(known.byName) >= e.opts.MaxTopics:
			return broker.Errorf(broker.CodeLimitReached,
				"cannot create topic %q: there are %d topics, the limit; delete one or raise --max-topics", name, len(known.byName))
		}
		if err := e.checkConfig(name, config, 0); err != nil {
			return err
		}
		configs := kafka.ConfigsOf(config)
		configs[kafka.UncleanElection] = "false"
		switch err := e.createInKafka(ctx, kafkaName, config.Partitions, config.ReplicationFactor, configs); {
		case errors.Is(err, kerr.TopicAlreadyExists):
			return errExists
		case errors.Is(err, kerr.InvalidTopicException):
			return broker.Errorf(broker.CodeInvalidName, "Kafka refused the name %q: %w", name, err)
		case err != nil:
			return err
		}
		if err := e.catalog.refresh(ctx); err != nil {
			return err
		}
		t := e.catalog.snapshot().byName[name]
		if t == nil {
			return kerr.UnknownTopicOrPartition
		}
		created, err = e.announce(ctx, t.ID, config.DedupWindow)
		return err
	})
	return created, err
}

func (e *Engine) checkConfig(name string, config broker.TopicConfig, hadPartitions int32) error {
	if err := config.Validate(); err != nil {
		return err
	}
	partitions := int(config.Partitions - hadPartitions)
	for _, t := range e.catalog.snapshot().byName {
		partitions += len(t.partitions)
	}
	switch {
	case config.Partitions < hadPartitions:
		return broker.Errorf(broker.CodeInvalidConfig,
			"partitions is %d, but topic %q has %d and they can only grow", config.Partitions, name, hadPartitions)
	case config.Partitions > hadPartitions && partitions > e.opts.MaxPartitions:
		return broker.Errorf(broker.CodeLimitReached,
			"topic %q would bring the partitions of all topics to %d; the limit is %d (--max-partitions)", name, partitions, e.opts.MaxPartitions)
	case hadPartitions == 0 && config.MaxEventBytes > maxEventBytes:
		return errEventLimit(config)
	case config.ReplicationFactor > 1<<14:
		return broker.Errorf(broker.CodeInvalidConfig, "replication_factor is %d; it cannot exceed the number of brokers", config.ReplicationFactor)
	}
	return nil
}

func errEventLimit(config broker.TopicConfig) error {
	return broker.Errorf(broker.CodeInvalidConfig, "max_event_bytes is %d; on a Kafka cluster it can be up to %d", config.MaxEventBytes, maxEventBytes)
}

// createInKafka returns once the brokers know the topic, whoever created it.
func (e *Engine) createInKafka(ctx context.Context, name string, partitions int32, replicas int, configs kafka.Configs) error {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: int16(replicas)}
	for name, value := range configs {
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, t)
	response, err := request.RequestWith(ctx, e.clients.admin)
	if err == nil && len(response.Topics) == 1 {
		err = refusal(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
	}
	if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
		e.awaitBrokers(ctx, name, func(t *topic) bool { return t != nil })
	}
	return err
}

// awaitBrokers gives each broker that answers a while to learn of a change, so
// that whichever a gateway asks next has it. It passes nil for an unknown topic.
func (e *Engine) awaitBrokers(ctx context.Context, name string, changed func(*topic) bool) {
	ctx, cancel := context.WithTimeout(ctx, e.tuning.readTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, node := range e.catalog.snapshot().brokers {
		wg.Go(func() {
			for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
				known, err := e.catalog.topicsOn(ctx, node, name)
				var t *topic
				if len(known) == 1 {
					var configs map[string]kafka.Configs
					configs, err = describeConfigs(ctx, e.clients.admin.Broker(int(node)), []string{name})
					t, known[0].configs = known[0], configs[name]
				}
				if err != nil || changed(t) || !watch.Sleep(ctx, pause) {
					return
				}
			}
		})
	}
	wg.Wait()
}

// announce stores what Kafka cannot of a topic, and returns it as it now is.
func (e *Engine) announce(ctx context.Context, id broker.TopicID, dedupWindow time.Duration) (broker.Topic, error) {
	if err := e.store(ctx, nil, entryOf(topicKey(id), topicSettings{DedupWindow: dedupWindow})); err != nil {
		return broker.Topic{}, err
	}
	if err := e.refreshTopics(ctx); err != nil {
		return broker.Topic{}, err
	}
	return e.TopicByID(ctx, id)
}

// UpdateTopic implements broker.Engine. It sends Kafka only what changes, so it
// leaves alone what other gateways and tools change meanwhile.
func (e *Engine) UpdateTopic(ctx context.Context, id broker.TopicID, change func(*broker.TopicConfig)) (updated broker.Topic, err error) {
	e.catalog.markStale(id)
	err = e.administer(ctx, "change a topic", func(ctx context.Context) error {
		t, err := e.catalog.snapshot().partition(broker.Partition{Topic: id})
		if err != nil {
			return err
		}
		updated = t.Topic
		config := &updated.Config
		switch change(config); {
		case *config == t.Config:
			return nil
		case config.MaxEventBytes != t.Config.MaxEventBytes && config.MaxEventBytes > maxEventBytes:
			return errEventLimit(*config)
		case config.ReplicationFactor != t.Config.ReplicationFactor:
			return broker.Errorf(broker.CodeInvalidConfig, "replication_factor is %d, but topic %q has %d; only kafka-reassign-partitions.sh can change that",
				config.ReplicationFactor, t.Name, t.Config.ReplicationFactor)
		}
		if err := e.checkConfig(t.Name, *config, t.Config.Partitions); err != nil {
			return err
		}
		configs := changedConfigs(t, *config)
		if err := e.alterConfigs(ctx, t, configs); err != nil {
			return err
		}
		if err := e.grow(ctx, t, config.Partitions); err != nil {
			return err
		}
		e.awaitBrokers(ctx, t.kafkaName, func(now *topic) bool {
			return now == nil || len(now.partitions) >= int(config.Partitions) && (now.configs == nil || hasConfigs(now.configs, configs))
		})
		updated, err = e.announce(ctx, id, config.DedupWindow)
		return err
	})
	if err != nil {
		return broker.Topic{}, err
	}
	return updated, nil
}

func changedConfigs(t *topic, config broker.TopicConfig) kafka.Configs {
	was, wanted := kafka.ConfigsOf(t.Config), kafka.ConfigsOf(config)
	changed := maps.Clone(wanted)
	maps.DeleteFunc(changed, func(name, value string) bool { return was[name] == value })
	// A topic that is only compacted can have a retention.ms that does not yet apply.
	if changed[kafka.CleanupPolicy]+changed[kafka.RetentionMs]+changed[kafka.RetentionBytes] != "" {
		for _, name := range []string{kafka.CleanupPolicy, kafka.RetentionMs, kafka.RetentionBytes} {
			changed[name] = wanted[name]
		}
	}
	if delete(changed, kafka.CompactionLag); len(changed) > 0 || config.DedupWindow != t.Config.DedupWindow {
		// A longer lag than the window needs is the operator's, unless it was the last window.
		lag, needed := t.configs.Int(kafka.CompactionLag, 0), config.DedupWindow.Milliseconds()
		if lag < needed || lag == t.Config.DedupWindow.Milliseconds() && lag != needed {
			changed[kafka.CompactionLag] = strconv.FormatInt(needed, 10)
		}
	}
	return changed
}

func hasConfigs(have, want kafka.Configs) bool {
	for name, value := range want {
		if got, reported := have[name]; reported && got != value {
			return false
		}
	}
	return true
}

func (e *Engine) alterConfigs(ctx context.Context, t *topic, configs kafka.Configs) error {
	if len(configs) == 0 {
		return nil
	}
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.kafkaName}
	for name, value := range configs {
		resource.Configs = append(resource.Configs,
			kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value})
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, resource)
	response, err := request.RequestWith(ctx, e.clients.admin)
	if err == nil && len(response.Resources) == 1 {
		err = refusal(response.Resources[0].ErrorCode, response.Resources[0].ErrorMessage)
	}
	return err
}

func (e *Engine) grow(ctx context.Context, t *topic, partitions int32) error {
	if partitions == t.Config.Partitions {
		return nil
	}
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = append(request.Topics, kmsg.CreatePartitionsRequestTopic{Topic: t.kafkaName, Count: partitions})
	response, err := request.RequestWith(ctx, e.clients.admin)
	if err == nil && len(response.Topics) == 1 {
		err = refusal(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
	}
	return err
}

// DeleteTopic implements broker.Engine.
func (e *Engine) DeleteTopic(ctx context.Context, id broker.TopicID) error {
	return e.administer(ctx, "delete a topic", func(ctx context.Context) error {
		t, err := e.catalog.snapshot().partition(broker.Partition{Topic: id})
		if err != nil {
			return err
		}
		request := kmsg.NewPtrDeleteTopicsRequest()
		request.TopicNames = []string{t.kafkaName} // for a broker too old to delete by id
		request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{TopicID: id})
		response, err := request.RequestWith(ctx, e.clients.admin)
		if err == nil && len(response.Topics) == 1 {
			err = refusal(response.Topics[0].ErrorCode, response.Topics[0].ErrorMessage)
		}
		if err != nil && !isAny(err, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition) {
			return err
		}
		e.awaitBrokers(ctx, t.kafkaName, func(now *topic) bool { return now == nil || now.ID != id })
		forgotten := append(e.offsetDeletions(id), broker.State{Key: topicKey(id)})
		if err := e.store(ctx, nil, forgotten...); err != nil {
			return err
		}
		return e.catalog.refresh(ctx)
	})
}

// Truncate implements broker.Engine.
func (e *Engine) Truncate(ctx context.Context, id broker.TopicID, before time.Time) error {
	return e.administer(ctx, "truncate a topic", func(ctx context.Context) error {
		t, err := e.catalog.snapshot().partition(broker.Partition{Topic: id})
		if err != nil {
			return err
		}
		starts, err := e.offsetsAt(ctx, t.allPartitions(), before)
		if err != nil {
			return err
		}
		defer e.readAhead.clear()
		return e.onLeaders(ctx, t.allPartitions(), func(node int32, s share) error { return e.deleteRecords(ctx, node, s, starts) })
	})
}

func (e *Engine) deleteRecords(ctx context.Context, node int32, s share, starts map[broker.Partition]int64) error {
	request := kmsg.NewPtrDeleteRecordsRequest()
	for t, indexes := range s {
		rt := kmsg.DeleteRecordsRequestTopic{Topic: t.kafkaName}
		for _, i := range indexes {
			rt.Partitions = append(rt.Partitions,
				kmsg.DeleteRecordsRequestTopicPartition{Partition: i, Offset: starts[broker.Partition{Topic: t.ID, Index: i}]})
		}
		request.Topics = append(request.Topics, rt)
	}
	response, err := ask[*kmsg.DeleteRecordsResponse](ctx, e.clients.admin, node, request)
	if err != nil {
		return err
	}
	for _, rt := range response.Topics {
		for _, rp := range rt.Partitions {
			if err := kerr.ErrorForCode(rp.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}
