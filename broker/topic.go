package broker

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// TopicID identifies a topic for all time: a topic that is deleted and created
// again has a new one.
type TopicID [16]byte

// NewTopicID returns a random id.
func NewTopicID() TopicID {
	var id TopicID
	_, _ = rand.Read(id[:]) // documented never to fail
	return id
}

func (id TopicID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText encodes the id as 32 hexadecimal digits.
func (id TopicID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText reverses MarshalText.
func (id *TopicID) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(id)) {
		return fmt.Errorf("topic id %q is not 32 hexadecimal digits", text)
	}
	_, err := hex.Decode(id[:], text)
	return err
}

// Partition names one partition of a topic.
type Partition struct {
	Topic TopicID
	Index int32
}

// Topic is a named set of partitions.
type Topic struct {
	ID     TopicID
	Name   string
	Config TopicConfig
}

// Forever is the Retention of a topic whose records never expire.
const Forever time.Duration = -1

// Compression is the codec with which new batches are stored.
type Compression string

// The codecs, as Kafka names them.
const (
	CompressionNone   Compression = "none"
	CompressionGzip   Compression = "gzip"
	CompressionSnappy Compression = "snappy"
	CompressionLZ4    Compression = "lz4"
	CompressionZstd   Compression = "zstd"
)

// TopicConfig is a topic's settings. Start from Engine.TopicDefaults.
type TopicConfig struct {
	Partitions int32
	// Retention is how long after its arrival a record is kept, or Forever.
	Retention time.Duration
	// RetentionBytes is how much each partition keeps at least before its
	// oldest segments go; 0 sets no limit.
	RetentionBytes int64
	// Compact lets the engine drop a record once a later one has the same key.
	Compact bool
	// DedupWindow is how long a repeated id is a duplicate; 0 turns that off.
	DedupWindow       time.Duration
	SegmentBytes      int64
	MaxEventBytes     int
	Compression       Compression
	ReplicationFactor int
	MinInsyncReplicas int
}

// DefaultTopicConfig returns the settings of a topic that names none, on one machine.
func DefaultTopicConfig() TopicConfig {
	return TopicConfig{
		Partitions:        4,
		Retention:         7 * 24 * time.Hour,
		DedupWindow:       time.Hour,
		SegmentBytes:      128 << 20,
		MaxEventBytes:     1 << 20,
		Compression:       CompressionNone,
		ReplicationFactor: 1,
		MinInsyncReplicas: 1,
	}
}

const (
	minSegmentBytes = 1 << 10
	maxSegmentBytes = 1 << 30
	maxEventBytes   = 256 << 20
	maxNameBytes    = 249
	internalPrefix  = "__weir"
)

// DeadLetterSuffix ends the name of every default dead-letter topic.
const DeadLetterSuffix = ".dead"

// DeadLetterTopic names a group's default dead-letter topic.
func DeadLetterTopic(group string) string {
	return group[:min(len(group), maxNameBytes-len(DeadLetterSuffix))] + DeadLetterSuffix
}

// Validate reports the first setting that no engine could honour.
func (c TopicConfig) Validate() error {
	invalid := func(format string, args ...any) error { return Errorf(CodeInvalidConfig, format, args...) }
	switch {
	case c.Partitions < 1:
		return invalid("partitions is %d; a topic needs at least 1", c.Partitions)
	case c.Retention <= 0 && c.Retention != Forever:
		return invalid(`retention is %s; give a positive duration such as "7d", or "forever"`, c.Retention)
	case c.RetentionBytes < 0:
		return invalid("retention_bytes is %d; give a positive size, or 0 for no limit", c.RetentionBytes)
	case c.DedupWindow < 0:
		return invalid(`dedup_window is %s; give a positive duration, or "0s" to turn deduplication off`, c.DedupWindow)
	case c.SegmentBytes < minSegmentBytes || c.SegmentBytes > maxSegmentBytes:
		return invalid("segment_bytes is %d; it must be from %d to %d", c.SegmentBytes, minSegmentBytes, maxSegmentBytes)
	case c.MaxEventBytes < 1 || c.MaxEventBytes > maxEventBytes:
		return invalid("max_event_bytes is %d; it must be from 1 to %d", c.MaxEventBytes, maxEventBytes)
	case c.ReplicationFactor < 1:
		return invalid("replication_factor is %d; it must be at least 1", c.ReplicationFactor)
	case c.MinInsyncReplicas < 1 || c.MinInsyncReplicas > c.ReplicationFactor:
		return invalid("min_insync_replicas is %d; it must be from 1 to replication_factor (%d), which can exceed 1 only on a Kafka cluster (--kafka)",
			c.MinInsyncReplicas, c.ReplicationFactor)
	}
	switch c.Compression {
	case CompressionNone, CompressionGzip, CompressionSnappy, CompressionLZ4, CompressionZstd:
		return nil
	}
	return invalid("compression is %q; use none, gzip, snappy, lz4 or zstd", c.Compression)
}

// IsInternal reports whether a name belongs to Weir itself. Public interfaces
// neither list nor accept such names.
func IsInternal(name string) bool { return strings.HasPrefix(name, internalPrefix) }

// CheckName applies Kafka's rule for topic names to a name given by a user.
// Kind says what is being named, such as "topic" or "group".
func CheckName(kind, name string) error {
	switch {
	case name == "" || name == "." || name == "..":
		return Errorf(CodeInvalidName, "%q is not a valid %s name; use letters, digits, '.', '_' and '-'", name, kind)
	case len(name) > maxNameBytes:
		return Errorf(CodeInvalidName, "the %s name is %d bytes long; the limit is %d", kind, len(name), maxNameBytes)
	case IsInternal(name):
		return Errorf(CodeInvalidName, "%s name %q: names that begin with %q are reserved", kind, name, internalPrefix)
	}
	for i, r := range name {
		if !isNameRune(r) {
			return Errorf(CodeInvalidName, "%s name %q has %q at byte %d; use only ASCII letters, digits, '.', '_' and '-'", kind, name, r, i)
		}
	}
	return nil
}

// CheckLabel applies the rule for the names that clients give themselves.
func CheckLabel(kind, label string) error {
	const maxBytes = 256
	if len(label) > maxBytes || !utf8.ValidString(label) || strings.ContainsFunc(label, unicode.IsControl) {
		return Errorf(CodeInvalidName, "%s %.40q must be printable text of up to %d bytes", kind, label, maxBytes)
	}
	return nil
}

func isNameRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
}
