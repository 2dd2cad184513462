package kafkawire

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// reply is what a handler returns. The zero value sends nothing, as acks=0 asks.
type reply struct {
	// response's version is set to the request's. The RecordBatches of a FetchResponse are sent without a copy.
	response kmsg.Response
	// later, if set, waits for the real reply. It is called exactly once, after the
	// replies before it are complete, even if the client has gone.
	later func() reply
	// sent, if set, is called once the response's memory is no longer needed.
	sent func()
	// hangUp, if set, is why the connection is closed after the response.
	hangUp error
	// bare is sent in a frame with no header.
	bare []byte
}

func respond(response kmsg.Response) reply { return reply{response: response} }

const (
	// spliceBytes is the size from which records are written from where they are.
	spliceBytes = 4 << 10
	// keptBufferBytes is the largest buffer that a connection keeps between replies.
	keptBufferBytes = 32 << 10
)

// writeReplies answers every request that was read. Once the connection has failed
// it only sees them through, so that each gives back what it holds.
func (c *conn) writeReplies() {
	var out output
	failed := false
	for r := range c.unreplied {
		if err := c.answer(r, &out, failed); err != nil && !failed {
			failed = true
			c.endWaits()
		}
	}
}

func (c *conn) answer(r *request, out *output, mute bool) (err error) {
	defer c.survive(func() { err = errors.New("panic") })
	defer r.finish()
	reported := r.reply.hangUp != nil
	if r.handler.traits&pipelined == 0 {
		defer func() { <-c.alone }()
		r.run()
	}
	for r.reply.later != nil {
		r.reply = r.reply.later()
	}
	if r.reply.sent != nil {
		defer r.reply.sent()
	}
	c.server.opts.Observe(r.handler.name, time.Since(r.began))
	if r.reply.hangUp != nil && !reported {
		c.report(r.caller, r.reply.hangUp)
	}
	if mute || r.reply.response == nil && r.reply.bare == nil {
		return r.reply.hangUp
	}
	defer out.reset()
	r.caller.Meter.Charge(out.encode(r))
	if r.reply.response = nil; r.reply.sent == nil { // or else the handler has paid for it
		unsent := claim{budget: c.server.listMemory}
		defer unsent.release()
		if err := unsent.cover(int64(len(out.buffer))); err != nil {
			c.report(r.caller, err)
			return err
		}
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(c.server.opts.WriteTimeout))
	if err := out.writeTo(c.stream); err != nil {
		c.close()
		return err
	}
	return r.reply.hangUp
}

// output is one frame: a buffer, and the records that belong at places in it.
type output struct {
	buffer  []byte
	splices []splice
}

type splice struct {
	at      int
	records []byte
}

// encode builds the frame of a reply, and returns its size.
func (o *output) encode(r *request) int {
	o.buffer = append(append(o.buffer, 0, 0, 0, 0), r.reply.bare...)
	if response := r.reply.response; response != nil {
		response.SetVersion(r.version)
		o.buffer = kbin.AppendInt32(o.buffer, r.correlationID)
		// A client must be able to read the header of ApiVersions whatever the version.
		if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
			o.buffer = append(o.buffer, 0)
		}
		if fetched, ok := response.(*kmsg.FetchResponse); ok {
			o.appendFetch(fetched)
		} else {
			o.buffer = response.AppendTo(o.buffer)
		}
	}
	size := len(o.buffer) - 4
	for _, s := range o.splices {
		size += len(s.records)
	}
	binary.BigEndian.PutUint32(o.buffer, uint32(size))
	return size
}

// appendFetch encodes versions 4 to 12 as kmsg does, less the tagged fields, but leaves
// large records where they are. It never writes null records, which some clients reject.
func (o *output) appendFetch(f *kmsg.FetchResponse) {
	b, flexible := o.buffer, f.IsFlexible()
	length := func(n int) {
		if flexible {
			b = kbin.AppendUvarint(b, uint32(n+1))
		} else {
			b = kbin.AppendInt32(b, int32(n))
		}
	}
	noTags := func() {
		if flexible {
			b = append(b, 0)
		}
	}
	if b = kbin.AppendInt32(b, f.ThrottleMillis); f.Version >= 7 {
		b = kbin.AppendInt32(kbin.AppendInt16(b, f.ErrorCode), f.SessionID)
	}
	length(len(f.Topics))
	for _, t := range f.Topics {
		if flexible {
			b = kbin.AppendCompactString(b, t.Topic)
		} else {
			b = kbin.AppendString(b, t.Topic)
		}
		length(len(t.Partitions))
		for i := range t.Partitions {
			p := &t.Partitions[i]
			b = kbin.AppendInt16(kbin.AppendInt32(b, p.Partition), p.ErrorCode)
			if b = kbin.AppendInt64(kbin.AppendInt64(b, p.HighWatermark), p.LastStableOffset); f.Version >= 5 {
				b = kbin.AppendInt64(b, p.LogStartOffset)
			}
			if p.AbortedTransactions == nil {
				length(-1)
			} else {
				length(len(p.AbortedTransactions))
			}
			for _, aborted := range p.AbortedTransactions {
				b = kbin.AppendInt64(kbin.AppendInt64(b, aborted.ProducerID), aborted.FirstOffset)
				noTags()
			}
			if f.Version >= 11 {
				b = kbin.AppendInt32(b, p.PreferredReadReplica)
			}
			if length(len(p.RecordBatches)); len(p.RecordBatches) < spliceBytes {
				b = append(b, p.RecordBatches...)
			} else {
				o.splices = append(o.splices, splice{at: len(b), records: p.RecordBatches})
			}
			noTags()
		}
		noTags()
	}
	noTags()
	o.buffer = b
}

func (o *output) writeTo(stream io.Writer) error {
	if len(o.splices) == 0 {
		_, err := stream.Write(o.buffer)
		return err
	}
	parts, from := make(net.Buffers, 0, 2*len(o.splices)+1), 0
	for _, s := range o.splices {
		parts, from = append(parts, o.buffer[from:s.at], s.records), s.at
	}
	parts = append(parts, o.buffer[from:])
	_, err := parts.WriteTo(stream)
	return err
}

func (o *output) reset() {
	if o.buffer, o.splices = o.buffer[:0], nil; cap(o.buffer) > keptBufferBytes {
		o.buffer = nil
	}
}
