package kafka

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
)

// The names of the topic configs that Weir's settings map to.
const (
	CleanupPolicy     = "cleanup.policy"
	CompactionLag     = "min.compaction.lag.ms"
	CompressionType   = "compression.type"
	MaxMessageBytes   = "max.message.bytes"
	MinInsyncReplicas = "min.insync.replicas"
	RetentionBytes    = "retention.bytes"
	RetentionMs       = "retention.ms"
	SegmentBytes      = "segment.bytes"
	UncleanElection   = "unclean.leader.election.enable"
)

// framingBytes is how far max.message.bytes exceeds max_event_bytes. It is room
// for the batch and record around an event, and the headers that Weir adds.
const framingBytes = 16 << 10

// Configs is a topic's configs, by name.
type Configs map[string]string

// ConfigsOf returns the configs that give a Kafka topic the given settings.
func ConfigsOf(c broker.TopicConfig) Configs {
	configs := Configs{
		CleanupPolicy:     "delete",
		CompactionLag:     strconv.FormatInt(c.DedupWindow.Milliseconds(), 10), // ids are recovered from the log
		CompressionType:   string(c.Compression),
		MaxMessageBytes:   strconv.Itoa(c.MaxEventBytes + framingBytes),
		MinInsyncReplicas: strconv.Itoa(c.MinInsyncReplicas),
		RetentionBytes:    "-1",
		RetentionMs:       "-1",
		SegmentBytes:      strconv.FormatInt(c.SegmentBytes, 10),
	}
	if c.Compact {
		configs[CleanupPolicy] = "compact,delete"
	}
	if c.Compression == broker.CompressionNone {
		configs[CompressionType] = "producer"
	}
	if c.Retention != broker.Forever {
		configs[RetentionMs] = strconv.FormatInt(max(c.Retention.Milliseconds(), 1), 10)
	}
	if c.RetentionBytes > 0 {
		configs[RetentionBytes] = strconv.FormatInt(c.RetentionBytes, 10)
	}
	return configs
}

// Int returns a config that is a number, or else fallback.
func (c Configs) Int(name string, fallback int64) int64 {
	if n, err := strconv.ParseInt(c[name], 10, 64); err == nil {
		return n
	}
	return fallback
}

// HasPolicy reports whether cleanup.policy includes "compact" or "delete".
func (c Configs) HasPolicy(policy string) bool {
	return slices.Contains(strings.FieldsFunc(c[CleanupPolicy], func(r rune) bool { return r == ',' || r == ' ' }), policy)
}

// TopicConfig reverses ConfigsOf. Whatever Kafka allows, the result is valid.
// Kafka has no dedup window, so that is the default.
func (c Configs) TopicConfig(partitions int32, replicationFactor int) broker.TopicConfig {
	const mostRetentionMs = int64(200 * 365 * 24 * time.Hour / time.Millisecond)
	t := broker.DefaultTopicConfig()
	t.Partitions, t.ReplicationFactor = partitions, max(replicationFactor, 1)
	t.MinInsyncReplicas = min(max(int(c.Int(MinInsyncReplicas, 1)), 1), t.ReplicationFactor)
	t.SegmentBytes = min(max(c.Int(SegmentBytes, 1<<30), 1<<10), 1<<30)
	t.Compact, t.Retention = c.HasPolicy("compact"), broker.Forever
	if c.HasPolicy("delete") {
		if ms := c.Int(RetentionMs, -1); ms >= 0 && ms <= mostRetentionMs {
			t.Retention = time.Duration(max(ms, 1)) * time.Millisecond
		}
		t.RetentionBytes = max(c.Int(RetentionBytes, -1), 0)
	}
	if limit := c.Int(MaxMessageBytes, 1<<20); limit > framingBytes {
		t.MaxEventBytes = int(min(limit-framingBytes, 256<<20))
	} else {
		t.MaxEventBytes = int(max(limit/2, 1))
	}
	switch codec := broker.Compression(c[CompressionType]); codec {
	case broker.CompressionGzip, broker.CompressionSnappy, broker.CompressionLZ4, broker.CompressionZstd:
		t.Compression = codec
	default:
		t.Compression = broker.CompressionNone
	}
	return t
}

// IsKafkasOwn reports whether a topic is one that Kafka keeps for itself.
func IsKafkasOwn(name string) bool {
	return name == "__consumer_offsets" || name == "__transaction_state" || name == "__share_group_state" || name == "__cluster_metadata"
}
