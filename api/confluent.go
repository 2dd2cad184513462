package api

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/api/registry"
	"github.com/eventweir/weir/api/restproxy"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/schemas"
)

var confluentRules = map[confluent.Access]rule{
	confluent.Scoped: anyName, confluent.Publisher: publisher, confluent.TopicUser: topicUser, confluent.Admin: admin,
}

// confluentRoutes lists the operations of Confluent's interfaces.
func (s *Server) confluentRoutes() (routes []route) {
	proxy := restproxy.Routes(restproxy.Options{Engine: s.opts.Engine, Router: s.opts.Router, Schemas: s.opts.Schemas})
	for _, r := range append(registry.Routes(s.opts.Schemas), proxy...) {
		routes = append(routes, confluentRoute(r))
	}
	return routes
}

func confluentRoute(r confluent.Route) route {
	own := route{method: r.Method, path: r.Path, rule: confluentRules[r.Access], traits: foreign | placesItself}
	if r.Produce != nil {
		return produceRoute(own, r.Produce, r.Streams)
	}
	if r.Registers {
		own.traits |= audited
	}
	own.handle = func(x *exchange) error { return r.Handle(x.asCall()) }
	return own
}

// asCall lets the request be served here for as long as it can be. Whatever this
// gateway turns out to be unable to do, the registry's owner can.
func (x *exchange) asCall() call {
	x.place = place{name: schemas.OwnedAs}
	return call{x}
}

// call is an exchange as a confluent.Call.
type call struct{ x *exchange }

func (c call) Context() context.Context { return c.x.ctx }

func (c call) Request() *http.Request { return c.x.request }

func (c call) Param(name string) string { return c.x.path.ByName(name) }

func (c call) Caller() *access.Principal { return c.x.caller }

func (c call) ReadJSON() ([]byte, error) { return c.x.readControl() }

func (c call) Unchanged() { c.x.dryRun = true }

func (c call) Send(kind string, body []byte) error {
	return c.x.sendHeld(http.StatusOK, contentType{kind}, body)
}

// confluentType returns the content type of a failure under one of Confluent's
// interfaces, or nil if the request is for none.
func (x *exchange) confluentType() contentType {
	switch path := x.request.URL.Path; {
	case under(path, registry.Prefix):
		return contentType{registry.ContentType}
	case under(path, restproxy.Prefix+"/v3"):
		return contentType{restproxy.ContentTypeV3}
	case under(path, restproxy.Prefix):
		return contentType{restproxy.ContentTypeV2}
	}
	return nil
}

func under(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/')
}

// acceptBasic takes the password of HTTP Basic authentication for a token, as
// Confluent's clients need. Weir never asks for it, so no browser learns to send it.
func (x *exchange) acceptBasic() {
	if _, token, ok := x.request.BasicAuth(); ok && x.confluentType() != nil {
		x.request.Header.Set("Authorization", "Bearer "+token)
	}
}

// confluentCodes are those that Confluent gives to statuses of any cause.
var confluentCodes = map[int]int{
	http.StatusUnauthorized: 40101, http.StatusForbidden: confluent.CodeForbidden, http.StatusTooManyRequests: 42901, http.StatusInternalServerError: 50001,
}

// confluentProblem returns the problem that stands for a *confluent.Error, if err is one.
func confluentProblem(err error) (problem, bool) {
	if e, ok := errors.AsType[*confluent.Error](err); ok {
		return problem{Status: e.Status(), Code: string(broker.CodeInvalidRequest), Detail: e.Message}, true
	}
	return problem{}, false
}

// sendProblem answers in the form that the request's interface has for failures.
func (x *exchange) sendProblem(p problem, err error) {
	kind := x.confluentType()
	if kind == nil {
		_ = sendJSON(x, p.Status, typeProblem, p) // a problem always encodes
		return
	}
	reply := confluent.Error{Code: p.Status, Message: p.Detail}
	if e, ok := errors.AsType[*confluent.Error](err); ok {
		reply.Code = e.Code
	} else if code, known := confluentCodes[p.Status]; known {
		reply.Code = code
	}
	_ = sendJSON(x, p.Status, kind, reply)
}
