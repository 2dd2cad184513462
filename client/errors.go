package client

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

var (
	// ErrOutcomeUnknown marks the failure of a change that may have been made
	// all the same: its reply was lost, or the server failed while making it.
	// Sending events again with the same ids is safe.
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
	// ErrUnreachable marks a failure to connect, or to get a whole reply.
	ErrUnreachable = errors.New("no reply")
	// ErrClosed is the error of a [Producer] that has been closed.
	ErrClosed = errors.New("the producer is closed")
)

// Error is a refusal or failure that the server reported.
type Error struct {
	// Status is the HTTP status.
	Status int `json:"status"`
	// Code is empty if the reply was not Weir's but, say, a proxy's.
	Code Code `json:"code"`
	// Detail gives people the cause, the place and the remedy.
	Detail string `json:"detail"`
	// RetryAfter is how long the server asked to be left alone.
	RetryAfter time.Duration `json:"-"`
}

// Error returns the detail and the code.
func (e *Error) Error() string {
	if e.Code == "" {
		return fmt.Sprintf("%s (HTTP %d %s)", e.Detail, e.Status, http.StatusText(e.Status))
	}
	return fmt.Sprintf("%s (%s)", e.Detail, e.Code)
}

// Code is the stable name of a kind of [Error].
type Code string

// The codes that programs most often act on. The HTTP API's manual lists them all.
const (
	CodeAlreadyCommitted   Code = "already_committed"
	CodeDiskFull           Code = "disk_full"
	CodeFenced             Code = "fenced"
	CodeForbidden          Code = "forbidden"
	CodeGroupNotFound      Code = "group_not_found"
	CodeIDConflict         Code = "id_conflict"
	CodeIDPending          Code = "id_pending"
	CodeInvalidEvent       Code = "invalid_event"
	CodeJobNotFound        Code = "job_not_found"
	CodeLeaseLost          Code = "lease_lost"
	CodeThresholdNotFound  Code = "threshold_not_found"
	CodeTooLarge           Code = "too_large"
	CodeTopicNotFound      Code = "topic_not_found"
	CodeTransactionAborted Code = "transaction_aborted"
	CodeUnauthorized       Code = "unauthorized"
)

// CodeOf returns the code of the [Error] in err's chain, or "" if there is none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// unknownOutcome marks err as leaving the outcome unknown.
func unknownOutcome(err error) error {
	if errors.Is(err, ErrOutcomeUnknown) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
}
