package api

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"strconv"
	"time"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/webhook"
)

// The failures that only HTTP has.
const (
	codeForbidden        broker.Code = "forbidden"
	codeNotFound         broker.Code = "not_found"
	codeMethodNotAllowed broker.Code = "method_not_allowed"
	codeRequestTimeout   broker.Code = "request_timeout"
	codeUnsupportedMedia broker.Code = "unsupported_media_type"
	codeOffsetOutOfRange broker.Code = "offset_out_of_range"
	codeInternal         broker.Code = "internal"
)

var statusOf = map[broker.Code]int{
	broker.CodeInvalidRequest:    http.StatusBadRequest,
	broker.CodeInvalidName:       http.StatusBadRequest,
	broker.CodeInvalidEvent:      http.StatusBadRequest,
	broker.CodeInvalidConfig:     http.StatusBadRequest,
	groups.CodeInvalidReceipt:    http.StatusBadRequest,
	webhook.CodeInvalidSignature: http.StatusUnauthorized,
	access.CodeUnauthorized:      http.StatusUnauthorized,
	codeForbidden:                http.StatusForbidden,

	codeNotFound:                   http.StatusNotFound,
	broker.CodeTopicNotFound:       http.StatusNotFound,
	broker.CodePartitionNotFound:   http.StatusNotFound,
	groups.CodeGroupNotFound:       http.StatusNotFound,
	broker.CodeTransactionNotFound: http.StatusNotFound,
	supervise.CodeNotFound:         http.StatusNotFound,
	alerts.CodeThresholdNotFound:   http.StatusNotFound,
	alerts.CodeCustomerNotFound:    http.StatusNotFound,
	access.CodeTokenNotFound:       http.StatusNotFound,
	codeMethodNotAllowed:           http.StatusMethodNotAllowed,
	codeRequestTimeout:             http.StatusRequestTimeout,

	broker.CodeTopicExists:          http.StatusConflict,
	broker.CodeIDConflict:           http.StatusConflict,
	broker.CodeFenced:               http.StatusConflict,
	broker.CodeIDPending:            http.StatusConflict,
	broker.CodeTransactionAborted:   http.StatusConflict,
	broker.CodeTransactionCommitted: http.StatusConflict,
	broker.CodeLimitReached:         http.StatusConflict, // unless it is transient
	codeOffsetOutOfRange:            http.StatusConflict,
	groups.CodePushGroup:            http.StatusConflict,
	groups.CodeKafkaGroup:           http.StatusConflict,
	groups.CodeTopicsMismatch:       http.StatusConflict,
	groups.CodeLeaseLost:            http.StatusConflict,
	groups.CodeAlreadyCommitted:     http.StatusConflict,

	broker.CodeTooLarge:      http.StatusRequestEntityTooLarge,
	codeUnsupportedMedia:     http.StatusUnsupportedMediaType,
	supervise.CodeUnusable:   http.StatusUnprocessableEntity,
	access.CodeQuotaExceeded: http.StatusTooManyRequests,
	broker.CodeOverloaded:    http.StatusTooManyRequests,

	codeInternal:              http.StatusInternalServerError,
	broker.CodeOutcomeUnknown: http.StatusInternalServerError,
	broker.CodeDataDamaged:    http.StatusInternalServerError,
	broker.CodeUnavailable:    http.StatusServiceUnavailable,
	broker.CodeDiskFull:       http.StatusInsufficientStorage,
}

const (
	retryAfterSeconds = "1"
	// lingerTimeout is how long the rest of a refused body is discarded.
	lingerTimeout   = 2 * time.Second
	lingerStepBytes = 32 << 10
)

// problem is an RFC 9457 error.
type problem struct {
	Type   string `json:"type" example:"about:blank"`
	Title  string `json:"title" example:"Bad Request"`
	Status int    `json:"status" example:"400"`
	// Stable, for programs.
	Code string `json:"code" example:"invalid_event"`
	// The cause, the place and the remedy, for people.
	Detail string `json:"detail"`
} // @name Problem

func problemOf(err error) problem {
	if p, ok := confluentProblem(err); ok {
		return p
	}
	code, detail := broker.CodeOf(err), err.Error()
	switch _, known := statusOf[code]; {
	case known:
	case code == broker.CodeNotOwner: // which gateway does what is none of a client's business
		code = broker.CodeUnavailable
	case errors.Is(err, context.Canceled):
		code, detail = broker.CodeUnavailable, "the request was abandoned because its connection closed"
	default:
		code, detail = codeInternal, "Weir met an error of its own, which its log describes; the request may or may not have taken effect"
	}
	status := statusOf[code]
	if e, ok := errors.AsType[*broker.Error](err); ok && e.Transient {
		status = http.StatusTooManyRequests
	}
	return problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Code: string(code), Detail: detail}
}

// problemFor is problemOf, less what the caller may not be told. A customer is a
// stranger to the database and the files that a cause may describe.
func (x *exchange) problemFor(err error) problem {
	p := problemOf(err)
	switch {
	case x.caller.Customer == "":
	case errors.Is(err, alerts.ErrThresholdRefused):
		p.Detail = "that amount or currency is not accepted for this customer"
	case p.Status >= http.StatusInternalServerError, p.Code == string(supervise.CodeUnusable):
		p.Detail = "thresholds and alerts are not available at present; retry later"
	}
	p.Detail = x.redact(p.Detail)
	return p
}

// fail answers with the problem that describes err.
func (x *exchange) fail(err error) {
	p, r := x.problemFor(err), x.request
	x.abandoned = errors.Is(err, context.Canceled) && r.Context().Err() != nil
	level := slog.LevelDebug
	if p.Status == http.StatusInternalServerError {
		level = slog.LevelError
	}
	if logger := x.server.opts.Logger; logger.Enabled(x.ctx, level) {
		logger.Log(x.ctx, level, "request failed", "method", r.Method, "path", x.redactForLog(r.URL.Path), "code", p.Code, "error", x.redactForLog(err.Error()))
	}
	if x.writer.Written() {
		return
	}

	header := x.writer.Header()
	header.Set("X-Content-Type-Options", "nosniff") // the detail quotes the user's text
	if quota, ok := errors.AsType[*access.QuotaError](err); ok {
		header.Set("Retry-After", strconv.Itoa(quota.Seconds()))
	} else if p.Status == http.StatusTooManyRequests || p.Status == http.StatusServiceUnavailable {
		header.Set("Retry-After", retryAfterSeconds)
	} else if p.Code == string(access.CodeUnauthorized) {
		header.Set("WWW-Authenticate", `Bearer realm="weir"`)
	}
	if r.ContentLength != 0 && !x.bodyRead {
		header.Set("Connection", "close") // or net/http waits for the body before it answers
		defer x.linger()
	}
	x.sendProblem(p, err)
}

// linger discards the rest of a body after its refusal has been sent. Many
// clients read no reply until they have sent everything, and closing on them
// would replace the reason with a reset connection.
func (x *exchange) linger() {
	if x.flush() == nil && x.connection().SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		x.offerPlace()
		for {
			if _, err := io.CopyN(io.Discard, x.request.Body, lingerStepBytes); err != nil {
				return
			}
			runtime.Gosched() // every other request matters more
		}
	}
}

func invalidRequest(format string, args ...any) error {
	return broker.Errorf(broker.CodeInvalidRequest, format, args...)
}
