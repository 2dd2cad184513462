package cdc

import (
	"context"
	"fmt"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/catalog"
)

// topicOf names the topic that takes a table's events.
func (s *spec) topicOf(table catalog.Name) string {
	if s.sharedTopic != "" {
		return s.sharedTopic
	}
	return s.name + "." + strings.Map(topicRune, table.Schema+"."+table.Table)
}

// destinationOf changes whenever readers would look for a table's rows elsewhere.
func (s *spec) destinationOf(table catalog.Name) string {
	return s.topicOf(table) + " " + table.String()
}

func topicRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '-' {
		return r
	}
	return '_'
}

// checkTopics refuses tables whose events could not be told apart by topic.
func (s *spec) checkTopics(tables []catalog.Name) error {
	if s.sharedTopic != "" {
		return nil
	}
	taken := make(map[string]catalog.Name, len(tables))
	for _, table := range tables {
		topic := s.topicOf(table)
		if err := broker.CheckName("topic", topic); err != nil {
			return fmt.Errorf("table %s: %w", table, err)
		}
		if other, is := taken[topic]; is && other != table {
			return errCollision(other, table, topic)
		}
		taken[topic] = table
	}
	return nil
}

func errCollision(a, b catalog.Name, topic string) error {
	return fmt.Errorf("tables %s and %s would both go to topic %q; capture one with another source, or set topic", a, b, topic)
}

// ensureTopic returns one of a source's topics, which it creates if need be.
func (k *kind) ensureTopic(ctx context.Context, s *spec, name string) (broker.Topic, error) {
	config := k.topicDefaults
	if s.sharedTopic != "" {
		config.Partitions, config.Compact = 1, false
	}
	topic, err := broker.EnsureTopic(ctx, k.engine, name, config)
	if err == nil && s.sharedTopic != "" && !keepsCommitOrder(topic.Config) {
		err = unusable("topic %q must have one partition and no compaction, to hold every change in commit order; delete it, or choose another", name)
	}
	return topic, err
}

func (k *kind) ensureTopics(ctx context.Context, s *spec, tables []catalog.Table) error {
	for _, table := range tables {
		if _, err := k.ensureTopic(ctx, s, s.topicOf(table.Name)); err != nil {
			return err
		}
	}
	return nil
}

func keepsCommitOrder(config broker.TopicConfig) bool {
	return config.Partitions == 1 && !config.Compact
}

// CheckTopic refuses settings that would take the order out of a source's shared topic.
func (s *Service) CheckTopic(topic string, config broker.TopicConfig) error {
	if keepsCommitOrder(config) {
		return nil
	}
	for _, name := range s.Names() {
		if status, err := s.Status(name); err == nil && status.Definition.Topic == topic {
			return broker.Errorf(broker.CodeInvalidConfig,
				"topic %q holds the changes of source %q in commit order, so it keeps one partition and cannot be compacted", topic, name)
		}
	}
	return nil
}
