package api

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
)

// exchange is one request and its reply. It does not outlive its handler.
type exchange struct {
	server  *Server
	ctx     context.Context
	request *http.Request
	writer  gin.ResponseWriter
	path    gin.Params
	query   query
	// memory is the share of the reply budget that the events being sent hold.
	memory claim
	// control is its share of the budget for large headers and bodies without events.
	control claim
	// waiting reports that it is counted in Server.waiting.
	waiting bool
	// bodyRead reports that the request's body has been read to its end.
	bodyRead bool
	// broken has the connection cut, since the reply is not whole.
	broken bool
	// abandoned reports that the request failed because its client had left.
	abandoned bool

	caller *access.Principal
	// unlessSigned is a refusal that a webhook's signature overrides.
	unlessSigned error
	// afterAck is the refusal of a poll, due once its acknowledgement is stored.
	afterAck error
	// chargedBytes is how much of the reply the caller's quota has counted.
	chargedBytes int

	// place is where the request belongs, once that has been looked into.
	place place
	// forwarded reports that the request came from another gateway, and relayed that one served it.
	forwarded, relayed bool
	// unauthorized reports that the route's rule is yet to be applied, by the gateway that serves it.
	unauthorized bool
	// ackStored reports that a poll's acknowledgement is durable.
	ackStored bool
	// prepaidBytes of the body have been charged to the caller's quota before a handler reads it.
	prepaidBytes int

	// For the audit log: the request changed nothing, or issued the token of this id.
	dryRun bool
	issued string
}

// name returns the "topic", "group" or job that the path names. Since every handler
// gets its names here, none can reach an internal topic or group.
func (x *exchange) name(kind string) (string, error) {
	name := x.path.ByName(kind)
	return name, broker.CheckName(kind, name)
}

// connection reaches past gin, whose Flush hides errors.
func (x *exchange) connection() *http.ResponseController {
	return http.NewResponseController(x.writer.(interface{ Unwrap() http.ResponseWriter }).Unwrap())
}

// contentType is the ready-made value of a header. Replies share it.
type contentType []string

var (
	typeJSON    = contentType{"application/json"}
	typeProblem = contentType{"application/problem+json"}
)

// send writes a reply. A failure shows in flush, for those who need to know.
func (x *exchange) send(status int, kind contentType, body []byte) {
	x.sendHeader(status, kind, len(body))
	_, _ = x.writer.Write(body)
}

func (x *exchange) sendHeader(status int, kind contentType, bodyBytes int) {
	_ = x.connection().SetWriteDeadline(time.Now().Add(x.server.opts.WriteTimeout))
	header := x.writer.Header()
	if status != http.StatusNoContent {
		header["Content-Type"] = kind
		header["Content-Length"] = []string{strconv.Itoa(bodyBytes)}
	}
	x.writer.WriteHeader(status)
}

// flush reports whether the whole reply has been handed to the network.
func (x *exchange) flush() error { return x.connection().Flush() }

// sendNoContent answers 204 unless there is an error, which it returns.
func (x *exchange) sendNoContent(err error) error {
	if err == nil {
		x.send(http.StatusNoContent, nil, nil)
	}
	return err
}

// sendJSON encodes a reply by reflection, for routes where speed is no concern.
func sendJSON[Reply any](x *exchange, status int, kind contentType, reply Reply) error {
	body, err := json.Marshal(reply, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("encode reply: %w", err)
	}
	return x.sendHeld(status, kind, append(body, '\n'))
}

// sendHeld counts a long reply as it would events, since a slow reader holds it.
// Only a GET can still be refused.
func (x *exchange) sendHeld(status int, kind contentType, body []byte) error {
	if len(body) > ConnectionBytes && x.request.Method == http.MethodGet && status == http.StatusOK && !x.memory.admit(int64(len(body))) {
		return errNoReplyMemory
	}
	x.send(status, kind, body)
	return nil
}

// maxPooledReplyBytes has room for a chunk and the event that ends it.
const maxPooledReplyBytes = 2 * replyChunkBytes

var replyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// sendAppended sends the JSON that build appends to a pooled buffer.
func (x *exchange) sendAppended(status int, build func(dst []byte) []byte) {
	buffer := replyBuffers.Get().(*[]byte)
	*buffer = append(build((*buffer)[:0]), '\n')
	x.send(status, typeJSON, *buffer)
	recycleReplyBuffer(buffer)
}

func recycleReplyBuffer(buffer *[]byte) {
	if cap(*buffer) <= maxPooledReplyBytes {
		replyBuffers.Put(buffer)
	}
}

// appendArray appends a JSON array, with element to write each of items.
func appendArray[Item any](dst []byte, items []Item, element func(dst []byte, i int) []byte) []byte {
	dst = append(dst, '[')
	for i := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = element(dst, i)
	}
	return append(dst, ']')
}

// convert maps a slice of the model to a slice of a reply, or the reverse.
func convert[From, To any](from []From, f func(From) To) []To {
	to := make([]To, len(from))
	for i := range from {
		to[i] = f(from[i])
	}
	return to
}

func createdOrOK(created bool) int {
	if created {
		return http.StatusCreated
	}
	return http.StatusOK
}
