package api

import (
	"context"

	"github.com/eventweir/weir/broker"
)

// @Summary Publish and acknowledge atomically
// @Description Publishes to any topics and acknowledges a receipt in one step. After 409 already_committed or lease_lost, poll again; never publish the events again. Topics that a refused commit auto-created remain, empty.
// @ID commit
// @Tags publish
// @Param Idempotency-Key header string false "Gives each event that lacks an id one derived from this and its index"
// @Param commit body commitRequest true "The events and the receipt"
// @Success 200 {object} publishReply
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/commit [post]
func (s *Server) commit(x *exchange) error {
	u := s.newUpload()
	defer u.release()
	messages, rawAck, err := u.readCommit(x)
	if err != nil {
		return err
	}
	for i := range messages { // before any is routed, which may create its topic
		if err := x.mayPublish(messages[i].Topic); err != nil {
			return forbidden("event %d: %w", i, err)
		}
	}
	var ack *commitAck
	if rawAck != nil {
		if ack, err = decodeJSON[*commitAck](rawAck); err != nil {
			return invalidRequest(`within "ack", %w`, err)
		}
	}
	commit, err := s.committer(x, ack, place{})
	if err != nil {
		return err
	}
	return s.publish(x, u, messages, broker.Commit{}, commit)
}

func (u *upload) readCommit(x *exchange) (messages []broker.Message, ack []byte, err error) {
	body, err := u.readJSON(x)
	if err != nil {
		return nil, nil, err
	}
	defer x.server.turnToParse(body)()
	return u.decoder.Commit(body)
}

// commitFunc is Engine.Commit, or a function that adds to the commit.
type commitFunc func(context.Context, broker.Commit) ([]broker.Placement, error)

// committer returns a commitFunc that also acknowledges with, unless that is nil.
// The request then belongs to the group's owner, and otherwise at fallback.
func (s *Server) committer(x *exchange, with *commitAck, fallback place) (commitFunc, error) {
	if with == nil {
		return s.opts.Engine.Commit, x.belongsAt(fallback)
	}
	ack, err := with.toAck()
	if err != nil {
		return nil, err
	}
	if err := x.belongsWithGroup(with.Group, fallback); err != nil {
		return nil, err
	}
	if err := x.mayUseGroup(with.Group); err != nil {
		return nil, err
	}
	return func(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
		return s.opts.Groups.Commit(ctx, with.Group, ack, c)
	}, nil
}
