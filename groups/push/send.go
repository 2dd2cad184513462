package push

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/units"
)

// maxRetryAfter caps the delay that a target can ask for.
const maxRetryAfter = time.Hour

// failure is why a target did not take an event.
type failure struct {
	reason     string
	unanswered bool
	// retryAfter is nil unless the target asked for a delay.
	retryAfter *time.Duration
	// throttled says that the delay is for the whole target, not for this event.
	throttled bool
}

// send makes one request, and returns nil if its status was 2xx.
func (p *pusher) send(ctx context.Context, setting groups.Push, e *groups.Event) *failure {
	ctx, cancel := context.WithTimeout(ctx, p.opts.Timeout)
	defer cancel()
	request, err := newRequest(ctx, p.group, setting, e, time.Now())
	if err != nil {
		return &failure{reason: err.Error()}
	}
	reply, err := p.client.Do(request)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return &failure{reason: fmt.Sprintf("no reply within %s (--push-timeout)", units.FormatDuration(p.opts.Timeout)), unanswered: true}
	case err != nil:
		return &failure{reason: fmt.Sprintf("no reply: %.300s", err), unanswered: true}
	}
	defer reply.Body.Close()
	_, _ = io.Copy(io.Discard, reply.Body) // the status stands, whatever becomes of the body

	status := reply.StatusCode
	if status/100 == 2 {
		return nil
	}
	reason := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
	if status/100 == 3 {
		reason += "; redirects are not followed, so set push.url to the final URL"
	}
	delay := retryAfter(reply.Header.Get("Retry-After"), time.Now())
	return &failure{reason: reason, retryAfter: delay, throttled: delay != nil && status == http.StatusTooManyRequests}
}

// retryAfter reads seconds or an HTTP date. Anything that is no delay, 0 and the
// past included, leaves the matter to the group's backoff.
func retryAfter(text string, now time.Time) *time.Duration {
	var delay time.Duration
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		delay = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(text); err == nil {
		delay = date.Sub(now)
	}
	if delay <= 0 {
		return nil
	}
	return new(min(delay, maxRetryAfter))
}
