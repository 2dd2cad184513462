package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/eventweir/weir/connect/internal/sink"
)

const (
	// batchTimeout outlasts the emptying of a large table.
	batchTimeout     = 30 * time.Minute
	maxIgnoredFields = 32
)

var errNoRow = errors.New("the change leaves out unchanged values, and the table lacks the row that would have them; " +
	"snapshot the source table again, or give it REPLICA IDENTITY FULL")

// writer implements sink.Destination and sink.Keeper.
type writer struct {
	*database
	warn    func(error)
	ignored []string
}

// Write reads the table's shape afresh for each batch, so a change to it needs no restart.
func (w *writer) Write(ctx context.Context, b *sink.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	t, err := w.describe(ctx)
	if err != nil {
		return err
	}
	changes := (&reader{table: t, definition: w.definition, ignore: w.ignore}).read(b)
	if err = w.begin(ctx); err == nil {
		err = w.apply(ctx, t, changes, b)
	}
	if err == nil {
		err = w.commit(ctx, b.Checkpoint())
	}
	if err != nil {
		return fmt.Errorf("write to %s: %w", w.definition.table(), err)
	}
	return nil
}

func (w *writer) ignore(field []byte) {
	name := fmt.Sprintf("%.64s", strings.ToValidUTF8(string(field), "?"))
	if len(w.ignored) < maxIgnoredFields && !slices.Contains(w.ignored, name) {
		w.ignored = append(w.ignored, name)
		w.warn(fmt.Errorf("%s has no column %q, so that field is not stored; add the column if it is wanted", w.definition.table(), name))
	}
}

// apply hopes that new rows are new, and so can be copied in.
func (w *writer) apply(ctx context.Context, t *table, changes []change, b *sink.Batch) error {
	failure, err := w.attempt(ctx, statements{table: t, conn: w.conn.PgConn(), copies: true}, changes)
	if failure == nil || err != nil {
		return err
	}
	return w.isolate(ctx, statements{table: t, conn: w.conn.PgConn()}, changes, b)
}

// isolate halves what the database refuses, down to the single changes that it refuses
// in their own order. Those that fail only in company, such as swaps of a unique value, succeed on the way.
func (w *writer) isolate(ctx context.Context, s statements, changes []change, b *sink.Batch) error {
	switch failure, err := w.attempt(ctx, s, changes); {
	case failure == nil || err != nil:
		return err
	case !isRefusal(failure):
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
	const lockNotAvailable = "55P03"
	if refused, ok := errors.AsType[*pgconn.PgError](failure); ok && refused.Code == lockNotAvailable || w.run(ctx, "ROLLBACK TO attempt; RELEASE attempt") != nil {
		return nil, failure
	}
	return failure, nil
}

// refusals begin the SQLSTATEs that a row can earn by its content.
var refusals = []string{
	"21",    // two keys that differ as text are equal
	"22",    // a bad value
	"23",    // a constraint
	"27",    // a trigger changed the same row
	"42601", // a bad value of a type such as tsvector
	"54",    // too large, as for an index
	"P0",    // a trigger raised an exception
}

func isRefusal(err error) bool {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	return errors.Is(err, errNoRow) || ok && slices.ContainsFunc(refusals, func(class string) bool { return strings.HasPrefix(refused.Code, class) })
}

// explain leaves out Postgres's detail, which quotes the whole row, since a reason is also logged.
func explain(err error) error {
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok {
		return fmt.Errorf("the database refused it: %s (SQLSTATE %s)", refused.Message, refused.Code)
	}
	return err
}
