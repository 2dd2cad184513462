package kafkawire

import (
	"context"
	"time"

	"github.com/eventweir/weir/internal/access"
)

// request is one request on its way to a reply.
type request struct {
	server  *Server
	conn    *conn
	handler *handler
	caller  *access.Principal
	// ctx is for calls to the engine. It outlasts the client, so that what was sent is done.
	ctx context.Context
	// waits ends when a wait should: the client has gone, its token has lapsed, or the server is stopping.
	waits context.Context

	version       int16
	correlationID int32
	clientID      string
	began         time.Time
	// frame is reused once the reply is sent, so nothing may keep a byte slice of the message.
	frame              *[]byte
	memory, partMemory claim
	reply              reply
	// forbidden says that a refusal has been audited.
	forbidden bool
}

func (c *conn) newRequest(h *handler) *request {
	return &request{server: c.server, conn: c, handler: h, caller: c.caller, ctx: c.server.ctx, waits: c.waits, began: time.Now()}
}

func (r *request) run() { r.reply = r.handler.handle(r) }

// finish gives back the request's memory. A handler that will wait long, and has
// done with its message, may call it early.
func (r *request) finish() {
	r.memory.release()
	r.partMemory.release()
	if r.frame != nil {
		freeFrame(r.frame)
		r.frame = nil
	}
}
