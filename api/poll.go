package api

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/eventjson"
)

const defaultPollWait = 20 * time.Second

// @Summary Lease the next events of a group
// @Description Answers as soon as there are events, or when wait ends, with none and a reason. The first poll creates the group.
// @ID poll
// @Tags consume
// @Param group path string true "The group's name"
// @Param topics query string false "Topics, between commas; required by the poll that creates the group"
// @Param ack query string false "A receipt to acknowledge first; may be empty"
// @Param wait query string false "How long to wait for events, up to 5m" default(20s)
// @Param max query int false "Most events in the reply" default(100) minimum(1) maximum(10000)
// @Param max_bytes query string false "Most bytes of events; one event is returned however large" default(4MiB)
// @Param min_bytes query string false "Hold the reply, within wait, until this much is there" default(1)
// @Param lease query string false "When unacknowledged events are delivered again; by default the group's"
// @Param start query string false "Where a new group begins: earliest, latest or a time" default(earliest)
// @Param consumer query string false "A member's name, to keep the same partitions from poll to poll"
// @Param commit query string false "auto acknowledges before the reply: at most once" Enums(ack, auto) default(ack)
// @Param isolation query string false "Which events of transactions are seen" Enums(read_committed, read_uncommitted) default(read_committed)
// @Param encoding query string false "The first member to try for each event's bytes" Enums(value, text, base64) default(value)
// @Success 200 {object} pollReply
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/groups/{group}/poll [post]
func (s *Server) poll(x *exchange) error {
	group, err := x.name("group")
	q := &x.query
	poll := groups.Poll{
		Topics:     q.list("topics"),
		Start:      q.point("start"),
		Ack:        q.text("ack"),
		Consumer:   q.text("consumer"),
		Wait:       q.wait(defaultPollWait),
		Max:        q.max(0, groups.MaxEvents),
		MaxBytes:   q.size("max_bytes", defaultReadBytes, 1),
		MinBytes:   q.size("min_bytes", 0, 0),
		Lease:      param(q, "lease", 0, parseLease),
		AutoCommit: choice(q, "commit", autoCommit),
		Isolation:  choice(q, "isolation", isolations),
		Memory:     &x.memory,
	}
	encoding := choice(q, "encoding", encodings)
	if err := cmp.Or(err, q.err, refusePollBody(x), x.mayConsume(poll.Topics...)); err != nil {
		return err
	}
	switch {
	case x.forwarded && x.request.Header.Get(ackOnlyHeader) != "":
		return x.sendNoContent(s.opts.Groups.Ack(x.ctx, group, groups.Ack{Receipt: poll.Ack}))
	case x.afterAck != nil:
		return cmp.Or(s.opts.Groups.Ack(x.ctx, group, groups.Ack{Receipt: poll.Ack}), errAfterAck(x.afterAck))
	case s.opts.Peers != nil:
		poll.OnAck = x.noteAckStored
	}
	poll.Vet = func(d groups.Delivery) error { return x.mayReceive(group, d) }
	delivery, err := s.opts.Groups.Poll(x.ctx, group, poll)
	if err == nil && len(delivery.Events) == 0 { // its gaps name topics
		err = x.mayReceive(group, delivery)
	}
	if err != nil {
		return err
	}
	if delivery.Reason == groups.ReasonOverloaded && poll.Ack == "" { // a refusal would deny that an acknowledgement is stored
		return errNoReplyMemory
	}
	encoder := eventjson.Encoder{Encoding: encoding}
	x.sendEvents(len(delivery.Events), func(dst []byte, i int) []byte {
		e := &delivery.Events[i]
		return encoder.Append(dst, e.Topic, e.Partition, x.shown(encoding, e.Topic, &e.Record), e.Attempt)
	}, func(dst []byte) []byte { return appendLease(dst, &delivery) })
	if delivery.Receipt != "" && x.flush() != nil {
		s.releaseBatch(x, group, delivery.Receipt)
	}
	return nil
}

func errAfterAck(refusal error) error {
	return fmt.Errorf("the acknowledgement is stored, but %w", refusal)
}

// releaseBatch spares a batch that nobody will acknowledge the wait for its lease to end.
func (s *Server) releaseBatch(x *exchange, group, receipt string) {
	if err := s.opts.Groups.Release(context.WithoutCancel(x.ctx), group, receipt); err != nil {
		s.opts.Logger.Debug("could not release an undelivered batch", "group", group, "error", err)
	}
}

// refusePollBody keeps a receipt in the body from being ignored in silence.
// Reading the body also lets net/http notice when the client goes away.
func refusePollBody(x *exchange) error {
	_, err := decodeBody[struct{}](x)
	if broker.CodeOf(err) == broker.CodeInvalidRequest {
		return invalidRequest("a poll takes no body; give its parameters in the URL, as in ?topics=orders&ack=RECEIPT")
	}
	return err
}

// appendLease writes the members of a pollReply that follow its events.
func appendLease(dst []byte, d *groups.Delivery) []byte {
	if d.Receipt != "" {
		dst = eventjson.AppendString(append(dst, `,"receipt":`...), d.Receipt)
		dst = eventjson.AppendTime(append(dst, `,"lease_expires":`...), d.LeaseExpires)
	}
	if d.Reason != "" {
		dst = eventjson.AppendString(append(dst, `,"reason":`...), string(d.Reason))
	}
	if len(d.Gaps) > 0 {
		dst = appendGaps(dst, d.Gaps)
	}
	return dst
}

// appendGaps writes the member "gaps" after another member.
func appendGaps(dst []byte, gaps []groups.Gap) []byte {
	return appendArray(append(dst, `,"gaps":`...), gaps, func(dst []byte, i int) []byte {
		g := gaps[i]
		dst = eventjson.AppendString(append(dst, `{"topic":`...), g.Topic)
		dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(g.Partition), 10)
		dst = strconv.AppendInt(append(dst, `,"from":`...), g.From, 10)
		dst = strconv.AppendInt(append(dst, `,"to":`...), g.To, 10)
		return append(dst, '}')
	})
}
