package api

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/eventjson"
	"github.com/eventweir/weir/internal/units"
)

// firstReadBytes is the room that a body gets before any of it has arrived. It
// is just over a power of two, so that doubling passes a round limit in one step.
const firstReadBytes = 64<<10 + 1

// bodyReader reads request bodies into buffers that it reuses. It claims memory
// as bytes arrive, never on the word of a Content-Length.
type bodyReader struct {
	maxBytes int64
	claim    claim
	// freeBytes, if it is set, is the first room that a body gets, and is not claimed.
	freeBytes int64
	// runQueue, if it is set, may refuse a body once it has arrived.
	runQueue *runQueue

	received, decompressed []byte
}

// read returns the body of a request, decompressed. It is never nil.
func (b *bodyReader) read(x *exchange) ([]byte, error) {
	codec, err := codecOf(x.request.Header)
	if err != nil {
		return nil, err
	}
	if err := b.receive(x); err != nil {
		return nil, err
	}
	if err := x.caller.Check(); err != nil { // a body can be held back until after a revocation
		return nil, err
	}
	if err := b.runQueue.admit(); err != nil { // only now, so that the connection can be kept
		return nil, err
	}
	if codec == nil {
		return b.received, nil
	}
	err = x.server.decompress(codec, b.received, func(r io.Reader) error { return b.fill(&b.decompressed, r, b.maxBytes) })
	inflated := len(b.decompressed) - len(b.received)
	if x.caller.Meter.Charge(inflated); x.forwarded {
		x.writer.Header().Set(inflatedHeader, strconv.Itoa(inflated))
	}
	return b.decompressed, err
}

// receive reads the body of a request as it was sent.
func (b *bodyReader) receive(x *exchange) (err error) {
	r := x.request
	if r.ContentLength > b.maxBytes {
		return b.tooLarge()
	}
	expected := b.maxBytes
	if r.ContentLength >= 0 {
		expected = r.ContentLength
	}
	err = b.fill(&b.received, r.Body, expected)
	x.caller.Meter.Charge(len(b.received) - x.prepaidBytes)
	switch {
	case err == nil:
		x.bodyRead = true
	case broker.CodeOf(err) != "":
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return broker.Errorf(codeRequestTimeout, "only %d bytes of the body arrived within %s; send it faster, or in smaller requests",
			len(b.received), units.FormatDuration(x.server.opts.ReadTimeout))
	default:
		return invalidRequest("the body broke off after %d bytes: %v", len(b.received), err)
	}
	return nil
}

// readJSON returns the body of a request as UTF-8 text.
func (b *bodyReader) readJSON(x *exchange) ([]byte, error) {
	if contentType := x.request.Header.Get("Content-Type"); !mayBeJSON(contentType) {
		return nil, broker.Errorf(codeUnsupportedMedia,
			"Content-Type %.100q is not JSON; send application/json, or store any body as one event with POST /v1/topics/{topic}/raw", contentType)
	}
	body, err := b.read(x)
	if err != nil {
		return nil, err
	}
	if body, err = eventjson.ToUTF8(body); err != nil {
		return nil, invalidRequest("%w", err)
	}
	return body, nil
}

// mayBeJSON admits the JSON types, and those that clients send when told none.
func mayBeJSON(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	switch mediaType = strings.ToLower(strings.TrimSpace(mediaType)); mediaType {
	case "", "application/x-www-form-urlencoded", "text/plain", "application/octet-stream":
		return true
	}
	return strings.Contains(mediaType, "json")
}

// fill replaces the content of buffer with all of r, which yields at most
// expected bytes unless it exceeds the limit.
func (b *bodyReader) fill(buffer *[]byte, r io.Reader, expected int64) error {
	*buffer = (*buffer)[:0]
	for room := int64(0); ; {
		if int64(len(*buffer)) == room {
			more := min(max(room, cmp.Or(b.freeBytes, firstReadBytes)), expected+1-room)
			if room+more > b.freeBytes {
				if err := b.claim.grow(more); err != nil {
					return err
				}
			}
			if room += more; int64(cap(*buffer)) < room {
				*buffer = append(make([]byte, 0, room), *buffer...)
			}
		}
		n, err := r.Read((*buffer)[len(*buffer):room])
		*buffer = (*buffer)[:len(*buffer)+n]
		switch {
		case int64(len(*buffer)) > expected:
			return b.tooLarge()
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

func (b *bodyReader) tooLarge() error {
	return broker.Errorf(broker.CodeTooLarge, "the body is larger than %s, as sent or once decompressed; split it into several requests", units.FormatBytes(b.maxBytes))
}
