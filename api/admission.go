package api

import (
	"cmp"
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/eventweir/weir/internal/access"
)

// trait is something about a route that admission must know.
type trait uint8

const (
	audited      trait = 1 << iota // it is recorded in the audit log
	waits                          // it may last long, so it is cut short when its token lapses
	settles                        // it finishes work, so a quota sheds it last
	probes                         // it reports health, so a full server still answers it
	foreign                        // its handler is not this package's, and reads its own query
	placesItself                   // its body says which gateway serves it, so its handler calls belongsAt
	streamsBody                    // its body may never end, so its handler says when to hold and forward it
)

// serve wraps a route in what every request goes through. Observe may be nil.
func (s *Server) serve(r route, observe func(status int, elapsed time.Duration)) gin.HandlerFunc {
	params := strings.Fields(r.params)
	return func(c *gin.Context) {
		var began time.Duration
		if observe != nil {
			began = time.Since(s.began) // cheaper than time.Now, which reads two clocks
		}
		x := &exchange{server: s, ctx: c.Request.Context(), request: c.Request, writer: c.Writer, path: pathOf(c), caller: access.Nobody}
		x.memory.budget, x.control.budget = &s.replyMemory, &s.controlMemory
		x.noticeForward()
		x.run(&r, params)
		x.caller.Meter.Charge(x.writer.Size() - x.chargedBytes)
		if r.traits&audited != 0 && !x.relayed {
			x.audit(&r)
		}
		if observe != nil && !x.forwarded {
			observe(x.observedStatus(), time.Since(s.began)-began)
		}
		if x.broken {
			panic(http.ErrAbortHandler) // how net/http is told to cut a connection
		}
	}
}

func (x *exchange) run(r *route, params []string) {
	defer x.leaveRoom()
	defer func() {
		if cause := recover(); cause != nil {
			x.fail(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	var queryErr error
	if r.traits&foreign == 0 {
		queryErr = x.query.parse(x.request.URL.RawQuery, params)
	}
	if err := x.findRoom(r); err != nil {
		x.fail(err)
		return
	}
	err := x.admit(r)
	if err != nil && r.rule == signedOrToken && x.server.verifiesSenders(x) {
		x.caller, x.unlessSigned, err = access.Nobody, err, nil
	}
	if err = cmp.Or(err, queryErr); err == nil {
		if r.traits&waits != 0 {
			var release func()
			x.ctx, release = x.caller.Bind(x.ctx)
			defer release()
		}
		if err = x.handleFairly(r); err != nil && x.ctx.Err() != nil {
			err = cmp.Or(x.caller.Check(), err)
		}
	}
	if err != nil {
		x.fail(err)
	}
}

// admit finds out who calls, and whether they may, now.
func (x *exchange) admit(r *route) (err error) {
	s := x.server
	if !x.forwarded {
		err = s.guard(x.request)
	}
	if err != nil || r.rule == public {
		return err
	}
	if r.traits&foreign != 0 {
		x.acceptBasic()
	}
	var header string
	if values := x.request.Header["Authorization"]; len(values) > 0 {
		header = values[0]
	}
	if x.caller, err = s.opts.Access.Authenticate(x.ctx, header); err != nil {
		return err
	}
	if x.forwarded {
		x.caller = x.caller.Unmetered()
	}
	if err := x.meter(r); err != nil {
		return err
	}
	if x.unauthorized = s.opts.Peers != nil && x.authorizesWhereServed(r); x.unauthorized {
		return nil
	}
	return x.authorize(r.rule)
}

func (x *exchange) meter(r *route) error {
	meter := x.caller.Meter
	if r.traits&settles != 0 {
		return meter.AdmitSettling()
	}
	err := meter.Admit()
	if err != nil && x.query.has("ack") && r.path == pollPath && meter.AdmitSettling() == nil {
		x.afterAck = err
		return nil
	}
	return err
}

// status is the reply's, unless the reply was cut.
func (x *exchange) status() int {
	if x.broken {
		return http.StatusInternalServerError
	}
	return x.writer.Status()
}

// statusClientClosed is nginx's status for a request whose client left. It is never sent.
const statusClientClosed = 499

// observedStatus keeps the consumers that hang up on a poll out of the server's errors.
func (x *exchange) observedStatus() int {
	if x.abandoned {
		return statusClientClosed
	}
	return x.status()
}

// redactForLog also hides the administrator's token. A reply must not, or it
// would tell a stranger that a guess somewhere in the URL is right.
func (x *exchange) redactForLog(text string) string {
	return x.server.opts.Access.RedactAdmin(x.redact(text))
}

// redact hides the tokens that a caller has put where none belongs.
func (x *exchange) redact(text string) string {
	const minSecretBytes = 16
	if own := access.Bearer(x.request.Header.Get("Authorization")); len(own) >= minSecretBytes {
		text = strings.ReplaceAll(text, own, "[token]")
	}
	return access.Redact(text)
}
