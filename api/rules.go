package api

import (
	"net/http"

	"github.com/eventweir/weir/alerts"
)

type ruleDescription struct {
	jobState
	alerts.Progress
	Definition alerts.Definition `json:"definition"`
} // @name Rule

type ruleList struct {
	Rules []ruleDescription `json:"alerts"`
	// The "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
} // @name RuleList

func (s *Server) rules() jobs[alerts.Definition, alerts.Progress, ruleDescription] {
	return jobs[alerts.Definition, alerts.Progress, ruleDescription]{
		noun:       "rule",
		supervisor: s.opts.Alerts,
		setPaused:  func(d *alerts.Definition, paused bool) { d.Paused = paused },
		reply: func(state jobState, d alerts.Definition, p alerts.Progress) ruleDescription {
			return ruleDescription{jobState: state, Progress: p, Definition: d}
		},
	}
}

// @Summary List rules
// @ID listRules
// @Tags alerts
// @Param after query string false "The previous page's next"
// @Param max query int false "Rules on a page" default(1000) minimum(1) maximum(10000)
// @Success 200 {object} ruleList
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/alerts [get]
func (s *Server) listRules(x *exchange) error {
	rules, next, err := s.rules().list(x)
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, ruleList{Rules: rules, Next: next})
}

// @Summary Create a rule, or replace its definition
// @Description A secret is kept where the body repeats what a reply shows for it. A body with only "paused" changes only that.
// @ID putRule
// @Tags alerts
// @Param rule path string true "The rule's name"
// @Param definition body alerts.Definition true "The whole definition"
// @Success 200 {object} ruleDescription
// @Success 201 {object} ruleDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/alerts/{rule} [put]
func (s *Server) putRule(x *exchange) error { return s.rules().put(x) }

// @Summary Describe a rule: its state, lag and last error
// @ID getRule
// @Tags alerts
// @Param rule path string true "The rule's name"
// @Success 200 {object} ruleDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/alerts/{rule} [get]
func (s *Server) getRule(x *exchange) error { return s.rules().get(x) }

// @Summary Stop a rule and free what it holds
// @ID deleteRule
// @Tags alerts
// @Param rule path string true "The rule's name"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/alerts/{rule} [delete]
func (s *Server) deleteRule(x *exchange) error { return s.rules().delete(x) }

// @Summary Start a rule again now, even if it has failed
// @ID retryRule
// @Tags alerts
// @Param rule path string true "The rule's name"
// @Success 200 {object} ruleDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/alerts/{rule}/retry [post]
func (s *Server) retryRule(x *exchange) error { return s.rules().retry(x) }
