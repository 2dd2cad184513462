package api

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/eventjson"
)

// streamRetryDelay is how long a stream pauses when there is no reply memory.
const streamRetryDelay = 250 * time.Millisecond

// streamReset is the data of the event that announces a recreated topic.
type streamReset struct {
	Topic string `json:"topic"`
}

// @Summary Follow a topic as Server-Sent Events
// @Description Each message's data is one event, and its id a place in every partition. Events named gap, reset and problem report removed offsets, a recreated topic and a failure. A topic that does not exist is waited for.
// @ID streamTopic
// @Tags topics
// @Produce text/event-stream
// @Param topic path string true "The topic's name"
// @Param Last-Event-ID header string false "Resume after this id"
// @Param last_event_id query string false "Resume after this id, unless the header is given"
// @Param start query string false "Where to begin without an id: latest, earliest or a time" default(latest)
// @Param isolation query string false "Which events of transactions are seen" Enums(read_committed, read_uncommitted) default(read_committed)
// @Param encoding query string false "The first member to try for each event's bytes" Enums(value, text, base64) default(value)
// @Success 200 {object} storedEvent "The data of each message"
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/topics/{topic}/stream [get]
func (s *Server) streamTopic(x *exchange) error {
	topic, err := x.name("topic")
	q := &x.query
	isolation := choice(q, "isolation", isolations)
	encoder := eventjson.Encoder{Encoding: choice(q, "encoding", encodings)}
	if err := cmp.Or(err, q.err); err != nil {
		return err
	}
	t := newTail(s.opts.Engine, topic, isolation, &x.memory)
	defer t.close()
	if err := placeTail(x, t); err != nil {
		return err
	}
	return s.stream(x, t, func(stream *eventStream, item tailItem) error {
		record := x.shown(encoder.Encoding, topic, item.record)
		return stream.send("", t.cursor, func(dst []byte) []byte { return encoder.Append(dst, topic, item.partition, record, 0) })
	})
}

// placeTail moves a tail to where a request resumes or starts. The header comes
// first because a browser reconnects with it and with its original URL.
func placeTail(x *exchange, t *tail) error {
	q := &x.query
	lastID, start := cmp.Or(x.request.Header.Get("Last-Event-ID"), q.text("last_event_id")), groups.Point{Latest: true}
	if q.has("start") {
		start = q.point("start")
	}
	switch {
	case q.err != nil:
		return q.err
	case lastID == "":
		return t.seek(x.ctx, start)
	}
	from, err := parseCursor(lastID)
	if err != nil {
		return err
	}
	return t.resume(x.ctx, from)
}

// stream relays a tail until the reader leaves or falls silent, or the server
// stops. It is for sendRecord to say what, if anything, a record becomes.
func (s *Server) stream(x *exchange, t *tail, sendRecord func(*eventStream, tailItem) error) error {
	release, err := s.admitWaitingRead()
	if err != nil {
		return err
	}
	defer release()
	stream := x.beginEventStream()
	defer stream.end()
	if x.request.Method == http.MethodHead {
		return nil
	}
	emit := func(item tailItem) error {
		switch {
		case item.gap != nil:
			return sendNotice(stream, "gap", t.cursor, item.gap)
		case item.reset:
			return sendNotice(stream, "reset", t.cursor, streamReset{Topic: t.topic})
		}
		return sendRecord(stream, item)
	}
	keepAlive := time.NewTicker(s.opts.KeepAlive)
	defer keepAlive.Stop()
	stream.keepAlive(t.cursor) // so that a reader who is cut off before any event misses none
	wake := t.wake             // nil during a pause
	var resume <-chan time.Time
	for stream.flush() == nil {
		select {
		case <-stream.ctx.Done():
		case <-keepAlive.C:
			stream.keepAlive(t.cursor)
		case <-resume:
			wake = t.wake
			t.wakeAgain()
		case <-wake:
			if backlog := x.caller.Meter.Backlog(); backlog > 0 {
				wake, resume = nil, time.After(backlog)
			} else if err := t.read(stream.ctx, emit); errors.Is(err, errNoReplyMemory) {
				wake, resume = nil, time.After(streamRetryDelay)
			} else if err != nil && stream.ctx.Err() == nil {
				_ = cmp.Or(sendNotice(stream, "problem", t.cursor, x.problemFor(err)), stream.flush())
				return err // to be logged
			}
		}
	}
	return nil
}

// sendNotice sends an event about the stream itself.
func sendNotice[Notice any](stream *eventStream, kind string, id cursor, notice Notice) error {
	data, err := json.Marshal(notice, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return stream.send(kind, id, func(dst []byte) []byte { return append(dst, data...) })
}
