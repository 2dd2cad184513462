package api

import (
	"fmt"
	"net/http"

	"github.com/eventweir/weir/internal/access"
)

type auditEntry struct {
	Time instant `json:"time" swaggertype:"string" format:"date-time"`
	// The token's name, a JWT's subject, "admin" for --admin-token, or "anonymous" without authentication.
	Actor   string `json:"actor" example:"deploy"`
	TokenID string `json:"token_id,omitempty"`
	// The address that connected, which may be a proxy's.
	Remote string `json:"remote" example:"10.0.0.7:51234"`
	Method string `json:"method" example:"DELETE"`
	Path   string `json:"path" example:"/v1/topics/orders"`
	Status int    `json:"status" example:"204"`
	// The id of the token that the request issued.
	Created string `json:"created,omitempty"`
} // @name AuditEntry

type auditList struct {
	Entries []auditEntry `json:"entries"`
	// The "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
} // @name AuditList

// @Summary List administrative requests, newest first
// @ID listAudit
// @Tags access
// @Param after query string false "The previous page's next"
// @Param max query int false "Entries on a page" default(1000) minimum(1) maximum(10000)
// @Success 200 {object} auditList
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/audit [get]
func (s *Server) listAudit(x *exchange) error {
	entries, err := s.opts.Access.Audit.List(x.ctx)
	if err != nil {
		return err
	}
	entries, next, err := page(&x.query, entries, func(e access.Entry) string { return e.Cursor })
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, auditList{Next: next, Entries: convert(entries, func(e access.Entry) auditEntry {
		return auditEntry{
			Time: instant(e.Time), Actor: e.Actor, TokenID: e.TokenID, Remote: e.Remote,
			Method: e.Method, Path: e.Path, Status: e.Status, Created: e.Created,
		}
	})})
}

// audit records a request that changed something, may have, or was forbidden to.
// Strangers, customers and JWTs without scopes are left out: they are many, and
// administer nothing.
func (x *exchange) audit(r *route) {
	status := x.status()
	refused := status/100 == 4 && status != http.StatusForbidden
	if !x.caller.HasNames() && !x.caller.Monitor || refused || x.dryRun || x.request.Method == http.MethodHead {
		return
	}
	path := x.request.URL.EscapedPath()
	if status == http.StatusForbidden && r.path == tokenPath {
		path = r.pattern() // what stands for the id may be a secret
	}
	x.server.opts.Access.Audit.Record(x.ctx, x.caller, access.Entry{
		Remote: x.request.RemoteAddr, Method: r.method, Path: fmt.Sprintf("%.400s", x.redactForLog(path)), Status: status, Created: x.issued,
		Routine: r.rule == ownCustomer,
	})
}
