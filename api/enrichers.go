package api

import (
	"net/http"

	"github.com/eventweir/weir/alerts/enrich"
)

type enricherDescription struct {
	jobState
	enrich.Progress
	Definition enrich.Definition `json:"definition"`
} // @name Enricher

type enricherList struct {
	Enrichers []enricherDescription `json:"enrichers"`
	// The "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
} // @name EnricherList

func (s *Server) enrichers() jobs[enrich.Definition, enrich.Progress, enricherDescription] {
	return jobs[enrich.Definition, enrich.Progress, enricherDescription]{
		noun:       "enricher",
		supervisor: s.opts.Enrichers,
		setPaused:  func(d *enrich.Definition, paused bool) { d.Paused = paused },
		reply: func(state jobState, d enrich.Definition, p enrich.Progress) enricherDescription {
			return enricherDescription{jobState: state, Progress: p, Definition: d}
		},
	}
}

// @Summary List enrichers
// @ID listEnrichers
// @Tags enrichers
// @Param after query string false "The previous page's next"
// @Param max query int false "Enrichers on a page" default(1000) minimum(1) maximum(10000)
// @Success 200 {object} enricherList
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/enrichers [get]
func (s *Server) listEnrichers(x *exchange) error {
	enrichers, next, err := s.enrichers().list(x)
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, enricherList{Enrichers: enrichers, Next: next})
}

// @Summary Create an enricher, or replace its definition
// @Description A secret is kept where the body repeats what a reply shows for it. A body with only "paused" changes only that.
// @ID putEnricher
// @Tags enrichers
// @Param enricher path string true "The enricher's name"
// @Param definition body enrich.Definition true "The whole definition"
// @Success 200 {object} enricherDescription
// @Success 201 {object} enricherDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/enrichers/{enricher} [put]
func (s *Server) putEnricher(x *exchange) error { return s.enrichers().put(x) }

// @Summary Describe an enricher: its state, lag and last error
// @ID getEnricher
// @Tags enrichers
// @Param enricher path string true "The enricher's name"
// @Success 200 {object} enricherDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/enrichers/{enricher} [get]
func (s *Server) getEnricher(x *exchange) error { return s.enrichers().get(x) }

// @Summary Stop an enricher and free what it holds
// @ID deleteEnricher
// @Tags enrichers
// @Param enricher path string true "The enricher's name"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/enrichers/{enricher} [delete]
func (s *Server) deleteEnricher(x *exchange) error { return s.enrichers().delete(x) }

// @Summary Start an enricher again now, even if it has failed
// @ID retryEnricher
// @Tags enrichers
// @Param enricher path string true "The enricher's name"
// @Success 200 {object} enricherDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/enrichers/{enricher}/retry [post]
func (s *Server) retryEnricher(x *exchange) error { return s.enrichers().retry(x) }
