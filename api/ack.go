package api

import (
	"cmp"
	"slices"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// ackRequest settles a batch. Events that it does not name are acknowledged.
type ackRequest struct {
	leaseRequest
	// Events to deliver again.
	Retry []failedEvent `json:"retry,omitempty"`
	// Events to dead-letter.
	Reject []failedEvent `json:"reject,omitempty"`
	// Acknowledge these alone, and release the rest at no cost in attempts.
	Only []givenPosition `json:"only,omitempty"`
	// Why events are retried or rejected.
	Reason string `json:"reason,omitempty" example:"card declined"`
	// When to deliver the retried events; by default after the group's backoff.
	Delay *duration `json:"delay,omitempty" swaggertype:"string" example:"5s"`
} // @name AckRequest

type failedEvent struct {
	givenPosition
	// In place of the request's reason.
	Reason string `json:"reason,omitempty"`
} // @name FailedEvent

// commitAck is an acknowledgement inside a commit, whose path names no group.
type commitAck struct {
	Group string `json:"group" example:"billing"`
	ackRequest
} // @name CommitAck

// @Summary Acknowledge a batch, or retry or reject some of it
// @Description Repeating it is harmless. 409 lease_lost changes nothing: poll again.
// @ID ack
// @Tags consume
// @Param group path string true "The group's name"
// @Param request body ackRequest true "The receipt, and any events that did not succeed"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/groups/{group}/ack [post]
func (s *Server) ack(x *exchange) error {
	group, request, err := decodeLeaseRequest[ackRequest](x)
	if err != nil {
		return err
	}
	ack, err := request.toAck()
	if err != nil {
		return err
	}
	return x.sendNoContent(s.opts.Groups.Ack(x.ctx, group, ack))
}

func (r ackRequest) toAck() (groups.Ack, error) {
	retry, retryErr := positionsOf("retry", r.Retry)
	reject, rejectErr := positionsOf("reject", r.Reject)
	only, onlyErr := positionsOf("only", r.Only)
	if err := cmp.Or(retryErr, rejectErr, onlyErr); err != nil {
		return groups.Ack{}, err
	}
	ack := groups.Ack{Receipt: r.Receipt, Retry: retry, Reject: reject, Only: only, Reason: r.Reason, Delay: (*time.Duration)(r.Delay)}
	ack.Reasons = map[groups.Position]string{}
	for _, failed := range slices.Concat(r.Retry, r.Reject) {
		if at, _ := failed.position(); failed.Reason != "" {
			ack.Reasons[at] = failed.Reason
		}
	}
	return ack, nil
}

func (a commitAck) toAck() (groups.Ack, error) {
	if a.Group == "" || a.Receipt == "" {
		return groups.Ack{}, invalidRequest(`"ack" needs a "group" and the "receipt" of its poll; leave it out to acknowledge nothing`)
	}
	ack, err := a.ackRequest.toAck()
	return ack, cmp.Or(broker.CheckName("group", a.Group), err)
}
