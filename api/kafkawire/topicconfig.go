package kafkawire

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
)

// topicSetting is one of Kafka's topic configurations, as far as Weir can honour it.
type topicSetting struct {
	name string
	kind kmsg.ConfigType
	// ofBroker is the name of the broker's configuration that holds its default, if one is shown.
	ofBroker string
	// get is nil for one that is accepted and not shown.
	get func(*broker.TopicConfig) string
	set func(*broker.TopicConfig, string) error
	// fixed marks one that only checks a value, and stores nothing.
	fixed bool
}

const (
	cleanupPolicy, retentionMs, retentionBytes = "cleanup.policy", "retention.ms", "retention.bytes"
	dedupWindowMs                              = "weir.dedup.window.ms"
	// tombstoneLifeMs is how long the local engine keeps a tombstone in a compacted topic.
	tombstoneLifeMs = 24 * 60 * 60 * 1000
)

// topicSettings is in the order in which changes are applied.
var topicSettings = slices.Concat([]topicSetting{
	number(retentionMs, "log.retention.ms", -1,
		func(c *broker.TopicConfig) int64 {
			if c.Retention == broker.Forever {
				return -1
			}
			return max(c.Retention.Milliseconds(), 1)
		},
		func(c *broker.TopicConfig, ms int64) {
			if c.Retention = broker.Forever; ms >= 0 && ms < math.MaxInt64/int64(time.Millisecond) {
				c.Retention = time.Duration(max(ms, 1)) * time.Millisecond
			}
		}),
	number(retentionBytes, "log.retention.bytes", -1,
		func(c *broker.TopicConfig) int64 {
			if c.RetentionBytes == 0 {
				return -1
			}
			return c.RetentionBytes
		},
		func(c *broker.TopicConfig, bytes int64) {
			if c.RetentionBytes = 0; bytes >= 0 {
				c.RetentionBytes = max(bytes, 1)
			}
		}),
	{name: cleanupPolicy, kind: kmsg.ConfigTypeList, ofBroker: "log.cleanup.policy", get: policyOf, set: setPolicy},
	number("segment.bytes", "log.segment.bytes", 1,
		func(c *broker.TopicConfig) int64 { return c.SegmentBytes },
		func(c *broker.TopicConfig, bytes int64) { c.SegmentBytes = bytes }),
	number("max.message.bytes", "message.max.bytes", 1,
		func(c *broker.TopicConfig) int64 { return int64(c.MaxEventBytes) },
		func(c *broker.TopicConfig, bytes int64) { c.MaxEventBytes = int(min(bytes, math.MaxInt32)) }),
	number(dedupWindowMs, "", 0,
		func(c *broker.TopicConfig) int64 { return c.DedupWindow.Milliseconds() },
		func(c *broker.TopicConfig, ms int64) {
			c.DedupWindow = time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
		}),
	{name: "compression.type", kind: kmsg.ConfigTypeString, ofBroker: "compression.type", get: compressionOf, set: setCompression},

	only("min.insync.replicas", "min.insync.replicas", "1", "Weir is one broker"),
	only("message.timestamp.type", "log.message.timestamp.type", "CreateTime", "records keep their producers' times"),
	{
		name: "delete.retention.ms", kind: kmsg.ConfigTypeLong, fixed: true, set: checkTombstoneLife,
		get: func(*broker.TopicConfig) string { return strconv.Itoa(tombstoneLifeMs) },
	},
	only("min.compaction.lag.ms", "", "0", "a record may be compacted as soon as a later one has its key"),
	only("max.compaction.lag.ms", "", unbounded, "compaction promises no deadline"),
	only("message.timestamp.difference.max.ms", "", unbounded, "timestamps are not compared with the clock"),
	only("message.timestamp.before.max.ms", "", unbounded, "timestamps are not compared with the clock"),
	only("message.timestamp.after.max.ms", "", unbounded, "timestamps are not compared with the clock"),
	only("remote.storage.enable", "", "false", "there is no tiered storage"),
	only("local.retention.ms", "", "-2", "there is no tiered storage"),
	only("local.retention.bytes", "", "-2", "there is no tiered storage"),
}, tuningOfKafka(
	"file.delete.delay.ms", "flush.messages", "flush.ms", "index.interval.bytes", "min.cleanable.dirty.ratio", "preallocate",
	"segment.index.bytes", "segment.jitter.ms", "segment.ms", "message.downconversion.enable", "message.format.version",
	"unclean.leader.election.enable", "leader.replication.throttled.replicas", "follower.replication.throttled.replicas",
))

var unbounded = strconv.FormatInt(math.MaxInt64, 10)

func number(name, ofBroker string, least int64, get func(*broker.TopicConfig) int64, set func(*broker.TopicConfig, int64)) topicSetting {
	return topicSetting{
		name: name, kind: kmsg.ConfigTypeLong, ofBroker: ofBroker,
		get: func(c *broker.TopicConfig) string { return strconv.FormatInt(get(c), 10) },
		set: func(c *broker.TopicConfig, value string) error {
			n, err := strconv.ParseInt(value, 10, 64)
			if err != nil || n < least {
				return fmt.Errorf("give a whole number of at least %d", least)
			}
			set(c, n)
			return nil
		},
	}
}

// only is a setting with one possible value.
func only(name, ofBroker, value, reason string) topicSetting {
	return topicSetting{
		name: name, kind: kmsg.ConfigTypeString, ofBroker: ofBroker, fixed: true,
		get: func(*broker.TopicConfig) string { return value },
		set: func(_ *broker.TopicConfig, given string) error {
			if !strings.EqualFold(given, value) {
				return fmt.Errorf("%s, so it can only be %s", reason, value)
			}
			return nil
		},
	}
}

// checkTombstoneLife takes the setting as a least time, which Weir may exceed.
func checkTombstoneLife(_ *broker.TopicConfig, value string) error {
	if ms, err := strconv.Atoi(value); err != nil || ms < 0 || ms > tombstoneLifeMs {
		return fmt.Errorf("tombstones are kept for a day, so it must be from 0 to %d", tombstoneLifeMs)
	}
	return nil
}

// tuningOfKafka is the settings that tune Kafka's own files and replicas, and promise a client nothing.
func tuningOfKafka(names ...string) (settings []topicSetting) {
	for _, name := range names {
		settings = append(settings, topicSetting{name: name, fixed: true, set: func(*broker.TopicConfig, string) error { return nil }})
	}
	return settings
}

func policyOf(c *broker.TopicConfig) string {
	switch {
	case !c.Compact:
		return "delete"
	case c.Retention == broker.Forever && c.RetentionBytes == 0:
		return "compact"
	}
	return "compact,delete"
}

// setPolicy follows the retention settings, which Kafka ignores unless the policy has "delete".
func setPolicy(c *broker.TopicConfig, value string) error {
	switch strings.Join(distinct(splitList(value)), ",") {
	case "delete":
		c.Compact = false
	case "compact":
		c.Compact, c.Retention, c.RetentionBytes = true, broker.Forever, 0
	case "compact,delete":
		c.Compact = true
	default:
		return errors.New("give delete, compact, or both")
	}
	return nil
}

func splitList(value string) []string {
	return strings.Fields(strings.ReplaceAll(value, ",", " "))
}

func compressionOf(c *broker.TopicConfig) string {
	if c.Compression == broker.CompressionNone {
		return "producer"
	}
	return string(c.Compression)
}

func setCompression(c *broker.TopicConfig, value string) error {
	if c.Compression = broker.Compression(value); value == "producer" || value == "uncompressed" {
		c.Compression = broker.CompressionNone
	}
	return nil
}

// configChange is one entry of a request. The zero op sets, and a nil value restores the default.
type configChange struct {
	name  string
	op    kmsg.IncrementalAlterConfigOp
	value *string
}

// reconfigure applies changes, or refuses the first that Weir cannot honour by its name.
func (r *request) reconfigure(c broker.TopicConfig, changes []configChange) (broker.TopicConfig, error) {
	byName := map[string]configChange{}
	for _, change := range changes {
		if !slices.ContainsFunc(topicSettings, func(s topicSetting) bool { return s.name == change.name }) {
			return c, refusef(kerr.InvalidConfig, "%.100q is not a topic configuration that Weir has; leave it out", change.name)
		}
		byName[change.name] = change
	}
	_, setsPolicy := byName[cleanupPolicy]
	policy := policyOf(&c)
	for _, s := range topicSettings {
		change, given := byName[s.name]
		if !given || s.fixed && change.restores() {
			continue
		}
		value, err := change.resolve(s, policy, &r.server.opts.TopicDefaults)
		if err == nil {
			err = s.set(&c, value)
		}
		if err == nil && !setsPolicy && policy == "compact" && policyOf(&c) != policy {
			if change.restores() {
				err = setPolicy(&c, policy)
			} else {
				err = errors.New("cleanup.policy is compact, under which nothing expires; set that to compact,delete in the same request")
			}
		}
		if err == nil {
			err = c.Validate()
		}
		if err != nil {
			return c, refusef(kerr.InvalidConfig, "%s cannot be %.100q: %s", s.name, value, err)
		}
	}
	return c, nil
}

func (c configChange) restores() bool {
	return c.value == nil || c.op == kmsg.IncrementalAlterConfigOpDelete
}

// resolve returns the value that a change leads to. The only list is the policy.
func (c configChange) resolve(s topicSetting, policy string, defaults *broker.TopicConfig) (string, error) {
	if c.restores() {
		return s.get(defaults), nil
	}
	value := strings.TrimSpace(*c.value)
	switch isList := s.kind == kmsg.ConfigTypeList; {
	case c.op == kmsg.IncrementalAlterConfigOpSet:
		return value, nil
	case c.op == kmsg.IncrementalAlterConfigOpAppend && isList:
		return policy + "," + value, nil
	case c.op == kmsg.IncrementalAlterConfigOpSubtract && isList:
		return strings.Join(slices.DeleteFunc(splitList(policy), func(item string) bool { return slices.Contains(splitList(value), item) }), ","), nil
	}
	return value, errors.New("it can only be set or deleted")
}
