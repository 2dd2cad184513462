package pgjson

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

const moneyOID = 790

// builtin knows every type that is not given as text, and the commonest that are.
func builtin(oid uint32) (Type, bool) {
	switch oid {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID:
		return Type{form: formNumber}, true
	case pgtype.BoolOID:
		return Type{form: formBool}, true
	case moneyOID:
		return Type{form: formMoney}, true
	case pgtype.JSONOID, pgtype.JSONBOID:
		return Type{form: formJSON}, true
	case pgtype.ByteaOID:
		return Type{form: formBytes}, true
	case pgtype.TimestamptzOID:
		return Type{form: formInstant}, true
	case pgtype.NumericOID, pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID,
		pgtype.UUIDOID, pgtype.DateOID, pgtype.TimestampOID:
		return Type{}, true
	}
	return Type{}, false
}

// Types finds the Type for a type's OID in one database, and remembers it: what
// a type is based on never changes. The zero Types is ready, for one goroutine.
type Types struct {
	known     map[uint32]Type
	announced map[uint32]typeName
}

type typeName struct{ schema, name string }

// Announce notes the stream's Type message, which names a type as it was when
// the change was made, and a domain by its base type. It is all that is left of
// a type that has been dropped since.
func (ts *Types) Announce(oid uint32, schema, name string) {
	if ts.announced == nil {
		ts.announced = make(map[uint32]typeName)
	}
	ts.announced[oid] = typeName{cmp.Or(schema, "pg_catalog"), name}
}

// Lookup returns the Type for oid, asking conn if it has to. A type that no
// longer exists is not an error.
func (ts *Types) Lookup(ctx context.Context, conn *pgx.Conn, oid uint32) (Type, error) {
	if t, ok := builtin(oid); ok {
		return t, nil
	}
	if t, ok := ts.known[oid]; ok {
		return t, nil
	}
	t, err := ts.describe(ctx, conn, oid)
	if errors.Is(err, pgx.ErrNoRows) {
		// Not remembered: the stream can run ahead of what other sessions see, as
		// while the type's transaction waits for a synchronous standby.
		return ts.recall(ctx, conn, ts.announced[oid])
	}
	if err != nil {
		return Type{}, err
	}
	if ts.known == nil {
		ts.known = make(map[uint32]Type)
	}
	ts.known[oid] = t
	return t, nil
}

// Types such as point and int2vector have an element type too, but only those
// that array_out prints are written as arrays.
const describeSQL = `
SELECT t.typbasetype, coalesce(e.oid, 0), coalesce(ascii(e.typdelim::text), 0)
FROM pg_type t
LEFT JOIN pg_type e ON e.oid = t.typelem AND t.typoutput = 'array_out'::regproc
WHERE t.oid = $1`

func (ts *Types) describe(ctx context.Context, conn *pgx.Conn, oid uint32) (Type, error) {
	var (
		base, element uint32
		delimiter     byte
	)
	if err := conn.QueryRow(ctx, describeSQL, oid).Scan(&base, &element, &delimiter); err != nil {
		return Type{}, fmt.Errorf("look up type %d: %w", oid, err)
	}
	switch {
	case base != 0:
		return ts.Lookup(ctx, conn, base)
	case element != 0:
		t, err := ts.Lookup(ctx, conn, element)
		return arrayOf(t, delimiter), err
	}
	return Type{}, nil
}

// A domain is never announced by its own name, so one that has the name now is
// another type.
const findSQL = `
SELECT t.oid FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
WHERE n.nspname = $1 AND t.typname = $2 AND t.typtype <> 'd'`

// recall does what it can for a type that is not in the catalog. A domain is
// recovered exactly if its base type remains. An array, which Postgres names
// with a leading underscore, is still an array, of text.
func (ts *Types) recall(ctx context.Context, conn *pgx.Conn, was typeName) (Type, error) {
	var oid uint32
	err := conn.QueryRow(ctx, findSQL, was.schema, was.name).Scan(&oid)
	switch {
	case err == nil:
		return ts.Lookup(ctx, conn, oid)
	case !errors.Is(err, pgx.ErrNoRows):
		return Type{}, fmt.Errorf("look up type %s.%s: %w", was.schema, was.name, err)
	case strings.HasPrefix(was.name, "_"):
		return arrayOf(Type{}, ','), nil
	}
	return Type{}, nil
}
