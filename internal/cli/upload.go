package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/cli/input"
)

// What is read ahead of the server, and so also the most in one request. A
// larger event travels alone.
const (
	uploadEvents = 5000
	uploadBytes  = 4 << 20
)

// upload is one run of `weir publish`. It sends one atomic request at a time and
// stops at the first failure, so what is stored is always a prefix of the input.
type upload struct {
	*session
	input                    input.Options
	topic, name              string
	key, eventType, idPrefix string
	partition                *int32
	skip                     uint
	dryRun                   bool
	// freshPrefix means that this run made idPrefix up.
	freshPrefix bool

	// noted holds what the user has been told of how the input is read.
	noted        map[string]bool
	nextProgress time.Time
	// total is 0 for a pipe. lastLine is where the last event that is stored begins.
	total, lastLine int
	outcome         outcome
}

// outcome counts events. Unknown are those of a request that may have been stored.
type outcome struct {
	Stored     int    `json:"stored"`
	Duplicates int    `json:"duplicates"`
	Unknown    int    `json:"unknown"`
	IDPrefix   string `json:"id_prefix"`
}

// numbered is an event and the line on which it begins.
type numbered struct {
	event client.Event
	line  int
}

func (e numbered) weight() int64 {
	size := len(e.event.ID) + len(e.event.Type) + len(e.event.Key) + len(e.event.Value)
	for _, h := range e.event.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return min(int64(size), uploadBytes)
}

var errInterrupted = errors.New("interrupted")

func (u *upload) publish(ctx context.Context) error {
	if err := u.probe(ctx); err != nil {
		return err
	}
	if err := u.check(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events, room := make(chan numbered, uploadEvents), semaphore.NewWeighted(uploadBytes)
	var readErr error
	go func() { // a read of a pipe cannot be interrupted, so this may last until the process exits
		defer close(events)
		readErr = u.scan(ctx, u.in, func(e numbered) error {
			if err := room.Acquire(ctx, e.weight()); err != nil {
				return err
			}
			select {
			case events <- e:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	for {
		select {
		case <-ctx.Done():
			return errInterrupted
		case first, open := <-events:
			if ctx.Err() != nil { // Ctrl-C ends a pipe's writer too, which is not the end of its input
				return errInterrupted
			} else if !open {
				return readErr
			}
			batch, weight := []numbered{first}, first.weight()
			for range len(events) {
				e := <-events
				batch, weight = append(batch, e), weight+e.weight()
			}
			room.Release(weight)
			if err := u.send(ctx, batch); err != nil {
				return err
			}
		}
	}
}

// requestPlace is how the server names an event within a request, which means nothing to the user.
var requestPlace = regexp.MustCompile(`^event 0(, line 1)?: `)

// send stores batch. If the server refuses an event, it stores all before that one.
func (u *upload) send(ctx context.Context, batch []numbered) error {
	events := make([]client.Event, len(batch))
	for i, e := range batch {
		events[i] = e.event
	}
	results, err := u.client.Publish(ctx, u.topic, events)
	if errors.Is(err, client.ErrOutcomeUnknown) {
		u.outcome.Unknown = len(batch)
		return err
	}
	if problem, ok := errors.AsType[*client.Error](err); ok {
		switch problem.Code {
		case client.CodeInvalidEvent, client.CodeTooLarge, client.CodeIDConflict, client.CodeIDPending:
			if len(batch) == 1 {
				problem.Detail = requestPlace.ReplaceAllString(problem.Detail, "")
				return fmt.Errorf("%s: line %d: %w", u.name, batch[0].line, err)
			}
			if err := u.send(ctx, batch[:len(batch)/2]); err != nil {
				return err
			}
			return u.send(ctx, batch[len(batch)/2:])
		}
	}
	if err != nil {
		return err
	}
	for _, result := range results {
		// Only this run can have stored an id that it made up, in an attempt whose reply was lost.
		if result.Duplicate && (!u.freshPrefix || !strings.HasPrefix(result.ID, u.idPrefix)) {
			u.outcome.Duplicates++
		} else {
			u.outcome.Stored++
		}
	}
	u.lastLine = batch[len(batch)-1].line
	if done := u.outcome.Stored + u.outcome.Duplicates; u.total > 0 {
		u.progress("Published %d of %d events (%d%%)", done, u.total, 100*done/u.total)
	}
	return nil
}

// progress writes a line every two seconds, so nothing for a file that is soon done.
func (u *upload) progress(format string, args ...any) {
	if now := time.Now(); now.After(u.nextProgress) {
		if !u.nextProgress.IsZero() {
			notef(u.log, format, args...)
		}
		u.nextProgress = now.Add(2 * time.Second)
	}
}

// report says what was stored and, after a failure, how to go on.
func (u *upload) report(err error) error {
	u.outcome.IDPrefix = u.idPrefix
	done := u.outcome.Stored + u.outcome.Duplicates
	if err == nil || u.json {
		err = errors.Join(err, u.show(u.outcome, func(t table) {
			summary := fmt.Sprintf("Published %s to %s", count(u.outcome.Stored, "event"), u.topic)
			if u.outcome.Duplicates > 0 {
				summary += fmt.Sprintf("; %d more had ids that it already holds", u.outcome.Duplicates)
			}
			t.row(summary + ".")
		}))
	}
	switch {
	case err == nil:
		return nil
	case done+u.outcome.Unknown == 0:
		return fmt.Errorf("%w\nThis run stored nothing", err)
	}
	state := "No event is known to be stored"
	if done > 0 {
		state = fmt.Sprintf("Stored: %s, up to and including the one on line %d", count(done, "event"), u.lastLine)
	}
	when := ""
	if u.outcome.Unknown > 0 {
		state += fmt.Sprintf("; the next %d may be", u.outcome.Unknown)
		when = ", within the topic's dedup_window,"
	}
	return fmt.Errorf("%w\n%s; nothing later is.\nTo go on, run it again on the same input%s with: --skip %d --id-prefix %s", err, state, when, u.skip+uint(done), u.idPrefix)
}
