package api

import (
	"net/http"

	"github.com/eventweir/weir/cdc"
)

type sourceDescription struct {
	jobState
	cdc.Progress
	Definition cdc.Definition `json:"definition"`
} // @name Source

type sourceList struct {
	Sources []sourceDescription `json:"sources"`
	// The "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
} // @name SourceList

type sourcePlan struct {
	SQL []string `json:"sql"`
}

type snapshotRequest struct {
	// By default, all that the source snapshots.
	Tables []string `json:"tables,omitempty" example:"public.orders"`
} // @name SnapshotRequest

func (s *Server) sources() jobs[cdc.Definition, cdc.Progress, sourceDescription] {
	return jobs[cdc.Definition, cdc.Progress, sourceDescription]{
		noun:       "source",
		supervisor: s.opts.Sources,
		setPaused:  func(d *cdc.Definition, paused bool) { d.Paused = paused },
		reply: func(state jobState, d cdc.Definition, p cdc.Progress) sourceDescription {
			return sourceDescription{jobState: state, Progress: p, Definition: d}
		},
	}
}

// @Summary List sources
// @ID listSources
// @Tags sources
// @Param after query string false "The previous page's next"
// @Param max query int false "Sources on a page" default(1000) minimum(1) maximum(10000)
// @Success 200 {object} sourceList
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/sources [get]
func (s *Server) listSources(x *exchange) error {
	sources, next, err := s.sources().list(x)
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, sourceList{Sources: sources, Next: next})
}

// @Summary Create a source, or replace its definition
// @Description A secret is kept where the body repeats what a reply shows for it. A body with only "paused" changes only that.
// @ID putSource
// @Tags sources
// @Param source path string true "The source's name"
// @Param definition body cdc.Definition true "The whole definition"
// @Param dry_run query bool false "Only check, and answer 200 with sql, an array of the statements that a DBA would run" default(false)
// @Success 200 {object} sourceDescription
// @Success 201 {object} sourceDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/sources/{source} [put]
func (s *Server) putSource(x *exchange) error {
	x.dryRun = choice(&x.query, "dry_run", booleans)
	switch {
	case x.query.err != nil:
		return x.query.err
	case x.dryRun:
		return s.checkSource(x)
	}
	return s.sources().put(x)
}

func (s *Server) checkSource(x *exchange) error {
	name, body, err := s.sources().read(x)
	if err != nil {
		return err
	}
	var previous *cdc.Definition
	if status, err := s.opts.Sources.Status(name); err == nil {
		previous = &status.Definition
	}
	definition, err := decodeDefinition(body, previous)
	if err != nil {
		return err
	}
	statements, err := s.opts.Sources.DryRun(x.ctx, name, definition)
	if err != nil {
		return withLine(err, body)
	}
	return sendJSON(x, http.StatusOK, typeJSON, sourcePlan{SQL: statements})
}

// @Summary Describe a source: its state, lag and last error
// @ID getSource
// @Tags sources
// @Param source path string true "The source's name"
// @Success 200 {object} sourceDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/sources/{source} [get]
func (s *Server) getSource(x *exchange) error { return s.sources().get(x) }

// @Summary Stop a source and free what it holds
// @ID deleteSource
// @Tags sources
// @Param source path string true "The source's name"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/sources/{source} [delete]
func (s *Server) deleteSource(x *exchange) error { return s.sources().delete(x) }

// @Summary Start a source again now, even if it has failed
// @ID retrySource
// @Tags sources
// @Param source path string true "The source's name"
// @Success 200 {object} sourceDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/sources/{source}/retry [post]
func (s *Server) retrySource(x *exchange) error { return s.sources().retry(x) }

// @Summary Read a source's tables again, replacing its slot if that is lost
// @ID snapshotSource
// @Tags sources
// @Param source path string true "The source's name"
// @Param request body snapshotRequest false "Which tables"
// @Success 200 {object} sourceDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/sources/{source}/snapshot [post]
func (s *Server) snapshotSource(x *exchange) error {
	name, err := x.name("source")
	if err != nil {
		return err
	}
	request, err := decodeBody[snapshotRequest](x)
	if err != nil {
		return err
	}
	if err := s.opts.Sources.Snapshot(x.ctx, name, request.Tables); err != nil {
		return err
	}
	return s.sources().send(x, http.StatusOK, name)
}
