package api

import (
	"net/http"

	"github.com/eventweir/weir/connect"
)

type connectorDescription struct {
	jobState
	// The name of the definition's section.
	Kind string `json:"kind" example:"mirror"`
	connect.Progress
	Definition connect.Definition `json:"definition"`
} // @name Connector

type connectorList struct {
	Connectors []connectorDescription `json:"connectors"`
	// The "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
} // @name ConnectorList

func (s *Server) connectors() jobs[connect.Definition, connect.Progress, connectorDescription] {
	return jobs[connect.Definition, connect.Progress, connectorDescription]{
		noun:       "connector",
		supervisor: s.opts.Connectors,
		setPaused:  func(d *connect.Definition, paused bool) { d.Paused = paused },
		reply: func(state jobState, d connect.Definition, p connect.Progress) connectorDescription {
			return connectorDescription{jobState: state, Kind: d.Kind(), Progress: p, Definition: d}
		},
	}
}

// @Summary List connectors
// @ID listConnectors
// @Tags connectors
// @Param after query string false "The previous page's next"
// @Param max query int false "Connectors on a page" default(1000) minimum(1) maximum(10000)
// @Success 200 {object} connectorList
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/connectors [get]
func (s *Server) listConnectors(x *exchange) error {
	connectors, next, err := s.connectors().list(x)
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, connectorList{Connectors: connectors, Next: next})
}

// @Summary Create a connector, or replace its definition
// @Description A secret is kept where the body repeats what a reply shows for it. A body with only "paused" changes only that.
// @ID putConnector
// @Tags connectors
// @Param connector path string true "The connector's name"
// @Param definition body connect.Definition true "The whole definition"
// @Success 200 {object} connectorDescription
// @Success 201 {object} connectorDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/connectors/{connector} [put]
func (s *Server) putConnector(x *exchange) error { return s.connectors().put(x) }

// @Summary Describe a connector: its state, lag and last error
// @ID getConnector
// @Tags connectors
// @Param connector path string true "The connector's name"
// @Success 200 {object} connectorDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/connectors/{connector} [get]
func (s *Server) getConnector(x *exchange) error { return s.connectors().get(x) }

// @Summary Stop a connector and free what it holds
// @ID deleteConnector
// @Tags connectors
// @Param connector path string true "The connector's name"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/connectors/{connector} [delete]
func (s *Server) deleteConnector(x *exchange) error { return s.connectors().delete(x) }

// @Summary Start a connector again now, even if it has failed
// @ID retryConnector
// @Tags connectors
// @Param connector path string true "The connector's name"
// @Success 200 {object} connectorDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/connectors/{connector}/retry [post]
func (s *Server) retryConnector(x *exchange) error { return s.connectors().retry(x) }
