package api

import (
	"context"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

type commitAck struct {
	Group   string `json:"group" example:"billing"`
	Receipt string `json:"receipt"`
} // @name CommitAck

// @Summary Publish and acknowledge atomically
// @Description Publishes to any topics and acknowledges a receipt in one step. After 409 already_committed or lease_lost, poll again; never publish the events again.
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
	body, err := u.readJSON(x)
	if err != nil {
		return err
	}
	messages, rawAck, err := u.decoder.Commit(body)
	if err != nil {
		return err
	}
	if rawAck == nil {
		return s.publish(x, u, messages, broker.AcksAll, s.opts.Engine.Commit)
	}
	ack, err := decodeCommitAck(rawAck)
	if err != nil {
		return err
	}
	return s.publish(x, u, messages, broker.AcksAll, func(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
		return s.opts.Groups.Commit(ctx, ack.Group, groups.Ack{Receipt: ack.Receipt}, c)
	})
}

func decodeCommitAck(raw []byte) (commitAck, error) {
	ack, err := decodeJSON[commitAck](raw)
	switch {
	case err != nil:
		return ack, invalidRequest(`within "ack", %w`, err)
	case ack.Group == "" || ack.Receipt == "":
		return ack, invalidRequest(`"ack" needs a "group" and the "receipt" of its poll; leave it out to acknowledge nothing`)
	}
	return ack, broker.CheckName("group", ack.Group)
}
