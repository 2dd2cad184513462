package api

import (
	"cmp"
	"encoding/binary"
	"errors"
	"net/http"
	"strconv"

	"github.com/google/uuid"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/cloudevents"
	"github.com/eventweir/weir/internal/eventjson"
)

// @Summary Publish events
// @Description The body is one event, an array of events, or one event a line; or CloudEvents 1.0 in binary, structured or batch mode. It is stored whole or not at all.
// @ID publish
// @Tags publish
// @Param topic path string true "Created on first use, unless auto-create is off"
// @Param acks query string false "Answer once synced (all), written (1) or queued (0)" Enums(all, 1, 0) default(all)
// @Param transaction query string false "The id of an open transaction to publish in"
// @Param Idempotency-Key header string false "Gives each event that lacks an id one derived from this and its index"
// @Param events body []newEvent true "The events"
// @Success 200 {object} publishReply
// @Success 202 {object} publishReply "Queued, under acks=0"
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/topics/{topic}/events [post]
func (s *Server) publishEvents(x *exchange) error {
	topic, err := x.name("topic")
	options, optionsErr := commitOptions(&x.query)
	if err := cmp.Or(err, optionsErr); err != nil {
		return err
	}
	x.ignoreHangUp()
	u := s.newUpload()
	defer u.release()
	messages, err := u.readEvents(x, topic)
	if err != nil {
		return err
	}
	return s.publish(x, u, messages, options, s.opts.Engine.Commit)
}

// readEvents reads a body of Weir's own events or of CloudEvents.
func (u *upload) readEvents(x *exchange, topic string) ([]broker.Message, error) {
	if header := x.request.Header; cloudevents.Detect(header) {
		body, err := u.read(x)
		if err != nil {
			return nil, err
		}
		defer x.server.turnToParse(body)()
		return cloudevents.Decode(header, body, topic, u.decoder.MaxEvents)
	}
	body, err := u.readJSON(x)
	if err != nil {
		return nil, err
	}
	defer x.server.turnToParse(body)()
	messages, err := u.decoder.Events(body, topic)
	if errors.Is(err, eventjson.ErrBareObject) {
		return nil, broker.Errorf(broker.CodeInvalidEvent, "%w. To store a body as it is, POST it to /v1/topics/%s/raw", err, topic)
	}
	return messages, err
}

// @Summary Publish a body as one event
// @Description Stores any body untouched, after undoing its Content-Encoding. For webhooks and bare JSON. If the topic has a webhook setting, the request must carry its sender's signature.
// @ID publishRaw
// @Tags publish
// @Accept octet-stream,json,plain
// @Param topic path string true "Created on first use, unless auto-create is off"
// @Param key query string false "The event's key"
// @Param type query string false "The event's type"
// @Param acks query string false "Answer once synced (all), written (1) or queued (0)" Enums(all, 1, 0) default(all)
// @Param transaction query string false "The id of an open transaction to publish in"
// @Param Idempotency-Key header string false "Gives the event an id derived from this"
// @Param value body string true "The event's value"
// @Success 200 {object} publishReply
// @Success 202 {object} publishReply "Queued, under acks=0"
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/topics/{topic}/raw [post]
func (s *Server) publishRaw(x *exchange) error {
	topic, err := x.name("topic")
	q := &x.query
	event := broker.Event{
		Type: q.text("type"),
		Key:  param(q, "key", nil, func(key string) ([]byte, error) { return []byte(key), nil }),
	}
	options, optionsErr := commitOptions(q)
	if err := cmp.Or(err, optionsErr); err != nil {
		return err
	}
	u := s.newUpload()
	defer u.release()
	if event.Value, err = u.read(x); err != nil {
		return err
	}
	r, err := loadReceiver(x.ctx, s.opts.Engine, topic) // after the body, which a sender can hold back
	if err != nil {
		return err
	}
	if x.unlessSigned != nil && !r.verifies() {
		return x.unlessSigned
	}
	commit := s.opts.Engine.Commit
	if r.setting != nil {
		if event, err = receive(x, r.setting, event); err != nil {
			return err
		}
		commit = s.commitByID
	}
	return s.publish(x, u, []broker.Message{{Topic: topic, Partition: broker.AnyPartition, Event: event}}, options, commit)
}

// commitOptions reads the parameters that say how a publish is to be committed.
func commitOptions(q *query) (c broker.Commit, err error) {
	// An empty id is an error, not an absence: the events would escape their transaction.
	if c.Acks = choice(q, "acks", ackLevels); q.err != nil || !q.values.Has("transaction") {
		return c, q.err
	}
	if c.Acks == broker.AcksQueued {
		return c, invalidRequest("under acks=0 a transaction could commit without these events; use acks=1 or acks=all")
	}
	c.Txn, err = broker.ParseTxnID(q.text("transaction"))
	return c, err
}

// publish stores the messages of an upload as the appends of c, and answers with their places.
func (s *Server) publish(x *exchange, u *upload, messages []broker.Message, c broker.Commit, commit commitFunc) error {
	if c.Txn != 0 && !x.caller.Admin {
		if _, err := x.ownTransaction(c.Txn); err != nil {
			return err
		}
	}
	appends, placements, err := s.store(x, u, messages, c, commit)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if c.Acks == broker.AcksQueued {
		status = http.StatusAccepted
	}
	x.sendAppended(status, func(dst []byte) []byte { return appendResults(dst, appends, placements) })
	return nil
}

// store is publish without the answer.
func (s *Server) store(x *exchange, u *upload, messages []broker.Message, c broker.Commit, commit commitFunc) ([]broker.Append, []broker.Placement, error) {
	trace := traceOf(x.request.Header)
	if err := u.claimEvents(messages, trace.bytes()); err != nil {
		return nil, nil, err
	}
	if err := deriveIDs(messages, x.request.Header["Idempotency-Key"]); err != nil {
		return nil, nil, err
	}
	for retried := false; ; retried = true {
		appends, err := s.opts.Router.Route(x.ctx, messages)
		if err != nil {
			return nil, nil, err
		}
		trace.addTo(appends)
		c.Appends = appends
		placements, err := s.commitEncoded(x, u, c, commit)
		if broker.CodeOf(err) == broker.CodeTopicNotFound && !retried {
			continue // a topic was deleted after it was routed to
		}
		return appends, placements, err
	}
}

// idempotencySpace is the namespace of derived ids. Changing it, or how they
// are derived, would store twice whatever is retried across the upgrade.
var idempotencySpace = uuid.MustParse("5d0c7a0e-52f3-4c4b-9a6e-77e1b1d6f3a8")

// deriveIDs gives each message without an id a UUIDv5 of the Idempotency-Key,
// if there is one, and its index.
func deriveIDs(messages []broker.Message, keys []string) error {
	switch {
	case len(keys) == 0:
		return nil
	case len(keys) > 1 || keys[0] == "" || len(keys[0]) > broker.MaxIDBytes:
		return invalidRequest("Idempotency-Key must be given once, with 1 to %d bytes", broker.MaxIDBytes)
	}
	name := []byte(keys[0])
	for i := range messages {
		if e := &messages[i].Event; e.ID == "" {
			name = binary.BigEndian.AppendUint64(name[:len(keys[0])], uint64(i))
			e.ID = uuid.NewSHA1(idempotencySpace, name).String()
		}
	}
	return nil
}

// appendResults writes a publishReply.
func appendResults(dst []byte, appends []broker.Append, placements []broker.Placement) []byte {
	dst = appendArray(append(dst, `{"results":`...), appends, func(dst []byte, i int) []byte {
		p := placements[i]
		dst = eventjson.AppendString(append(dst, `{"id":`...), appends[i].Event.ID)
		dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(p.Partition), 10)
		if p.Offset >= 0 {
			dst = strconv.AppendInt(append(dst, `,"offset":`...), p.Offset, 10)
		}
		if p.Duplicate {
			dst = append(dst, `,"duplicate":true`...)
		}
		return append(dst, '}')
	})
	return append(dst, '}')
}
