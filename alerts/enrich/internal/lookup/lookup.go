// Package lookup fetches the current row for a key from Postgres or over HTTP.
//
// A failure is either the key's, and wraps ErrKey, or an outage, which any key
// would have met. No error holds a password, a header or a URL's query.
package lookup

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrKey marks a failure that says nothing about other keys.
var ErrKey = errors.New("the lookup failed")

const (
	maxRowBytes        = 1 << 20
	minPause, maxPause = 50 * time.Millisecond, 2 * time.Second
)

// Policy bounds a lookup.
type Policy struct {
	// Timeout applies to each attempt.
	Timeout time.Duration
	Retries int
}

// Remote is a place to look rows up in.
type Remote struct {
	source source
	policy Policy
}

type source interface {
	get(ctx context.Context, key []string) ([]byte, error)
	check(ctx context.Context) error
	close()
}

// finalError is a failure that another attempt would repeat.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// failed blames the key, though another attempt may succeed.
func failed(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrKey, fmt.Errorf(format, args...))
}

// refused blames the key for good.
func refused(format string, args ...any) error { return finalError{failed(format, args...)} }

// Get returns the row, as JSON, for the parts of a key, or nil if there is none.
func (r *Remote) Get(ctx context.Context, key []string) ([]byte, error) {
	for attempt, pause := 0, minPause; ; attempt, pause = attempt+1, min(2*pause, maxPause) {
		bounded, cancel := context.WithTimeout(ctx, r.policy.Timeout)
		row, err := r.source.get(bounded, key)
		cancel()
		if ctx.Err() != nil { // which is no fault of the key
			return nil, ctx.Err()
		}
		if _, final := errors.AsType[finalError](err); err == nil || final || attempt == r.policy.Retries {
			return row, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// Patience is the longest that Get can take.
func (r *Remote) Patience() time.Duration {
	return time.Duration(r.policy.Retries+1) * (r.policy.Timeout + maxPause)
}

// Check reports what would make every lookup fail, without making one.
func (r *Remote) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.policy.Timeout)
	defer cancel()
	return r.source.check(ctx)
}

// Close closes the connections.
func (r *Remote) Close() { r.source.close() }
