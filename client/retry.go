package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

const (
	minBackoff = 50 * time.Millisecond
	maxBackoff = 2 * time.Second
)

// transient reports whether the same request may succeed later.
func transient(err error) bool {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status == http.StatusRequestTimeout || e.Status == http.StatusTooManyRequests ||
			e.Status >= 500 && e.Status != http.StatusNotImplemented && e.Code != "data_damaged"
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return errors.Is(err, ErrUnreachable) && !untrusted && !errors.Is(err, http.ErrSchemeMismatch)
}

// backoff spaces attempts out. The zero value begins at minBackoff.
type backoff struct{ bound time.Duration }

// after returns the pause that should follow err, with jitter so that clients
// which failed together do not return together.
func (b *backoff) after(err error) time.Duration {
	b.bound = min(max(2*b.bound, minBackoff), maxBackoff)
	pause := b.bound/2 + rand.N(b.bound/2)
	if e, ok := errors.AsType[*Error](err); ok {
		pause += e.RetryAfter
	}
	return pause
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// insist repeats a request that is safe to repeat. Once one attempt's outcome is
// unknown, so is that of the whole, however plainly a later one is refused.
func (c *Client) insist(ctx context.Context, r request, reply any) error {
	var pauses backoff
	deadline, unknown := time.Now().Add(c.retryFor), false
	for {
		_, err := c.do(ctx, r, reply)
		if err == nil {
			return nil
		}
		unknown = unknown || errors.Is(err, ErrOutcomeUnknown)
		if pause := pauses.after(err); transient(err) && pause < time.Until(deadline) {
			if sleep(ctx, pause) {
				continue
			}
			err = fmt.Errorf("%w after: %w", ctx.Err(), err)
		}
		if unknown {
			return unknownOutcome(err)
		}
		return err
	}
}
