package api

import (
	"github.com/eventweir/weir/broker"
)

const (
	// ConnectionBytes is what a connection with a small request holds outside every budget.
	ConnectionBytes = 32 << 10
	// freeBytes of a header block, and of a body without events, are part of
	// that. An ordinary acknowledgement therefore needs no budget.
	freeBytes = 4 << 10
	// parsedGrowth is about how much more than its text a header block or a body
	// without events can occupy once it is parsed.
	parsedGrowth = 16
)

var (
	errTooManyConnections = broker.Errorf(broker.CodeOverloaded,
		"Weir has all the connections that --max-connections allows; retry shortly, and reuse connections")
	errTooManyWaiting = broker.Errorf(broker.CodeOverloaded,
		"polls, reads and streams hold seven eighths of --max-connections, and the rest are kept for other requests; retry shortly")
	errNoProcessor = broker.Errorf(broker.CodeOverloaded,
		"requests are arriving faster than the processors can serve them; nothing was stored, so retry shortly")
)

// findRoom refuses a request that the server is too full for. A poll that is
// refused still has its acknowledgement stored.
func (x *exchange) findRoom(r *route) error {
	s := x.server
	c, ok := x.ctx.Value(connectionKey{}).(*connection)
	if !ok { // the handler was called directly
		return nil
	}
	acknowledges := r.path == pollPath && x.query.has("ack")
	var refusal error
	if c.spare {
		s.connections.promote(c)
	}
	if c.spare {
		x.writer.Header().Set("Connection", "close")
		if acknowledges || r.traits&settles != 0 {
			c.yieldsAt.Store(s.connections.after(settlingGrace))
		}
		if r.traits&(settles|probes) == 0 {
			refusal = errTooManyConnections
		}
	} else if r.traits&waits != 0 {
		if x.waiting = true; s.waiting.Add(1) > s.maxWaiting() {
			refusal = errTooManyWaiting
		}
	}
	if refusal != nil && acknowledges {
		x.afterAck, refusal = refusal, nil
	}
	if refusal == nil && c.headerBytes > s.connections.freeHeaderBytes {
		return x.control.grow(x.headerFootprint())
	}
	return refusal
}

func (s *Server) maxWaiting() int64 { return int64(s.opts.MaxConnections - s.opts.MaxConnections/8) }

// offerPlace lets a newer connection replace this one, whose last reply has been sent.
func (x *exchange) offerPlace() {
	if c, ok := x.ctx.Value(connectionKey{}).(*connection); ok {
		c.yieldsAt.Store(c.all.after(spareGrace))
	}
}

// leaveRoom gives back all that the exchange holds.
func (x *exchange) leaveRoom() {
	x.memory.release()
	x.control.release()
	if x.waiting {
		x.server.waiting.Add(-1)
	}
}

// headerFootprint is what the request's line and header occupy beyond freeBytes.
func (x *exchange) headerFootprint() int64 {
	const lineOverheadBytes = 128
	bytes := 3 * len(x.request.RequestURI) // as sent, unescaped, and as parameters
	for name, values := range x.request.Header {
		for _, value := range values {
			bytes += len(name) + len(value) + lineOverheadBytes
		}
	}
	return int64(max(bytes-freeBytes, 0))
}

// readControl returns a body that holds no events, as UTF-8 text. It stays paid
// for, along with what it will be parsed into, until the exchange ends.
func (x *exchange) readControl() ([]byte, error) {
	reader := bodyReader{maxBytes: maxControlBytes, freeBytes: freeBytes, claim: claim{budget: x.control.budget}}
	text, err := reader.readJSON(x)
	reader.claim.release()
	if err == nil && len(text) > freeBytes {
		err = x.control.grow(int64(len(text)) * parsedGrowth)
	}
	return text, err
}
