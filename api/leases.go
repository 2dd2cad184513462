package api

import "time"

type leaseRequest struct {
	// From the poll that leased the events.
	Receipt string `json:"receipt"`
}

func (r leaseRequest) receipt() string { return r.Receipt }

type nackRequest struct {
	leaseRequest
	// When to deliver the events again; by default after the group's backoff.
	Delay *duration `json:"delay,omitempty" swaggertype:"string" example:"5s"`
} // @name NackRequest

type extendRequest struct {
	leaseRequest
	// Counted from now; by default the length that the lease had.
	Lease *duration `json:"lease,omitempty" swaggertype:"string" example:"30s"`
} // @name ExtendRequest

// @Summary Hand a batch back to be delivered again
// @Description Counts as an attempt.
// @ID nack
// @Tags consume
// @Param group path string true "The group's name"
// @Param request body nackRequest true "The receipt"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/groups/{group}/nack [post]
func (s *Server) nack(x *exchange) error {
	group, request, err := decodeLeaseRequest[nackRequest](x)
	if err != nil {
		return err
	}
	return x.sendNoContent(s.opts.Groups.Nack(x.ctx, group, request.Receipt, (*time.Duration)(request.Delay)))
}

// @Summary Extend the lease on a batch
// @ID extend
// @Tags consume
// @Param group path string true "The group's name"
// @Param request body extendRequest true "The receipt"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/groups/{group}/extend [post]
func (s *Server) extend(x *exchange) error {
	group, request, err := decodeLeaseRequest[extendRequest](x)
	if err != nil {
		return err
	}
	var lease time.Duration
	if request.Lease != nil {
		if lease = time.Duration(*request.Lease); lease == 0 {
			return invalidRequest(`field "lease" is zero; to hand the events back, use nack`)
		}
	}
	return x.sendNoContent(s.opts.Groups.Extend(x.ctx, group, request.Receipt, lease))
}

func decodeLeaseRequest[Request interface{ receipt() string }](x *exchange) (group string, request Request, err error) {
	if group, request, err = decodeGroupRequest[Request](x); err == nil && request.receipt() == "" {
		err = invalidRequest(`field "receipt" is missing or empty; send the one that the poll returned, as {"receipt": "…"}`)
	}
	return group, request, err
}
