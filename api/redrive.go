package api

import (
	"cmp"
	"math"
	"net/http"
)

type redriveRequest struct {
	// Most dead letters to hand back, oldest first; by default all.
	Max *int `json:"max,omitempty" minimum:"1"`
} // @name RedriveRequest

type redriveReply struct {
	Redriven int `json:"redriven"`
} // @name RedriveReply

// @Summary Hand a group's dead letters back to it
// @Description They are delivered to this group alone, under their first topic, partition and offset.
// @ID redrive
// @Tags groups
// @Param group path string true "The group's name"
// @Param max query int false "In place of the body's max" minimum(1)
// @Param request body redriveRequest false "How many"
// @Success 200 {object} redriveReply
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/groups/{group}/redrive [post]
func (s *Server) redrive(x *exchange) error {
	most := x.query.max(0, math.MaxInt32)
	group, request, err := decodeGroupRequest[redriveRequest](x)
	if err := cmp.Or(err, x.query.err); err != nil {
		return err
	}
	if request.Max != nil && (*request.Max < 1 || most != 0) {
		return invalidRequest(`give "max" once, as 1 or more, or leave it out to redrive every dead letter`)
	}
	if err := x.mayRedrive(group); err != nil {
		return err
	}
	assign(&most, request.Max)
	redriven, err := s.opts.Groups.Redrive(x.ctx, group, most)
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, redriveReply{Redriven: redriven})
}
