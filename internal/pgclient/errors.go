package pgclient

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// ObjectInUse is the SQLSTATE of a slot or a database that another session holds.
const ObjectInUse = "55006"

// SQLState returns the code of an error from the server, and "" for any other.
func SQLState(err error) string {
	if e, is := errors.AsType[*pgconn.PgError](err); is {
		return e.Code
	}
	return ""
}
