package api

import (
	"net/http"

	"github.com/eventweir/weir/broker"
)

type healthReply struct {
	Status string `json:"status" example:"ok"`
} // @name Health

// @Summary Whether the process answers
// @ID health
// @Tags operations
// @Success 200 {object} healthReply
// @Router /healthz [get]
func (s *Server) health(x *exchange) error {
	return sendJSON(x, http.StatusOK, typeJSON, healthReply{Status: "ok"})
}

// @Summary Whether commits can be made durable
// @ID readiness
// @Tags operations
// @Success 200 {object} healthReply
// @Failure 503 {object} problem
// @Router /readyz [get]
func (s *Server) readiness(x *exchange) error {
	if s.stopping.Err() != nil {
		return errStopping
	}
	if err := s.opts.Engine.Health(); err != nil && s.opts.Access.Enabled() { // the route is public, and err names files
		return broker.Errorf(broker.CodeUnavailable, "Weir's storage has failed or is out of reach; its log says more")
	} else if err != nil {
		return broker.Errorf(broker.CodeUnavailable, "%w", err)
	}
	return s.health(x)
}
