package supervise

import (
	"fmt"
	"strings"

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

// Places says where in its text each part of a definition begins, as a positive
// line or offset. The path "" is the whole, and "a[1]" and "a.1" are the same.
type Places map[string]int

// Add notes the place of a path, unless it has one.
func (p Places) Add(path string, place int) {
	if key := dotted(path); p[key] == 0 {
		p[key] = place
	}
}

// Of returns the place of a FieldError's path or, if that field was left out, of
// the nearest part that would hold it.
func (p Places) Of(path string) int {
	key := dotted(path)
	for key != "" && p[key] == 0 {
		key = key[:max(strings.LastIndexByte(key, '.'), 0)]
	}
	return p[key]
}

func dotted(path string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(path, "[", "."), "]", ""), `"`, "")
}
