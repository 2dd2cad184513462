package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/units"
)

// Where gateways share an engine, the one that a client calls takes the request
// to the gateway that must serve it, which never passes it on: it answers, or
// says that it did nothing. A request is sent again only after that answer, after
// it could not be sent at all, or if it stores nothing.
//
// The first gateway charges the quota and observes the request. The second checks
// the token and its scopes, and writes the audit log.

const (
	// handoverTimeout outlasts the takeover from a gateway that has died.
	handoverTimeout = 20 * time.Second
	// Tries are spaced by a pause that doubles between these, or until ownership moves.
	minHandoverPause, maxHandoverPause = 5 * time.Millisecond, 250 * time.Millisecond
)

// handle runs a route's handler, on this gateway or on another.
func (x *exchange) handle(r *route) error {
	switch {
	case x.server.opts.Peers == nil, r.traits&streamsBody != 0:
		return r.handle(x)
	case x.forwarded:
		return x.handleForwarded(r)
	}
	f := forwarding{exchange: x, route: r}
	defer f.body.claim.release()
	return f.run()
}

// handleHere runs the handler, or fails with CodeNotOwner.
func (x *exchange) handleHere(r *route) error {
	p, placed, err := x.placeOf(r)
	if err == nil && placed {
		err = x.belongsAt(p)
	}
	if err == nil && x.unauthorized {
		err = x.authorize(r.rule)
	}
	if err != nil {
		return err
	}
	return r.handle(x)
}

// authorizesWhereServed reports whether this gateway may be unable to apply a route's
// rule: only a group's owner knows its settings, and auditing a refusal takes a commit.
func (x *exchange) authorizesWhereServed(r *route) bool {
	if (r.rule == groupViewer || r.rule == groupUser) && x.caller.MayUse(x.path.ByName("group")) {
		return true
	}
	if r.traits&audited == 0 || x.forwarded {
		return false
	}
	committer, err := x.server.opts.Engine.Locate(x.ctx, "")
	return err == nil && !committer.IsSelf()
}

// forwarding is a client's request, until some gateway has served it.
type forwarding struct {
	*exchange
	route *route
	body  bodyReader
	// moved is signalled when any name changes hands.
	moved chan struct{}
	// waitUntil is when a poll's wait is over, however often it is sent.
	waitUntil time.Time
}

func (f *forwarding) run() error {
	if err := f.holdBody(); err != nil {
		return err
	}
	began := time.Now()
	err := f.tryHere()
	if !f.isMisplaced(err) {
		return err
	}

	engine := f.server.opts.Engine
	f.moved = make(chan struct{}, 1)
	defer engine.WatchLocations(f.moved)()
	var troubled time.Time // since when no gateway has taken the request up
	for pause := minHandoverPause; ; pause = min(2*pause, maxHandoverPause) {
		f.shortenPoll(began)
		tried := time.Now()
		var owner broker.Gateway
		if owner, err = f.place.locate(f.ctx, engine); broker.CodeOf(err) == broker.CodeUnavailable {
			err = broker.Errorf(broker.CodeNotOwner, "%w", err)
		} else if err == nil && owner.IsSelf() {
			err = f.tryHere()
		} else if err == nil {
			err = f.tryAt(owner)
		}
		if !f.isMisplaced(err) {
			return err
		}
		if troubled.IsZero() || time.Since(tried) > time.Second && time.Now().Before(f.waitUntil) { // a poll has been waiting, as asked
			troubled = time.Now()
		}
		if time.Since(troubled) > handoverTimeout || engine.Health() != nil {
			return f.giveUp(err)
		}
		select {
		case <-f.moved:
		case <-time.After(pause):
		case <-f.ctx.Done():
			return f.ctx.Err()
		case <-f.server.stopping.Done():
			return f.giveUpAtStop()
		}
	}
}

func (f *forwarding) isMisplaced(err error) bool {
	return broker.CodeOf(err) == broker.CodeNotOwner && !f.writer.Written()
}

// holdBody reads the body as it was sent, so that it can be served more than once.
func (f *forwarding) holdBody() error {
	if f.request.ContentLength == 0 || f.route.rule == public {
		return nil
	}
	s := f.server
	f.body = bodyReader{maxBytes: maxControlBytes, freeBytes: freeBytes, claim: claim{budget: &s.controlMemory}}
	if rule := f.route.rule; rule == publisher || rule == signedOrToken || f.route.path == commitPath || f.route.path == mirrorWritePath || f.route.traits&foreign != 0 {
		f.body = bodyReader{maxBytes: s.opts.MaxRequestBytes, claim: claim{budget: &s.publishMemory}}
	}
	err := f.body.receive(f.exchange)
	f.prepaidBytes = len(f.body.received)
	return err
}

func (f *forwarding) tryHere() error {
	if body := f.body.received; body != nil {
		f.request.Body, f.request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	// The handler claims memory for the body, and must not be refused for a copy of it.
	held := f.body.claim.bytes
	f.body.claim.release()
	defer f.body.claim.add(held)
	return f.handleHere(f.route)
}

// shortenPoll takes out of a poll what has been done already: its acknowledgement,
// whose receipt a new owner would not know, and part of its wait.
func (f *forwarding) shortenPoll(began time.Time) {
	if f.route.path != pollPath {
		return
	}
	q := &f.query
	if f.waitUntil.IsZero() {
		f.waitUntil = began.Add(q.wait(defaultPollWait))
	}
	if q.err != nil || time.Since(began) < minHandoverPause && !f.ackStored {
		return
	}
	values := f.request.URL.Query()
	values.Set("wait", units.FormatDuration(max(time.Until(f.waitUntil), 0).Round(time.Millisecond)))
	if f.ackStored {
		values.Del("ack")
	}
	f.request.URL.RawQuery, f.query = values.Encode(), query{}
	_ = f.query.parse(f.request.URL.RawQuery, strings.Fields(f.route.params)) // it has passed once
}

// mayRepeat reports whether a request can have stored nothing that a repeat would not.
func (f *forwarding) mayRepeat() bool {
	return f.route.method == http.MethodGet || f.onlyAwaitsEvents() && f.query.values.Get("commit") != "auto"
}

// onlyAwaitsEvents reports whether the request is a poll with no acknowledgement left to store.
func (f *forwarding) onlyAwaitsEvents() bool {
	return f.route.path == pollPath && (f.ackStored || !f.query.has("ack"))
}

// giveUp ends a request that no gateway has taken up.
func (f *forwarding) giveUp(cause error) error {
	if f.ackStored {
		return errAfterAck(broker.Errorf(broker.CodeUnavailable, "no gateway can serve the poll at present; poll again shortly, without it: %w", cause))
	}
	return broker.Errorf(broker.CodeUnavailable, "no gateway can serve this request at present, and nothing was stored; retry shortly: %w", cause)
}

// giveUpAtStop ends a request that is stored nowhere. A poll ends as if its wait had.
func (f *forwarding) giveUpAtStop() error {
	if f.onlyAwaitsEvents() {
		f.send(http.StatusOK, typeJSON, []byte(`{"events":[]}`+"\n"))
		return nil
	}
	return errStopping
}

var errStopping = broker.Errorf(broker.CodeUnavailable, "Weir is stopping")

// errOwnerMoved is why a forward is cut off.
var errOwnerMoved = errors.New("it has been replaced as the owner")

// cutOffWhenStale cancels a forward a moment after its owner has been replaced or,
// if the request may wait, after this gateway has begun to stop. An owner that is
// alive has answered by then. Stop must be called.
func (f *forwarding) cutOffWhenStale(owner broker.Gateway, cancel context.CancelCauseFunc) (stop func()) {
	const grace = time.Second
	var stopping <-chan struct{}
	if f.route.traits&waits != 0 {
		stopping = f.server.stopping.Done()
	}
	ctx, end := context.WithCancel(f.ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		var cause error
		for cause == nil {
			select {
			case <-ctx.Done():
				return
			case <-stopping:
				cause = errStopping
			case <-f.moved:
				if now, err := f.place.locate(ctx, f.server.opts.Engine); err == nil && now != owner {
					cause = errOwnerMoved
				}
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(grace):
			cancel(cause)
		}
	}()
	return func() { end(); <-ended }
}
