package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/peer"
)

// What gateways tell one another besides the client's request and its reply. Only
// the listener for peers heeds these headers.
const (
	// remoteHeader is the client's address.
	remoteHeader = "Weir-Remote"
	// ackOnlyHeader asks for a poll's acknowledgement and nothing more, which is answered 204.
	ackOnlyHeader = "Weir-Ack-Only"
	// inflatedHeader is how many bytes decompression added to the body, for the quota.
	inflatedHeader = "Weir-Inflated-Bytes"

	// statusAckStored precedes the reply to a poll whose acknowledgement is durable.
	statusAckStored = http.StatusProcessing
	// statusMisplaced says that the gateway did nothing else with the request.
	statusMisplaced = http.StatusMisdirectedRequest
)

// unforwarded are the headers that concern one connection, or that are the gateways' own.
var unforwarded = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade", "Expect", "Origin", ackOnlyHeader,
}

// newPeerRequest addresses another gateway on behalf of x's caller.
func (x *exchange) newPeerRequest(ctx context.Context, to broker.Gateway, method, target string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, to.URL+target, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("address gateway %q: %w", to.URL, err)
	}
	request.Header = x.request.Header.Clone()
	for _, name := range unforwarded {
		delete(request.Header, name)
	}
	request.Header.Set(remoteHeader, x.request.RemoteAddr)
	return request, nil
}

// tryAt has another gateway serve the request. It fails with CodeNotOwner if the
// request may be tried again.
func (f *forwarding) tryAt(owner broker.Gateway) error {
	isPoll := f.route.path == pollPath
	if isPoll && f.afterAck == nil && f.server.replyMemory.share(1) == 0 {
		if f.afterAck = errNoReplyMemory; !f.query.has("ack") {
			return errNoReplyMemory
		}
	}
	ctx, cancel := context.WithCancelCause(f.ctx)
	defer cancel(nil)
	var connected, ackStored atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:        func(httptrace.GotConnInfo) { connected.Store(true) },
		Got1xxResponse: func(int, textproto.MIMEHeader) error { ackStored.Store(true); return nil },
	})
	request, err := f.newPeerRequest(ctx, owner, f.request.Method, f.request.URL.RequestURI(), f.body.received)
	if err != nil {
		return err
	}
	if f.afterAck != nil {
		request.Header.Set(ackOnlyHeader, "true")
	}

	stop := f.cutOffWhenStale(owner, cancel)
	response, err := f.server.opts.Peers.RoundTrip(request)
	stop()
	if f.ackStored = f.ackStored || ackStored.Load(); err != nil {
		return f.explainSilence(owner, cmp.Or(context.Cause(ctx), err), connected.Load() && !errors.Is(err, peer.ErrUnreachable))
	}
	defer response.Body.Close()
	if response.StatusCode == statusMisplaced {
		return errMisplaced
	}
	f.relayed = true
	if f.afterAck != nil && response.StatusCode == http.StatusNoContent {
		return errAfterAck(f.afterAck)
	}
	f.relay(response)
	return nil
}

// explainSilence says what follows from getting no reply to a request that was sent, or was not.
func (f *forwarding) explainSilence(owner broker.Gateway, cause error, sent bool) error {
	switch {
	case f.ctx.Err() != nil:
		f.relayed = sent
		return f.ctx.Err()
	case errors.Is(cause, errStopping) && (!sent || f.mayRepeat() || f.onlyAwaitsEvents()):
		return f.giveUpAtStop()
	case !sent:
		return broker.Errorf(broker.CodeNotOwner, "gateway %s must serve it and is out of reach (see its --peer-advertise): %w", owner.URL, cause)
	case f.mayRepeat():
		return broker.Errorf(broker.CodeNotOwner, "gateway %s did not answer: %w", owner.URL, cause)
	}
	return broker.Errorf(broker.CodeOutcomeUnknown, "gateway %s took the request and did not answer, so it may or may not have taken effect; "+
		"repeat it, with the same ids: %w", owner.URL, cause)
}

// relay passes a reply on as it arrives.
func (x *exchange) relay(response *http.Response) {
	const pieceBytes = 32 << 10
	inflated, _ := strconv.Atoi(response.Header.Get(inflatedHeader))
	x.caller.Meter.Charge(inflated)
	delete(response.Header, inflatedHeader)
	header := x.writer.Header()
	for name, values := range response.Header {
		if header[name] == nil {
			header[name] = values
		}
	}
	x.writer.WriteHeader(response.StatusCode)

	size, streams := response.ContentLength, response.ContentLength < 0
	if streams {
		size = peer.StreamBytes
	}
	piece := make([]byte, min(size+1, pieceBytes))
	x.memory.add(int64(len(piece)) + min(size, peer.StreamBytes))
	for {
		n, readErr := response.Body.Read(piece)
		_ = x.connection().SetWriteDeadline(time.Now().Add(x.server.opts.WriteTimeout))
		_, err := x.writer.Write(piece[:n])
		if err == nil && streams {
			err = x.flush()
		}
		if err != nil || readErr != nil {
			x.broken = readErr != nil && !errors.Is(readErr, io.EOF) && x.ctx.Err() == nil
			return
		}
	}
}

// askOwner returns what the owner of a name answers to a GET.
func askOwner[Reply any](x *exchange, name, path string) (reply Reply, err error) {
	const timeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(x.ctx, timeout)
	defer cancel()
	owner, err := x.server.opts.Engine.Locate(ctx, name)
	if err != nil || owner.IsSelf() {
		return reply, cmp.Or(err, errMisplaced)
	}
	request, err := x.newPeerRequest(ctx, owner, http.MethodGet, path, nil)
	if err != nil {
		return reply, err
	}
	response, err := x.server.opts.Peers.RoundTrip(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("gateway %s answers %s", owner.URL, response.Status)
	}
	err = json.UnmarshalRead(io.LimitReader(response.Body, 4*maxControlBytes), &reply)
	return reply, err
}

type peerKey struct{}

// newPeerServer returns the server for other gateways. They have bounded their
// connections and read the bodies, and the budgets of memory apply here as well.
func (s *Server) newPeerServer() *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.RemoteAddr = r.Header.Get(remoteHeader)
			s.http.Handler.ServeHTTP(w, r)
		}),
		MaxHeaderBytes: 2 * maxHeaderBytes, ReadHeaderTimeout: headerTimeout, ReadTimeout: s.opts.ReadTimeout, ErrorLog: s.http.ErrorLog,
		BaseContext: func(net.Listener) context.Context { return context.WithValue(s.serving, peerKey{}, true) },
	}
}

// ServePeers is Serve for the requests that other gateways forward. It needs Options.Peers.
func (s *Server) ServePeers(l net.Listener) error {
	if err := s.opts.Peers.Serve(s.peers, l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// noticeForward marks an exchange that another gateway has begun.
func (x *exchange) noticeForward() {
	if x.server.opts.Peers != nil && x.ctx.Value(peerKey{}) != nil {
		x.forwarded, x.bodyRead = true, true // a body that is left costs HTTP/2 no connection
	}
}

// handleForwarded serves another gateway's request, or declines it.
func (x *exchange) handleForwarded(r *route) error {
	err := errMisplaced
	if x.server.stopping.Err() == nil {
		err = x.handleHere(r)
	}
	if broker.CodeOf(err) != broker.CodeNotOwner || x.writer.Written() {
		return err
	}
	x.send(statusMisplaced, typeJSON, nil)
	return nil
}

// noteAckStored is called once a poll's acknowledgement is durable.
func (x *exchange) noteAckStored() {
	if x.ackStored = true; x.forwarded {
		x.writer.(interface{ Unwrap() http.ResponseWriter }).Unwrap().WriteHeader(statusAckStored)
	}
}
