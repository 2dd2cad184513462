package broker

import (
	"errors"
	"fmt"
)

// Code is the stable name of a kind of failure. It reaches HTTP clients as is.
type Code string

// The failures of topics, events and commits.
const (
	CodeInvalidRequest Code = "invalid_request"
	CodeInvalidName    Code = "invalid_name"
	CodeInvalidEvent   Code = "invalid_event"
	CodeInvalidConfig  Code = "invalid_config"
	CodeTooLarge       Code = "too_large"
	CodeLimitReached   Code = "limit_reached"

	CodeTopicNotFound     Code = "topic_not_found"
	CodePartitionNotFound Code = "partition_not_found"
	CodeTopicExists       Code = "topic_exists"
	CodeIDConflict        Code = "id_conflict"
	CodeFenced            Code = "fenced"

	CodeOverloaded     Code = "overloaded"      // a queue is full; retry shortly
	CodeUnavailable    Code = "unavailable"     // stopping, failed, or a dependency is down
	CodeDiskFull       Code = "disk_full"       // publishing resumes when space is freed
	CodeOutcomeUnknown Code = "outcome_unknown" // the commit may or may not be stored
	CodeDataDamaged    Code = "data_damaged"    // stored bytes failed their checks
)

// Error is a failure that a caller can act on. Its text names the cause, the
// place and the remedy, and is fit to show to the user.
type Error struct {
	Code Code
	// Transient marks a CodeLimitReached that passes by itself. Any other lasts
	// until something is removed or the limit is raised.
	Transient bool
	err       error
}

// Errorf returns an *Error. As with fmt.Errorf, %w wraps a cause.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, err: fmt.Errorf(format, args...)}
}

// Busyf returns a CodeLimitReached that is Transient.
func Busyf(format string, args ...any) error {
	return &Error{Code: CodeLimitReached, Transient: true, err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.err.Error() }

func (e *Error) Unwrap() error { return e.err }

// CodeOf returns the code of the outermost *Error in err's chain, or "".
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}
