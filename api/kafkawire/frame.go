package kafkawire

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/internal/access"
)

const (
	// fixedHeaderBytes hold a request's key, version and correlation id.
	fixedHeaderBytes = 8
	// maxGreetingBytes bounds the requests that need no token. It has room for a large JWT.
	maxGreetingBytes = 16 << 10
	// maxControlBytes bounds all others but a produce. It has room to name 20,000 partitions.
	maxControlBytes = 1 << 20
	// A request other than a produce is charged controlGrowth times its size, for what it
	// decodes to and its reply. A small one is free, so that heartbeats always pass.
	freeControlBytes, controlGrowth = 2 << 10, 16
	// maxProduceParts bounds the topics, partitions and tagged fields of a produce,
	// each of which is charged producePartBytes.
	maxProduceParts, producePartBytes = 50_000, 256
)

// readRequest reads one frame. All that can be refused by its first bytes is, before
// memory is taken for the rest.
func (c *conn) readRequest() (*request, error) {
	size, err := c.readSize()
	if err != nil {
		return nil, err
	}
	if c.sasl == saslAwaitsBareToken {
		return c.readBareToken(size)
	}
	head, err := c.peek(fixedHeaderBytes)
	if err != nil {
		return nil, err
	}
	key := int16(binary.BigEndian.Uint16(head))
	r := c.newRequest(c.server.handlers[key])
	r.version, r.correlationID = int16(binary.BigEndian.Uint16(head[2:])), int32(binary.BigEndian.Uint32(head[4:]))
	if err := c.admit(r, key, size); err != nil {
		return nil, err
	}
	if err := c.readBody(r, size); err != nil {
		r.finish()
		return nil, err
	}
	return r, nil
}

func (c *conn) peek(n int) ([]byte, error) {
	if c.in.Buffered() < n {
		if err := c.readWithin(c.server.opts.ReadTimeout); err != nil {
			return nil, err
		}
	}
	return c.in.Peek(n)
}

func (c *conn) readSize() (int64, error) {
	head, err := c.peek(4)
	if err != nil {
		return 0, err
	}
	size, limit := int64(binary.BigEndian.Uint32(head)), max(c.server.opts.MaxRequestBytes, maxControlBytes)
	switch {
	case head[0] == 0x16 && head[1] == 0x03 && size > limit:
		return 0, violationf("the client speaks TLS and this listener does not; set --tls-cert and --tls-key, or turn the client's TLS off")
	case size > limit:
		return 0, violationf("a frame of %d bytes exceeds the limit of %d (--max-request-bytes), or is not Kafka's protocol", size, limit)
	case size < fixedHeaderBytes && c.sasl != saslAwaitsBareToken:
		return 0, violationf("a frame of %d bytes is too short to be a request", size)
	}
	_, err = c.in.Discard(4)
	return size, err
}

// admit judges a request by its header, and waits until the caller's quota allows it.
func (c *conn) admit(r *request, key int16, size int64) error {
	h := r.handler
	switch {
	case h == nil:
		return violationf("%s (key %d) is not supported", kmsg.NameForKey(key), key)
	case (r.version < h.minVersion || r.version > h.maxVersion) && key != kmsg.ApiVersions.Int16():
		return violationf("%s version %d is not supported; use %d to %d", h.name, r.version, h.minVersion, h.maxVersion)
	case c.caller == access.Nobody && h.traits&greeting == 0:
		return violationf("%s came before authentication; use SASL/PLAIN with a token as the password", h.name)
	case size > c.server.maxBytes(h):
		return violationf("%s of %d bytes exceeds the limit of %d", h.name, size, c.server.maxBytes(h))
	case c.caller == access.Nobody:
		if c.greetings++; c.greetings > maxGreetings {
			return violationf("%d requests have come without authentication", c.greetings)
		}
		return nil
	case !c.recognized:
		c.recognized = true
		c.server.connections.recognize(c)
	}
	if err := c.caller.Check(); err != nil {
		return violation{err}
	}
	return c.throttle(h, size)
}

func (s *Server) maxBytes(h *handler) int64 {
	switch {
	case h.traits&greeting != 0:
		return maxGreetingBytes
	case h.key == kmsg.Produce.Int16():
		return s.opts.MaxRequestBytes
	}
	return maxControlBytes
}

// throttle holds a connection back while its token is over its quota, as Kafka does.
func (c *conn) throttle(h *handler, size int64) error {
	meter := c.caller.Meter
	if meter == nil {
		return nil
	}
	admit := meter.Admit
	if h.traits&(settles|greeting) != 0 {
		admit = meter.AdmitSettling
	}
	for {
		over, ok := errors.AsType[*access.QuotaError](admit())
		if !ok {
			meter.Charge(int(size))
			return nil
		}
		select {
		case <-time.After(over.Wait):
		case <-c.waits.Done():
			return c.waits.Err()
		}
	}
}

func (c *conn) readBody(r *request, size int64) (err error) {
	switch s := c.server; {
	case r.handler.key == kmsg.Produce.Int16():
		r.memory, err = s.produceMemory.take(c.waits, size)
	case size > freeControlBytes && r.handler.traits&greeting == 0:
		r.memory, err = s.controlMemory.take(c.waits, size*controlGrowth)
	}
	if err == nil && int64(c.in.Buffered()) < size {
		err = c.readWithin(c.server.opts.ReadTimeout)
	}
	if err != nil {
		return err
	}
	r.frame = newFrame(int(size))
	_, err = io.ReadFull(c.in, *r.frame)
	return err
}

// decode fills in the message and the client's id. The message's byte slices share the frame.
func (r *request) decode(message kmsg.Request) error {
	message.SetVersion(r.version)
	in := kbin.Reader{Src: (*r.frame)[fixedHeaderBytes:]}
	if id := in.NullableString(); id != nil {
		r.clientID = *id
	}
	if message.IsFlexible() {
		kmsg.SkipTags(&in)
	}
	if !in.Ok() {
		return violationf("the header of %s version %d is malformed", r.handler.name, r.version)
	}
	if r.handler.key == kmsg.Produce.Int16() {
		parts := countProduceParts(in, r.version, message.IsFlexible())
		if parts > maxProduceParts {
			return violationf("a Produce names more than %d topics, partitions and tagged fields", maxProduceParts)
		}
		if bytes := int64(parts) * producePartBytes; bytes > uncountedBytes {
			var err error
			if r.partMemory, err = r.server.partMemory.take(r.waits, bytes); err != nil {
				return err
			}
		}
	}
	if err := message.ReadFrom(in.Src); err != nil {
		return violationf("%s version %d is malformed: %w", r.handler.name, r.version, err)
	}
	return nil
}

// countProduceParts counts, up to just past the limit, what decoding would allocate.
// Only a produce is so large that its size does not bound that well enough.
func countProduceParts(in kbin.Reader, version int16, flexible bool) (parts int) {
	length := func(classic func() int) int {
		if flexible {
			return max(int(in.Uvarint())-1, 0)
		}
		return max(classic(), 0)
	}
	short, long := func() int { return int(in.Int16()) }, func() int { return int(in.Int32()) }
	each := func(n int, skip func()) {
		for parts += min(n, maxProduceParts+1); n > 0 && parts <= maxProduceParts && in.Ok(); n-- {
			skip()
		}
	}
	skipTags := func() {
		if flexible {
			each(int(in.Uvarint()), func() { in.Uvarint(); in.Span(int(in.Uvarint())) })
		}
	}
	if version >= 3 {
		in.Span(length(short)) // the transactional id
	}
	in.Span(2 + 4) // acks and timeout
	each(length(long), func() {
		in.Span(length(short)) // the topic
		each(length(long), func() {
			in.Int32()
			in.Span(length(long)) // the records
			skipTags()
		})
		skipTags()
	})
	skipTags()
	return parts
}
