package api

import (
	"context"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/webhook"
)

type topicRequest struct {
	topicSettings
	// Makes /raw a receiver of webhooks.
	Webhook nullable[webhookSettings] `json:"webhook,omitzero" validate:"optional" extensions:"x-nullable"`
	// The registry's subject with which values are validated, encoded and decoded.
	Subject nullable[string] `json:"subject,omitzero" validate:"optional" swaggertype:"string" extensions:"x-nullable" example:"orders-value"`
} // @name TopicRequest

// change returns what the request does to a configuration. Turning a feature on
// replaces a default that would defeat it, unless the request names a value.
func (t topicRequest) change(defaults broker.TopicConfig, becomesReceiver bool) func(*broker.TopicConfig) {
	return func(c *broker.TopicConfig) {
		if t.Compact != nil && *t.Compact && !c.Compact && c.Retention == defaults.Retention {
			c.Retention = broker.Forever // or a key's latest value would expire
		}
		if becomesReceiver && c.DedupWindow == defaults.DedupWindow {
			c.DedupWindow = max(c.DedupWindow, webhook.DefaultDedupWindow)
		}
		if t.ReplicationFactor != nil && c.MinInsyncReplicas == defaults.MinInsyncReplicas {
			c.MinInsyncReplicas = min(c.MinInsyncReplicas, max(*t.ReplicationFactor, 1))
		}
		t.applyTo(c)
	}
}

// configureTopic creates or changes a topic, and its webhook setting with it.
func (s *Server) configureTopic(ctx context.Context, name string, request topicRequest) (_ broker.Topic, created bool, _ error) {
	defaults := s.opts.Router.Defaults()
	if !request.Webhook.given {
		return s.createOrUpdate(ctx, name, request.change(defaults, false))
	}
	r, err := loadReceiver(ctx, s.opts.Engine, name)
	if err != nil {
		return broker.Topic{}, false, err
	}
	var setting *webhook.Setting
	if given := request.Webhook.value; given != nil {
		if setting, err = given.over(r.setting); err != nil {
			return broker.Topic{}, false, err
		}
	}
	_, err = s.opts.Engine.Topic(ctx, name)
	isNew := broker.CodeOf(err) == broker.CodeTopicNotFound
	var cancel func() error
	if setting != nil && isNew {
		if cancel, err = r.reserve(ctx, setting); err != nil {
			return broker.Topic{}, false, err
		}
	}
	topic, created, err := s.createOrUpdate(ctx, name, request.change(defaults, setting != nil && (isNew || r.setting == nil)))
	if err == nil {
		return topic, created, r.bind(ctx, topic.ID, setting)
	}
	if cancel != nil && broker.CodeOf(err) != broker.CodeOutcomeUnknown {
		if err := cancel(); err != nil {
			s.opts.Logger.Warn("a topic was not created, but its name keeps the webhook setting", "topic", name, "error", err)
		}
	}
	return broker.Topic{}, false, err
}

func (s *Server) createOrUpdate(ctx context.Context, name string, change func(*broker.TopicConfig)) (_ broker.Topic, created bool, _ error) {
	engine := s.opts.Engine
	topic, err := s.latestTopic(ctx, name)
	if broker.CodeOf(err) == broker.CodeTopicNotFound {
		config := s.opts.Router.Defaults()
		change(&config)
		if topic, err = engine.CreateTopic(ctx, name, config); broker.CodeOf(err) != broker.CodeTopicExists {
			return topic, true, err
		}
		topic, err = engine.Topic(ctx, name) // someone else was quicker
	}
	if err != nil {
		return broker.Topic{}, false, err
	}
	changed := topic.Config
	change(&changed)
	if err := s.opts.Sources.CheckTopic(name, changed); err != nil {
		return broker.Topic{}, false, err
	}
	topic, err = engine.UpdateTopic(ctx, topic.ID, change)
	return topic, false, err
}
