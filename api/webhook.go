package api

import (
	"context"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/webhook"
)

// webhookSettings makes a topic's /raw a receiver of webhooks. A request gives
// the fields that it changes, and a reply gives all but the secret.
type webhookSettings struct {
	// How the sender signs; null verifies nothing.
	Verify nullable[webhook.Scheme] `json:"verify,omitzero" validate:"optional" swaggertype:"string" enums:"stripe,github,standard" extensions:"x-nullable"`
	// It is never returned.
	Secret nullable[string] `json:"secret,omitzero" validate:"optional" swaggertype:"string" extensions:"x-nullable"`
	// A header's name or a JSON pointer; null selects the sender's usual place.
	IDFrom nullable[webhook.Source] `json:"id_from,omitzero" validate:"optional" swaggertype:"string" example:"/id" extensions:"x-nullable"`
	// A header's name or a JSON pointer.
	KeyFrom nullable[webhook.Source] `json:"key_from,omitzero" validate:"optional" swaggertype:"string" extensions:"x-nullable"`
	// A header's name or a JSON pointer; null selects the sender's usual place.
	TypeFrom nullable[webhook.Source] `json:"type_from,omitzero" validate:"optional" swaggertype:"string" extensions:"x-nullable"`
	// The request headers to store with the event.
	KeepHeaders nullable[[]string] `json:"keep_headers,omitzero" validate:"optional" swaggertype:"array,string" extensions:"x-nullable"`
} // @name WebhookSettings

// over returns base, which may be nil, with the fields that w gives.
func (w webhookSettings) over(base *webhook.Setting) (*webhook.Setting, error) {
	var s webhook.Setting
	assign(&s, base)
	w.Verify.applyTo(&s.Verify)
	w.Secret.applyTo(&s.Secret)
	w.IDFrom.applyTo(&s.IDFrom)
	w.KeyFrom.applyTo(&s.KeyFrom)
	w.TypeFrom.applyTo(&s.TypeFrom)
	w.KeepHeaders.applyTo(&s.KeepHeaders)
	return &s, s.Validate()
}

func describeWebhook(s *webhook.Setting) nullable[webhookSettings] {
	if s == nil {
		return nullable[webhookSettings]{given: true}
	}
	return nullable[webhookSettings]{given: true, value: &webhookSettings{
		Verify:      nullIfZero(s.Verify),
		IDFrom:      nullIfZero(s.IDFrom),
		KeyFrom:     nullIfZero(s.KeyFrom),
		TypeFrom:    nullIfZero(s.TypeFrom),
		KeepHeaders: nullable[[]string]{given: true, value: &s.KeepHeaders},
	}}
}

// receive verifies a webhook and returns its event. The key and type of the URL
// stand in for those that the setting does not find.
func receive(x *exchange, setting *webhook.Setting, raw broker.Event) (broker.Event, error) {
	event, err := setting.Receive(x.request.Header, raw.Value, time.Now())
	if event.Key == nil {
		event.Key = raw.Key
	}
	if event.Type == "" {
		event.Type = raw.Type
	}
	return event, err
}

// commitByID takes a repeated id for a duplicate whatever it carries, because
// senders render an event afresh for each attempt.
func (s *Server) commitByID(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	for i := range c.Appends {
		if a := &c.Appends[i]; a.Dedup == broker.DedupStrict {
			a.Dedup = broker.DedupByID
		}
	}
	return s.opts.Engine.Commit(ctx, c)
}
