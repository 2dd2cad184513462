package client

import (
	"context"
	"net/http"
	"time"
)

// Topic describes a topic.
type Topic struct {
	Name              string   `json:"name"`
	Partitions        int32    `json:"partitions"`
	Retention         Duration `json:"retention"`
	RetentionBytes    int64    `json:"retention_bytes"`
	DedupWindow       Duration `json:"dedup_window"`
	MaxEventBytes     int64    `json:"max_event_bytes"`
	SegmentBytes      int64    `json:"segment_bytes"`
	Compression       string   `json:"compression"`
	Compact           bool     `json:"compact"`
	ReplicationFactor int      `json:"replication_factor"`
	MinInsyncReplicas int      `json:"min_insync_replicas"`
}

// TopicDetail describes a topic and what it holds.
type TopicDetail struct {
	Topic
	Webhook *Webhook `json:"webhook,omitempty"`
	// Subject is the schema registry's subject to which the topic is bound, if any.
	Subject string `json:"subject,omitempty"`
	// EffectiveDedupWindow is shorter than DedupWindow for DedupWindowReason.
	EffectiveDedupWindow Duration `json:"effective_dedup_window"`
	DedupWindowReason    string   `json:"dedup_window_reason,omitempty"`
	// Bytes is the size on disk.
	Bytes   int64             `json:"bytes"`
	Offsets []PartitionBounds `json:"offsets"`
}

// PartitionBounds are a partition's offsets, from Start up to but not including End.
type PartitionBounds struct {
	Partition int32 `json:"partition"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"`
	// On a Kafka cluster, the brokers that lead the partition (-1 for none), hold it, and are up to date.
	Leader         *int32  `json:"leader,omitempty"`
	Replicas       []int32 `json:"replicas,omitempty"`
	InSyncReplicas []int32 `json:"in_sync_replicas,omitempty"`
}

// Webhook makes a topic a receiver of webhooks. Secret is never returned.
type Webhook struct {
	Verify      string   `json:"verify,omitempty"`
	Secret      string   `json:"secret,omitempty"`
	IDFrom      string   `json:"id_from,omitempty"`
	KeyFrom     string   `json:"key_from,omitempty"`
	TypeFrom    string   `json:"type_from,omitempty"`
	KeepHeaders []string `json:"keep_headers,omitempty"`
}

// TopicSettings are changes to a topic. A nil field is left as it is.
type TopicSettings struct {
	Partitions        *int32    `json:"partitions,omitempty"`
	Retention         *Duration `json:"retention,omitempty"`
	RetentionBytes    *int64    `json:"retention_bytes,omitempty"`
	DedupWindow       *Duration `json:"dedup_window,omitempty"`
	MaxEventBytes     *int64    `json:"max_event_bytes,omitempty"`
	SegmentBytes      *int64    `json:"segment_bytes,omitempty"`
	Compression       *string   `json:"compression,omitempty"`
	Compact           *bool     `json:"compact,omitempty"`
	ReplicationFactor *int      `json:"replication_factor,omitempty"`
	MinInsyncReplicas *int      `json:"min_insync_replicas,omitempty"`
	// Webhook changes the fields that it sets. With none set, it removes the webhook.
	Webhook *Webhook `json:"webhook,omitempty"`
	// Subject binds the topic to a subject of the schema registry, and "" unbinds it.
	Subject *string `json:"subject,omitempty"`
}

// Topics lists the topics by name.
func (c *Client) Topics(ctx context.Context) ([]Topic, error) { return list[Topic](ctx, c, "topics") }

// Topic describes one topic.
func (c *Client) Topic(ctx context.Context, name string) (TopicDetail, error) {
	return call[TopicDetail](ctx, c, http.MethodGet, route("/v1/topics/%s", name), nil, nil)
}

// SetTopic creates a topic or changes its settings.
func (c *Client) SetTopic(ctx context.Context, name string, settings TopicSettings) (TopicDetail, error) {
	body, err := withNulls(settings, "webhook", "subject")
	if err != nil {
		return TopicDetail{}, err
	}
	return call[TopicDetail](ctx, c, http.MethodPut, route("/v1/topics/%s", name), nil, body)
}

// TruncateTopic removes the events that arrived before a time.
func (c *Client) TruncateTopic(ctx context.Context, name string, before time.Time) (TopicDetail, error) {
	return call[TopicDetail](ctx, c, http.MethodPost, route("/v1/topics/%s/truncate", name), nil, struct {
		Before Start `json:"before"`
	}{At(before)})
}

// DeleteTopic removes a topic, its events and every group's offsets in it.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	return c.remove(ctx, route("/v1/topics/%s", name), nil)
}
