package api

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	// sseFlushBytes is how much is gathered for one write.
	sseFlushBytes = 16 << 10
	// sseEndTimeout is how long a reader has to take the last bytes of a stream.
	sseEndTimeout = time.Second
)

// eventStream writes a reply as Server-Sent Events. It queues nothing: a write
// blocks until the reader takes it, or fails at its deadline.
type eventStream struct {
	x       *exchange
	pending []byte
	// ctx ends when the reader leaves, a write fails or the server begins to stop.
	ctx    context.Context
	cancel context.CancelFunc
	// unwatch stops watching for the server to stop.
	unwatch func() bool
}

// beginEventStream commits the exchange to a stream, which the caller must end.
func (x *exchange) beginEventStream() *eventStream {
	header := x.writer.Header()
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Accel-Buffering", "no") // or nginx holds events back
	x.writer.WriteHeader(http.StatusOK)

	s, connection := &eventStream{x: x}, x.connection()
	s.ctx, s.cancel = context.WithCancel(x.ctx)
	s.unwatch = context.AfterFunc(x.server.stopping, func() {
		s.cancel()
		_ = connection.SetWriteDeadline(time.Now().Add(sseEndTimeout)) // frees a write that is blocked
	})
	return s
}

// send adds an event of the given kind, or of the default kind for "". Its data
// is the JSON that build appends.
func (s *eventStream) send(kind string, id cursor, build func(dst []byte) []byte) error {
	if kind != "" {
		s.pending = append(append(append(s.pending, "event: "...), kind...), '\n')
	}
	s.pending = append(id.appendText(append(s.pending, "id: "...)), "\ndata: "...)
	start := len(s.pending)
	s.pending = build(s.pending)
	for i, c := range s.pending[start:] {
		if c == '\n' || c == '\r' { // in JSON these can only be whitespace
			s.pending[start+i] = ' '
		}
	}
	if s.pending = append(s.pending, "\n\n"...); len(s.pending) < sseFlushBytes {
		return nil
	}
	return s.flush()
}

// keepAlive adds a comment and an id with no data, which raises no event but
// tells the reader where to resume.
func (s *eventStream) keepAlive(id cursor) {
	s.pending = append(id.appendText(append(s.pending, ": keep-alive\nid: "...)), "\n\n"...)
}

// flush writes what has been added. It fails once the stream's ctx has ended.
func (s *eventStream) flush() error {
	if len(s.pending) == 0 {
		return s.ctx.Err()
	}
	if s.x.caller.Check() != nil {
		s.cancel()
	}
	// In this order, a server that stops either is seen here or has the last word on the deadline.
	_ = s.x.connection().SetWriteDeadline(time.Now().Add(s.x.server.opts.WriteTimeout))
	if err := s.ctx.Err(); err != nil {
		return err
	}
	if err := s.x.writeCharged(s.pending); err != nil || s.x.flush() != nil {
		s.cancel()
	}
	s.x.caller.Meter.Charge(len(s.pending))
	s.x.chargedBytes += len(s.pending)
	if s.pending = s.pending[:0]; cap(s.pending) > 4*sseFlushBytes {
		s.pending = nil
	}
	return s.ctx.Err()
}

// end says why, if the reader's token has lapsed. That notice has no id, since
// the events that were pending are dropped.
func (s *eventStream) end() {
	s.unwatch()
	s.cancel()
	_ = s.x.connection().SetWriteDeadline(time.Now().Add(sseEndTimeout))
	s.x.writer.WriteHeaderNow()
	if err := s.x.caller.Check(); err != nil {
		data, _ := json.Marshal(problemOf(err)) // a problem always encodes
		_, _ = fmt.Fprintf(s.x.writer, "event: problem\ndata: %s\n\n", data)
	}
}
