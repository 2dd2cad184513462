package search

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/connect/internal/sink"
)

// Operations that the server is too busy for are tried again within the batch, after
// pauses that double from firstPause. After maxStalls with no progress, the run ends.
const firstPause, maxStalls = 100 * time.Millisecond, 6

// writer implements sink.Destination.
type writer struct {
	*server
	changes bool
	stale   int64
}

// Write has one operation on a document under way at a time, so that a retry cannot
// overtake a later one of the same version.
func (w *writer) Write(ctx context.Context, b *sink.Batch) error {
	pending, err := w.read(b)
	for stalls := 0; len(pending) > 0 && err == nil; {
		round := latestOfEach(pending)
		outcomes := make(map[string]outcome, len(round))
		if err = w.send(ctx, round, outcomes); err != nil {
			break
		}
		before := len(pending)
		var busy error
		if pending, busy = w.settle(b, pending, outcomes); len(pending) < before {
			stalls = 0
		}
		if busy == nil {
			continue
		}
		if stalls++; stalls > maxStalls {
			return busy
		}
		pause := firstPause << (stalls - 1)
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

func (w *writer) read(b *sink.Batch) (operations []operation, err error) {
	v := versionsOf(b)
	for i := range b.Events {
		var o operation
		if e := &b.Events[i]; w.changes {
			o, err = changeOperation(e, v)
		} else {
			o, err = newOperation(e, v.ofValue(e), e.Value)
		}
		if err != nil {
			b.Reject(i, err)
		} else {
			o.event = i
			operations = append(operations, o)
		}
	}
	b.Memo, err = json.Marshal(v)
	return operations, err
}

func latestOfEach(operations []operation) (latest []operation) {
	places := make(map[string]int, len(operations))
	for _, o := range operations {
		if place, seen := places[o.id]; !seen {
			places[o.id], latest = len(latest), append(latest, o)
		} else if o.version >= latest[place].version {
			latest[place] = o
		}
	}
	return latest
}

// outcome is the result of the operation of one event.
type outcome struct {
	result
	event int
}

// send halves a request that is too large. A single operation has that as its result.
func (w *writer) send(ctx context.Context, operations []operation, outcomes map[string]outcome) error {
	results, err := w.bulk(ctx, operations)
	if r, ok := errors.AsType[refusal](err); ok && r.Status == http.StatusRequestEntityTooLarge {
		if half := len(operations) / 2; half > 0 {
			if err := w.send(ctx, operations[:half], outcomes); err != nil {
				return err
			}
			return w.send(ctx, operations[half:], outcomes)
		}
		results, err = []result{r.result}, nil
	}
	for i, r := range results {
		outcomes[operations[i].id] = outcome{r, operations[i].event}
	}
	return err
}

// settle returns the operations that are still to be made, and why if one has failed.
// Those that a stored one supersedes are done, and those behind a rejected one get their turn.
func (w *writer) settle(b *sink.Batch, pending []operation, outcomes map[string]outcome) (rest []operation, busy error) {
	for _, o := range pending {
		switch r := outcomes[o.id]; {
		case r.Error == nil && (r.Status/100 == 2 || r.Status == http.StatusNotFound): // a delete may find nothing
		case r.is("version_conflict_engine_exception"):
			if r.event == o.event {
				w.stale++
			}
		case !r.blamesTheDocument():
			rest, busy = append(rest, o), fmt.Errorf("the server did not take a document: %s", r)
		case r.event == o.event:
			b.Reject(o.event, fmt.Errorf("the server refused it with %s", r))
		default:
			rest = append(rest, o)
		}
	}
	return rest, busy
}

func (r result) is(kind string) bool { return r.Error != nil && r.Error.Type == kind }

// indexFaults have the status 400 like a bad document, and would befall every one. Each
// reason is a beginning, since what follows may quote a document.
var indexFaults = []problem{
	{Type: "index_closed_exception"},
	{Type: "invalid_index_name_exception"},
	{Type: "validation_exception"},
	{Type: "illegal_argument_exception", Reason: "no write index is defined"},
	{Type: "illegal_argument_exception", Reason: "only write ops with an op_type of create"},
	{Type: "illegal_argument_exception", Reason: "pipeline with id"},
}

func (r result) blamesTheDocument() bool {
	return r.Status == http.StatusRequestEntityTooLarge || r.Status == http.StatusBadRequest &&
		!slices.ContainsFunc(indexFaults, func(p problem) bool { return r.is(p.Type) && strings.HasPrefix(r.Error.Reason, p.Reason) })
}
