package api

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/units"
)

// topicSettings is a topic's configuration. A request gives the fields that it
// changes, and a reply gives all.
type topicSettings struct {
	// Can only grow.
	Partitions *int32 `json:"partitions,omitempty" example:"4"`
	// A duration, or "forever".
	Retention *retention `json:"retention,omitempty" swaggertype:"string" example:"7d"`
	// For each partition; 0 sets no limit.
	RetentionBytes *units.Bytes `json:"retention_bytes,omitempty" swaggertype:"integer" example:"0"`
	// Keeps each key's latest event. Turning it on makes a default retention forever.
	Compact *bool `json:"compact,omitempty" example:"false"`
	// How long a repeated id is a duplicate; "0s" turns that off.
	DedupWindow       *duration    `json:"dedup_window,omitempty" swaggertype:"string" example:"1h"`
	SegmentBytes      *units.Bytes `json:"segment_bytes,omitempty" swaggertype:"integer" example:"134217728"`
	MaxEventBytes     *units.Bytes `json:"max_event_bytes,omitempty" swaggertype:"integer" example:"1048576"`
	Compression       *string      `json:"compression,omitempty" enums:"none,gzip,snappy,lz4,zstd"`
	ReplicationFactor *int         `json:"replication_factor,omitempty" example:"1"`
	MinInsyncReplicas *int         `json:"min_insync_replicas,omitempty" example:"1"`
}

func (t topicSettings) applyTo(c *broker.TopicConfig) {
	assign(&c.Partitions, t.Partitions)
	assign(&c.Retention, (*time.Duration)(t.Retention))
	assign(&c.RetentionBytes, (*int64)(t.RetentionBytes))
	assign(&c.Compact, t.Compact)
	assign(&c.DedupWindow, (*time.Duration)(t.DedupWindow))
	assign(&c.SegmentBytes, (*int64)(t.SegmentBytes))
	assign(&c.Compression, (*broker.Compression)(t.Compression))
	assign(&c.ReplicationFactor, t.ReplicationFactor)
	assign(&c.MinInsyncReplicas, t.MinInsyncReplicas)
	if t.MaxEventBytes != nil {
		c.MaxEventBytes = int(min(*t.MaxEventBytes, math.MaxInt))
	}
}

type topicSummary struct {
	Name string `json:"name" example:"orders"`
	topicSettings
} // @name TopicSummary

func summarize(t broker.Topic) topicSummary {
	c := t.Config
	return topicSummary{Name: t.Name, topicSettings: topicSettings{
		Partitions:        new(c.Partitions),
		Retention:         new(retention(c.Retention)),
		RetentionBytes:    new(units.Bytes(c.RetentionBytes)),
		Compact:           new(c.Compact),
		DedupWindow:       new(duration(c.DedupWindow)),
		SegmentBytes:      new(units.Bytes(c.SegmentBytes)),
		MaxEventBytes:     new(units.Bytes(c.MaxEventBytes)),
		Compression:       new(string(c.Compression)),
		ReplicationFactor: new(c.ReplicationFactor),
		MinInsyncReplicas: new(c.MinInsyncReplicas),
	}}
}

type topicList struct {
	Topics []topicSummary `json:"topics"`
	// The "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
} // @name TopicList

type topicDescription struct {
	topicSummary
	Webhook nullable[webhookSettings] `json:"webhook" extensions:"x-nullable"`
	// The registry's subject to which the topic is bound.
	Subject nullable[string] `json:"subject" swaggertype:"string" extensions:"x-nullable" example:"orders-value"`
	// How far back duplicates are recognised at present.
	EffectiveDedupWindow duration `json:"effective_dedup_window" swaggertype:"string" example:"1h"`
	// Why that is less than dedup_window, if it is.
	DedupWindowReason string `json:"dedup_window_reason,omitempty"`
	// The space that the topic takes on disk.
	Bytes   int64             `json:"bytes"`
	Offsets []partitionBounds `json:"offsets"`
} // @name Topic

type partitionBounds struct {
	Partition int32 `json:"partition"`
	Start     int64 `json:"start"`
	// The offset after the last event.
	End int64 `json:"end"`
	// On a Kafka cluster, the broker that leads the partition, or -1 while none does.
	Leader *int32 `json:"leader,omitempty"`
	// On a Kafka cluster, the brokers that hold the partition.
	Replicas []int32 `json:"replicas,omitempty"`
	// Those of them that are up to date.
	InSyncReplicas []int32 `json:"in_sync_replicas,omitempty"`
} // @name PartitionBounds

type truncateRequest struct {
	// Events that arrived before this time are removed.
	Before *arrival `json:"before" swaggertype:"string" example:"2026-03-01T09:30:00Z"`
} // @name TruncateRequest

// @Summary List topics
// @ID listTopics
// @Tags topics
// @Param after query string false "The previous page's next"
// @Param max query int false "Topics on a page" default(1000) minimum(1) maximum(10000)
// @Success 200 {object} topicList
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/topics [get]
func (s *Server) listTopics(x *exchange) error {
	topics, err := s.opts.Engine.Topics(x.ctx)
	if err != nil {
		return err
	}
	topics = slices.DeleteFunc(topics, func(t broker.Topic) bool { return !x.caller.MaySee(t.Name) })
	topics, next, err := page(&x.query, topics, func(t broker.Topic) string { return t.Name })
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, topicList{Topics: convert(topics, summarize), Next: next})
}

// @Summary Create a topic, or change the settings given
// @ID putTopic
// @Tags topics
// @Param topic path string true "The topic's name"
// @Param settings body topicRequest false "The settings to change"
// @Success 200 {object} topicDescription
// @Success 201 {object} topicDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/topics/{topic} [put]
func (s *Server) putTopic(x *exchange) error {
	name, err := x.name("topic")
	if err != nil {
		return err
	}
	request, err := decodeBody[topicRequest](x)
	if err != nil {
		return err
	}
	topic, created, err := s.configureAndBind(x.ctx, name, request)
	if err != nil {
		return err
	}
	return s.sendTopic(x, createdOrOK(created), topic)
}

// @Summary Describe a topic
// @ID getTopic
// @Tags topics
// @Param topic path string true "The topic's name"
// @Success 200 {object} topicDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/topics/{topic} [get]
func (s *Server) getTopic(x *exchange) error {
	topic, err := s.topic(x)
	if err != nil {
		return err
	}
	return s.sendTopic(x, http.StatusOK, topic)
}

// @Summary Delete a topic, its events and every group's offsets in it
// @ID deleteTopic
// @Tags topics
// @Param topic path string true "The topic's name"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/topics/{topic} [delete]
func (s *Server) deleteTopic(x *exchange) error {
	topic, err := s.topic(x)
	if err != nil {
		return err
	}
	return x.sendNoContent(s.DeleteTopic(x.ctx, topic))
}

// DeleteTopic removes a topic, and what this package keeps of it.
func (s *Server) DeleteTopic(ctx context.Context, topic broker.Topic) error {
	r, err := loadReceiver(ctx, s.opts.Engine, topic.Name) // first, so that it holds nothing of a later topic
	if err != nil {
		return err
	}
	if err := s.opts.Engine.DeleteTopic(ctx, topic.ID); err != nil {
		return err
	}
	return cmp.Or(r.bind(ctx, topic.ID, nil), s.opts.Schemas.Bind(ctx, topic.ID, ""))
}

// @Summary Remove the events that arrived before a time
// @ID truncateTopic
// @Tags topics
// @Param topic path string true "The topic's name"
// @Param request body truncateRequest true "The time"
// @Success 200 {object} topicDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/topics/{topic}/truncate [post]
func (s *Server) truncateTopic(x *exchange) error {
	topic, err := s.topic(x)
	if err != nil {
		return err
	}
	request, err := decodeBody[truncateRequest](x)
	if err != nil {
		return err
	}
	if request.Before == nil {
		return invalidRequest(`field "before" is missing; send a body such as {"before": "2026-03-01T09:30:00Z"}`)
	}
	if err := s.opts.Engine.Truncate(x.ctx, topic.ID, time.Time(*request.Before)); err != nil {
		return err
	}
	return s.sendTopic(x, http.StatusOK, topic)
}

// topic finds the topic that the path names.
func (s *Server) topic(x *exchange) (broker.Topic, error) {
	name, err := x.name("topic")
	if err != nil {
		return broker.Topic{}, err
	}
	return s.latestTopic(x.ctx, name)
}

// latestTopic is Engine.Topic with every change that another gateway has finished.
// A publish does without, and so may go by the old settings for a moment.
func (s *Server) latestTopic(ctx context.Context, name string) (broker.Topic, error) {
	if _, err := s.opts.Engine.State(ctx, "topic/"); err != nil { // any reading of the state catches up
		return broker.Topic{}, err
	}
	return s.opts.Engine.Topic(ctx, name)
}

func (s *Server) sendTopic(x *exchange, status int, topic broker.Topic) error {
	bounds, err := s.opts.Engine.Bounds(x.ctx, topic.ID)
	if err != nil {
		return err
	}
	replicas, err := s.opts.Engine.Replicas(x.ctx, topic.ID)
	if err != nil {
		return err
	}
	r, err := loadReceiver(x.ctx, s.opts.Engine, topic.Name)
	if err != nil {
		return err
	}
	subject, err := s.opts.Schemas.Binding(x.ctx, topic.ID)
	if err != nil {
		return err
	}
	window, reason := s.opts.DedupWindow(x.ctx, topic)
	reply := topicDescription{
		topicSummary: summarize(topic), Webhook: describeWebhook(r.setting), Subject: nullIfZero(subject),
		EffectiveDedupWindow: duration(window), DedupWindowReason: reason,
	}
	for i, b := range bounds {
		reply.Bytes += b.Bytes
		p := partitionBounds{Partition: int32(i), Start: b.Start, End: b.End}
		if i < len(replicas) {
			p.Leader, p.Replicas, p.InSyncReplicas = &replicas[i].Leader, replicas[i].All, replicas[i].InSync
		}
		reply.Offsets = append(reply.Offsets, p)
	}
	return sendJSON(x, status, typeJSON, reply)
}
