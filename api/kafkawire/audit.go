package kafkawire

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/eventweir/weir/internal/access"
)

// audit records what a request did to a topic or a group, may have done, or was forbidden
// to, with the status that HTTP would have given. One request is recorded as forbidden once.
func (r *request) audit(kind, name string, err error) {
	var status int
	switch failure := kindOf(err); {
	case err == nil:
		status = http.StatusOK
	case failure == nil || failure == kerr.RequestTimedOut:
		status = http.StatusInternalServerError
	case !r.forbidden && (failure == kerr.TopicAuthorizationFailed || failure == kerr.GroupAuthorizationFailed):
		status, r.forbidden = http.StatusForbidden, true
	}
	if status != 0 {
		r.server.opts.Access.Audit.Record(r.ctx, r.caller, access.Entry{
			Remote: r.conn.socket.RemoteAddr().String(), Method: r.handler.name, Status: status,
			Path: fmt.Sprintf("kafka:%s/%.400s", kind, url.PathEscape(r.server.redact(name))),
		})
	}
}

func (s *Server) redact(text string) string { return access.Redact(s.opts.Access.RedactAdmin(text)) }

// explain logs a refusal whose reply has room only for a code, at most once a second.
func (r *request) explain(err error) {
	if _, bare := err.(*kerr.Error); err == nil || bare || errors.Is(err, r.waits.Err()) { //nolint:errorlint // a wrapped one has a message
		return
	}
	s, now := r.server, time.Now().Unix()
	if s.explainedAt.Swap(now) != now {
		s.opts.Logger.Warn("refused a Kafka client", "request", r.handler.name, "client", s.redact(printable(r.clientID)),
			"remote", r.conn.socket.RemoteAddr().String(), "reason", s.redact(err.Error()))
	}
}
