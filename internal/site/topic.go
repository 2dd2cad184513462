package site

import (
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
)

// Selection picks names. In a pattern, * stands for any text.
type Selection struct {
	Include []string `json:"include"`
	Exclude []string `json:"exclude,omitempty"`
}

// maxPatterns bounds the work of Has.
const maxPatterns = 2000

// Check refuses a selection that is too long.
func (s Selection) Check() error {
	if n := len(s.Include) + len(s.Exclude); n > maxPatterns {
		return broker.Errorf(broker.CodeInvalidRequest, "there are %d patterns; the limit is %d", n, maxPatterns)
	}
	return nil
}

// Has reports whether a name is selected. One that begins with two underscores
// belongs to Kafka or a tool, and must be given in full.
func (s Selection) Has(name string) bool {
	matches := func(pattern string) bool { return Match(pattern, name) }
	if broker.IsInternal(name) || slices.ContainsFunc(s.Exclude, matches) {
		return false
	}
	if strings.HasPrefix(name, "__") {
		return slices.Contains(s.Include, name)
	}
	return slices.ContainsFunc(s.Include, matches)
}

// Match reports whether a name fits a pattern.
func Match(pattern, name string) bool {
	literal, pattern, open := strings.Cut(pattern, "*")
	name, fits := strings.CutPrefix(name, literal)
	if !open {
		return fits && name == ""
	}
	for fits {
		if literal, pattern, open = strings.Cut(pattern, "*"); !open {
			return strings.HasSuffix(name, literal)
		}
		_, name, fits = strings.Cut(name, literal)
	}
	return false
}

// Query asks for a Catalog.
type Query struct {
	Selection
	// Also give each partition's offsets.
	Offsets bool `json:"offsets,omitempty,omitzero"`
}

// Catalog lists topics.
type Catalog struct {
	// Tells this site from others.
	Site string `json:"site"`
	// Each write leaves one offset, after its records, to a transaction marker.
	Markers bool    `json:"markers"`
	Topics  []Entry `json:"topics"`
}

// Entry is a topic in a Catalog.
type Entry struct {
	Topic
	// For each partition, from its start to the end of what is committed.
	Offsets []Span `json:"offsets,omitempty"`
}

// Topic identifies and describes a topic.
type Topic struct {
	ID   broker.TopicID `json:"id" swaggertype:"string"`
	Name string         `json:"name"`
	// Restamps says that Kafka replaces each record's timestamp with its own.
	Restamps bool `json:"-"`
	Settings
}

// Settings is what a copy of a topic inherits. Replication is each site's own affair.
type Settings struct {
	Partitions int32 `json:"partitions"`
	// -1 is forever.
	RetentionMs    int64  `json:"retention_ms"`
	RetentionBytes int64  `json:"retention_bytes"`
	Compact        bool   `json:"compact"`
	DedupWindowMs  int64  `json:"dedup_window_ms"`
	SegmentBytes   int64  `json:"segment_bytes"`
	MaxEventBytes  int    `json:"max_event_bytes"`
	Compression    string `json:"compression"`
}

// TopicOf describes a topic of an engine.
func TopicOf(t broker.Topic) Topic {
	c := t.Config
	s := Settings{
		Partitions: c.Partitions, RetentionMs: max(c.Retention.Milliseconds(), 1), RetentionBytes: c.RetentionBytes, Compact: c.Compact,
		DedupWindowMs: c.DedupWindow.Milliseconds(), SegmentBytes: c.SegmentBytes, MaxEventBytes: c.MaxEventBytes, Compression: string(c.Compression),
	}
	if c.Retention == broker.Forever {
		s.RetentionMs = -1
	}
	return Topic{ID: t.ID, Name: t.Name, Settings: s}
}

// Admits refuses the records that the topic would refuse of a publisher.
func (t Topic) Admits(records []broker.Record) error {
	for i := range records {
		switch r := &records[i]; {
		case r.Size() > t.MaxEventBytes+trailRoom:
			return broker.Errorf(broker.CodeTooLarge, "it is %d bytes, and topic %q accepts up to %d; raise its max_event_bytes (in Kafka, max.message.bytes)", r.Size(), t.Name, t.MaxEventBytes)
		case t.Compact && r.Key == nil:
			return broker.Errorf(broker.CodeInvalidEvent, "it has no key, and topic %q is compacted; turn that off", t.Name)
		}
	}
	return nil
}

// Over returns a configuration with these settings and the replication of c.
func (s Settings) Over(c broker.TopicConfig) broker.TopicConfig {
	c.Partitions, c.Compact, c.Compression = s.Partitions, s.Compact, broker.Compression(s.Compression)
	c.RetentionBytes, c.SegmentBytes, c.MaxEventBytes = s.RetentionBytes, s.SegmentBytes, s.MaxEventBytes
	c.Retention, c.DedupWindow = milliseconds(s.RetentionMs), milliseconds(s.DedupWindowMs)
	if s.RetentionMs < 0 {
		c.Retention = broker.Forever
	}
	return c
}

func milliseconds(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
