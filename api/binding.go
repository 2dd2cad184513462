package api

import (
	"context"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/eventjson"
)

// commitEncoded calls commit with the values of bound topics validated and encoded.
func (s *Server) commitEncoded(x *exchange, u *upload, c broker.Commit, commit commitFunc) ([]broker.Placement, error) {
	if !s.opts.Schemas.Binds(c.Appends) {
		return commit(x.ctx, c)
	}
	return s.opts.Schemas.Publish(x.ctx, c, u.claim.grow, commit)
}

// shown returns a record as a reader is to see it: decoded, if its topic is
// bound, unless the reader asks for the stored bytes. Replies call it for one
// record at a time, so that only a chunk of decoded text is ever held.
func (x *exchange) shown(encoding eventjson.Encoding, topic string, r *broker.Record) *broker.Record {
	if encoding != eventjson.EncodingBase64 {
		r, _ = x.server.opts.Schemas.Decode(x.ctx, topic, r) // what cannot be decoded now is delivered as it is
	}
	return r
}

// configureAndBind is configureTopic followed by the request's subject, if it gives one.
func (s *Server) configureAndBind(ctx context.Context, name string, request topicRequest) (_ broker.Topic, created bool, _ error) {
	var subject string
	if request.Subject.applyTo(&subject); request.Subject.value != nil {
		if err := s.opts.Schemas.CheckBinding(ctx, subject); err != nil {
			return broker.Topic{}, false, err
		}
	}
	topic, created, err := s.configureTopic(ctx, name, request)
	if err == nil && request.Subject.given {
		err = s.opts.Schemas.Bind(ctx, topic.ID, subject)
	}
	return topic, created, err
}
