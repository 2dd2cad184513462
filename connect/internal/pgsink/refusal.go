package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

const lockNotAvailable, internalError = "55P03", "XX000"

var errNoRow = errors.New("the change leaves out unchanged values, and the table lacks the row that would have them; " +
	"snapshot the source table again, or give it REPLICA IDENTITY FULL")

// refusals begin the SQLSTATEs that a row can earn by its content.
var refusals = []string{
	"21",          // two keys that differ as text are equal
	"22",          // a bad value
	"23",          // a constraint
	"27",          // a trigger changed the same row
	"42601",       // a bad value of a type such as tsvector
	"54",          // too large, as for an index
	"P0",          // a trigger raised an exception
	internalError, // how extensions such as PostGIS report a bad value
}

// setbacks begin the SQLSTATEs that ask for another try, whoever raises them.
var setbacks = []string{"08", "25", "40", "53", "55", "57", "58"}

// isRefusal reports whether a row may be the cause of a failure. Where the code does
// not tell, the server's routine does, which unlike the message is in no language.
func isRefusal(err error) bool {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return errors.Is(err, errNoRow)
	}
	begins := func(class string) bool { return strings.HasPrefix(refused.Code, class) }
	switch refused.Routine {
	case "ExecWithCheckOptions": // row security, whose code is that of a missing privilege
		return true
	case "exec_stmt_raise": // a trigger, with a code of its own choosing
		return !slices.ContainsFunc(setbacks, begins)
	}
	return slices.ContainsFunc(refusals, begins)
}

// failsWithNoRows tells a fault of the table from one of a row. If so, the transaction is over.
func (s statements) failsWithNoRows(ctx context.Context) bool {
	first := []int{slices.IndexFunc(s.columns, func(c column) bool { return !c.generated })}
	var p parameters
	_, err := s.exec(ctx, s.insert(first, "SELECT * FROM "+p.rows(s.table, first, nil)+" v"), p)
	return err != nil
}

// explain leaves out Postgres's detail, which quotes the whole row, since a reason is also logged.
func explain(err error) error {
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok {
		return fmt.Errorf("the database refused it: %s (SQLSTATE %s)", refused.Message, refused.Code)
	}
	return err
}
