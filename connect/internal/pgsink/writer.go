package pgsink

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/connect/internal/envelope"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/pgclient"
)

const (
	// batchTimeout outlasts the emptying of a large table.
	batchTimeout     = 30 * time.Minute
	maxIgnoredFields = 32
	partEvents       = 1000
	waryParts        = 30
)

// writer implements sink.Destination and sink.Keeper.
type writer struct {
	*database
	warn    func(error)
	ignored []string
	// wary is how many more parts are written without a try at COPY.
	wary int
}

// Write reads the table's shape afresh for each batch, so a change to it needs no restart.
func (w *writer) Write(ctx context.Context, b *sink.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	t, err := w.describe(ctx)
	if err != nil {
		return err
	}
	r, err := newReader(ctx, t, w.definition, b, w.ignore)
	if err != nil {
		return err
	}
	redriven, err := r.redriven(ctx) // before the transaction, which must not idle
	if err != nil {
		return err
	}
	if err = w.begin(ctx); err == nil {
		err = w.applyAll(ctx, r, redriven)
	}
	if err == nil {
		err = w.commit(ctx, b.Checkpoint())
	}
	if err != nil {
		return fmt.Errorf("write to %s: %w", w.definition.table(), err)
	}
	return nil
}

// applyAll reads each part of a batch while the database works on the one before.
func (w *writer) applyAll(ctx context.Context, r *reader, changes []change) error {
	for from := 0; len(changes) > 0 || from < len(r.batch.Events); {
		applied := make(chan error, 1)
		go func(changes []change) { applied <- w.apply(ctx, r.table, changes, r.batch) }(changes)
		to := endOfPart(r.batch.Events, from)
		changes, from = r.read(from, to, false), to
		if err := <-applied; err != nil {
			return err
		}
	}
	return nil
}

// endOfPart keeps a source's transaction together, since its rows may be valid only so.
func endOfPart(events []groups.Event, from int) int {
	var last sink.Rank
	for to := from; to < len(events); to++ {
		if events[to].Value == nil { // a tombstone goes with its delete
			continue
		}
		next, ranked := envelope.Rank(&events[to].Record)
		if to-from >= partEvents && (!ranked || next.Major != last.Major) {
			return to
		}
		last = next
	}
	return len(events)
}

func (w *writer) ignore(field []byte) {
	name := fmt.Sprintf("%.64s", strings.ToValidUTF8(string(field), "?"))
	if len(w.ignored) < maxIgnoredFields && !slices.Contains(w.ignored, name) {
		w.ignored = append(w.ignored, name)
		w.warn(fmt.Errorf("%s has no column %q, so that field is not stored; add the column if it is wanted", w.definition.table(), name))
	}
}

// apply hopes that new rows are new, and so can be copied in, unless that has lately failed.
func (w *writer) apply(ctx context.Context, t *table, changes []change, b *sink.Batch) error {
	switch {
	case len(changes) == 0:
		return nil
	case w.wary > 0:
		w.wary--
	default:
		failure, err := w.attempt(ctx, statements{table: t, conn: w.conn.PgConn(), copies: true}, changes)
		if failure == nil || err != nil {
			return err
		}
		w.wary = waryParts
	}
	return w.isolate(ctx, statements{table: t, conn: w.conn.PgConn()}, changes, b)
}

// isolate halves what the database refuses, down to the single changes that it refuses
// in their own order. Those that fail only in company, such as swaps of a unique value, succeed on the way.
func (w *writer) isolate(ctx context.Context, s statements, changes []change, b *sink.Batch) error {
	switch failure, err := w.attempt(ctx, s, changes); {
	case failure == nil || err != nil:
		return err
	case !isRefusal(failure), len(changes) == 1 && pgclient.SQLState(failure) == internalError && s.failsWithNoRows(ctx):
		return failure
	case len(changes) == 1:
		b.Reject(changes[0].event, explain(failure))
		return nil
	}
	half := len(changes) / 2
	if err := w.isolate(ctx, s, changes[:half], b); err != nil {
		return err
	}
	return w.isolate(ctx, s, changes[half:], b)
}

// attempt makes changes or, after a failure, none of them. An error ends the transaction.
func (w *writer) attempt(ctx context.Context, s statements, changes []change) (failure, err error) {
	if err := w.run(ctx, "SAVEPOINT attempt"); err != nil {
		return nil, err
	}
	if failure = s.apply(ctx, changes); failure == nil {
		return nil, w.run(ctx, "RELEASE attempt")
	}
	if pgclient.SQLState(failure) == lockNotAvailable || w.run(ctx, "ROLLBACK TO attempt; RELEASE attempt") != nil {
		return nil, failure
	}
	return failure, nil
}
