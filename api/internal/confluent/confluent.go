// Package confluent is what package api offers to the packages that serve
// Confluent's REST interfaces. They decode, decide and encode; admission,
// budgets, quotas, forwarding and the audit log stay in package api.
package confluent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/eventjson"
)

// Call is one admitted request.
type Call interface {
	Context() context.Context
	Request() *http.Request
	// Param returns a parameter of the path.
	Param(name string) string
	Caller() *access.Principal
	// ReadJSON reads a body that holds no events.
	ReadJSON() ([]byte, error)
	// Send answers with 200, unless there is no memory for the reply.
	Send(contentType string, body []byte) error
	// Unchanged keeps the request out of the audit log.
	Unchanged()
}

// Access says who may call a route, before its handler narrows that.
type Access uint8

// The kinds of access.
const (
	Scoped    Access = iota // any token with a topic or group in its scopes
	Publisher               // the path's topic is in "publish"
	TopicUser               // the path's topic is in "publish" or "consume"
	Admin
)

// Route is one operation. Its handler sends a reply or returns an error.
type Route struct {
	Method, Path string
	Handle       func(Call) error
	Access       Access
	// Registers marks a change to the schema registry, which is audited.
	Registers bool

	// Produce takes the place of Handle in a route that publishes. If Streams, a
	// body that does not end promptly is passed to it as it arrives.
	Produce ProduceFunc
	Streams bool
}

// Producer is a Call that publishes, as one of Weir's own publishes would.
type Producer interface {
	Call
	// Reserve adds to the request's share of the memory for publishes.
	Reserve(bytes int64) error
	MaxRecords() int
	// Publish stores all of the messages or none.
	Publish([]broker.Message) ([]broker.Placement, error)
	// Audit records the request, which has changed the registry.
	Audit()
}

// ProduceFunc stores the records of a text in one commit.
type ProduceFunc func(p Producer, text []byte, flow Flow) (Produced, error)

// Flow says what part of a body a text is.
type Flow uint8

// The flows. Only of a Whole body must every record be consumed at once.
const (
	Whole      Flow = iota
	Continuing      // more may follow, so the last record may be incomplete
	Ending          // the rest of a stream
)

// Produced is the answer to the records in the first Consumed bytes of a text.
type Produced struct {
	Consumed    int
	ContentType string
	// Reply is nil if there were none.
	Reply []byte
}

// Error is a failure with Confluent's code, whose first three digits are its status.
type Error struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

// CodeForbidden is that of any refusal for want of a scope.
const CodeForbidden = 40301

// Errorf returns an *Error.
func Errorf(code int, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Status is the HTTP status of the failure.
func (e *Error) Status() int {
	if e.Code < 1000 {
		return e.Code
	}
	return e.Code / 100
}

// Translate gives an error the code that a table has for it, if it has one.
func Translate(err error, codes map[broker.Code]int) error {
	if code, known := codes[broker.CodeOf(err)]; known {
		return &Error{Code: code, Message: err.Error()}
	}
	return err
}

// Send encodes a reply and sends it.
func Send[Reply any](c Call, contentType string, reply Reply) error {
	body, err := json.Marshal(reply, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("encode reply: %w", err)
	}
	return c.Send(contentType, body)
}

// Describe words the failure to decode a body, as an error of status 400 if it
// is not JSON and 422 if it is the wrong JSON.
func Describe(body []byte, err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return Errorf(http.StatusBadRequest, "%s", eventjson.DescribeSyntaxError(body, 0, syntax))
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, jsontext.ErrDuplicateName):
		return Errorf(http.StatusBadRequest, "field %.200q is given twice", semantic.JSONPointer)
	case errors.Is(err, json.ErrUnknownName):
		return Errorf(http.StatusUnprocessableEntity, "unknown field %.200q", semantic.JSONPointer)
	case semantic.JSONPointer == "":
		return Errorf(http.StatusUnprocessableEntity, "the body must be a JSON object")
	}
	return Errorf(http.StatusUnprocessableEntity, "field %.200q has a value of the wrong type or range", semantic.JSONPointer)
}

// MayRegister says why a caller may not add versions to a subject. It may to one of
// a topic that it may publish to, and to one that its "publish" itself selects.
func MayRegister(caller *access.Principal, subject string) error {
	if caller.MayPublish(subject) || caller.MayPublish(TopicOf(subject)) {
		return nil
	}
	return Errorf(CodeForbidden, `subject %.256q belongs to no topic in this token's "publish"`, subject)
}

// TopicOf returns the topic after which a subject is named, or else the subject.
func TopicOf(subject string) string {
	if topic, ok := strings.CutSuffix(subject, "-value"); ok {
		return topic
	}
	return strings.TrimSuffix(subject, "-key")
}
