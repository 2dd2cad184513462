package supervise

import (
	"fmt"

	"github.com/eventweir/weir/broker"
)

// FieldError is a mistake in one field of a definition. A reader of a file can
// turn the path into a line.
type FieldError struct {
	// Path uses the JSON names, as in "joins[1].key".
	Path string
	Err  error
}

func (e *FieldError) Error() string { return e.Path + ": " + e.Err.Error() }

func (e *FieldError) Unwrap() error { return e.Err }

// Invalid returns a CodeInvalidConfig error that wraps a *FieldError.
func Invalid(path, format string, args ...any) error {
	return broker.Errorf(broker.CodeInvalidConfig, "%w", &FieldError{Path: path, Err: fmt.Errorf(format, args...)})
}
