package api

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/units"
)

// streamPatience is how long a chunked body is awaited before it counts as a stream.
const streamPatience = 500 * time.Millisecond

// recordStream serves a body of unknown length, whose sender may be waiting for
// each record's reply before it sends the next.
//
// If the body ends promptly it is an ordinary request. Otherwise whatever whole
// records have arrived are committed and answered, again and again. No status
// can follow the first answer, so a later failure cuts the connection: the reply
// is then broken for every client, and those records are not stored.
type recordStream struct {
	*exchange
	route   *route
	produce confluent.ProduceFunc

	// pieces is closed after readErr is set. The reader waits for taken after each.
	pieces  chan []byte
	taken   chan struct{}
	readErr error
	ended   bool

	pending []byte
	claim   claim
}

func newRecordStream(x *exchange, r *route, produce confluent.ProduceFunc) *recordStream {
	const pieceBytes = 32 << 10
	s := &recordStream{exchange: x, route: r, produce: produce, pieces: make(chan []byte), taken: make(chan struct{})}
	s.claim.budget = &x.server.publishMemory
	go func(body io.Reader) {
		defer close(s.pieces)
		for piece := make([]byte, pieceBytes); s.readErr == nil; <-s.taken {
			var n int
			n, s.readErr = body.Read(piece)
			s.pieces <- piece[:n]
		}
	}(x.request.Body)
	return s
}

func (s *recordStream) close() {
	if !s.ended {
		_ = s.connection().SetReadDeadline(time.Now())
	}
	close(s.taken)
	for range s.pieces { //nolint:revive // until the reader has ended
	}
	s.claim.release()
}

// receive adds to what is pending until the body ends, patience does, or there
// is as much as a request may have. With no timer, it waits for one piece.
func (s *recordStream) receive(patience <-chan time.Time) error {
	for !s.ended && int64(len(s.pending)) <= s.server.opts.MaxRequestBytes {
		select {
		case piece := <-s.pieces:
			err, ended := s.readErr, errors.Is(s.readErr, io.EOF)
			s.pending = append(s.pending, piece...)
			s.taken <- struct{}{}
			s.caller.Meter.Charge(len(piece))
			if s.ended, s.bodyRead = ended, ended; err != nil && !ended {
				return broker.Errorf(codeRequestTimeout, "the body broke off, or no whole record arrived in time: %v", err)
			}
			if err := s.claim.grow(int64(cap(s.pending)) - s.claim.bytes); err != nil {
				return err
			}
			if patience == nil {
				// An unfinished record is parsed anew each time, so a long one is left to grow.
				const perByte = 20 * time.Nanosecond
				patience = time.After(time.Duration(len(s.pending)) * perByte)
			}
		case <-patience:
			return nil
		case <-s.server.stopping.Done():
			return errStopping
		}
	}
	return nil
}

func (s *recordStream) run() error {
	if err := s.receive(time.After(streamPatience)); err != nil {
		return err
	}
	if s.ended {
		s.claim.release() // the request claims its body anew
		s.request.Body, s.request.ContentLength = io.NopCloser(bytes.NewReader(s.pending)), int64(len(s.pending))
		s.prepaidBytes = len(s.pending)
		return s.handle(s.route)
	}
	if s.request.Header["Idempotency-Key"] != nil {
		return invalidRequest("Idempotency-Key needs a body with a Content-Length; in a stream, give each record the header ce_id")
	}
	release, err := s.server.admitWaitingRead()
	if err != nil {
		return err
	}
	defer release()
	_ = s.connection().EnableFullDuplex() // HTTP/2 always is
	err = s.relayRecords()
	if broker.CodeOf(err) == broker.CodeNotOwner {
		err = broker.Errorf(broker.CodeUnavailable, "this gateway cannot store the stream's records, or register their schema; retry, or send them with a Content-Length")
	}
	s.broken = err != nil && s.writer.Written()
	return err
}

func (s *recordStream) relayRecords() error {
	for {
		consumed, err := s.commitPending()
		if consumed > 0 { // only progress extends the deadline, so a trickle cannot hold memory
			s.pending = append([]byte(nil), s.pending[consumed:]...)
			s.claim.add(int64(cap(s.pending)) - s.claim.bytes)
			if !s.ended {
				_ = s.connection().SetReadDeadline(time.Now().Add(s.server.opts.IdleTimeout))
			}
		}
		switch {
		case err != nil, s.ended && len(s.pending) == 0:
			return err
		case consumed > 0 && len(s.pending) > 0:
			continue
		case int64(len(s.pending)) > s.server.opts.MaxRequestBytes:
			return broker.Errorf(broker.CodeTooLarge, "a record is larger than %s", units.FormatBytes(s.server.opts.MaxRequestBytes))
		}
		if err := s.receive(nil); err != nil {
			return err
		}
	}
}

// commitPending stores and answers the whole records that have arrived. Each
// commit after the first counts as a request.
func (s *recordStream) commitPending() (consumed int, _ error) {
	if len(s.pending) == 0 {
		return 0, nil
	}
	if err := s.awaitQuota(); err != nil {
		return 0, err
	}
	u := s.server.newUpload()
	defer u.release()
	u.claim, s.claim.bytes = s.claim, 0 // one claim, or a stream that is alone could be refused for its own buffer
	defer func() { s.claim.add(int64(cap(s.pending))) }()
	flow := confluent.Continuing
	if s.ended {
		flow = confluent.Ending
	}
	produced, err := s.produce(producer{call{s.exchange}, u, s.route}, s.pending, flow)
	if err != nil || produced.Reply == nil {
		return produced.Consumed, err
	}
	_ = s.connection().SetWriteDeadline(time.Now().Add(s.server.opts.WriteTimeout))
	s.writer.Header()["Content-Type"] = contentType{produced.ContentType}
	s.writer.Header().Set("Connection", "close")
	_, err = s.writer.Write(produced.Reply)
	s.caller.Meter.Charge(len(produced.Reply))
	s.chargedBytes += len(produced.Reply)
	return produced.Consumed, cmp.Or(err, s.flush())
}

// awaitQuota slows a stream that has been answered, since it cannot be refused.
func (s *recordStream) awaitQuota() error {
	for s.writer.Written() {
		quota, exceeded := errors.AsType[*access.QuotaError](s.caller.Meter.Admit())
		if !exceeded {
			break
		}
		select {
		case <-time.After(quota.Wait):
		case <-s.ctx.Done():
			return s.ctx.Err()
		case <-s.server.stopping.Done():
			return errStopping
		}
	}
	return s.caller.Check()
}
