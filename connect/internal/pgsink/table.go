package pgsink

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/eventweir/weir/internal/pgclient"
)

// table is the destination as it is now.
type table struct {
	sql     string
	columns []column
	byName  map[string]int
	// key holds indexes of columns. It is empty when appending.
	key []int
}

type column struct {
	name, sql string
	// cast is the type without its domain or length, since a cast to those cuts a
	// value short where an assignment refuses it.
	cast string
	form form
	// generated columns cannot be written, and fixed ones cannot be updated.
	generated, fixed bool
}

const tableSQL = `
SELECT c.oid, c.relkind IN ('r', 'p'),
       array_to_string(array(SELECT p FROM unnest($3::text[]) p WHERE NOT has_table_privilege(c.oid, p)), ', '),
       has_schema_privilege(n.oid, 'USAGE'),
       row_security_active(c.oid) AND NOT EXISTS (SELECT FROM pg_policy, unnest(polroles) r
           WHERE polrelid = c.oid AND polpermissive AND CASE r WHEN 0 THEN true ELSE pg_has_role(r, 'USAGE') END)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2`

// The walk goes from each column's type through domains and arrays.
const columnsSQL = `
WITH RECURSIVE walk (attnum, depth, type, arrays) AS (
	SELECT attnum, 0, atttypid, 0 FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
	UNION ALL
	SELECT w.attnum, w.depth + 1, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END, w.arrays + (t.typtype <> 'd')::int
	FROM walk w JOIN pg_type t ON t.oid = w.type WHERE t.typtype = 'd' OR t.typoutput = 'array_out'::regproc
), ends AS (
	SELECT attnum, (array_agg(type ORDER BY depth DESC) FILTER (WHERE arrays = 0))[1] AS base, (array_agg(type ORDER BY depth DESC))[1] AS element
	FROM walk GROUP BY attnum
)
SELECT a.attname::text, format_type(base, -1), element, base <> element, (SELECT ascii(typdelim::text) FROM pg_type WHERE oid = element),
       a.attgenerated <> '', a.attidentity = 'a'
FROM ends JOIN pg_attribute a ON a.attrelid = $1 AND a.attnum = ends.attnum ORDER BY a.attnum`

// These are the indexes that ON CONFLICT can use.
const keysSQL = `
SELECT indisprimary, array(SELECT attname::text FROM unnest(indkey) WITH ORDINALITY k (number, place)
                           JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE place <= indnkeyatts ORDER BY place)
FROM pg_index WHERE indrelid = $1 AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL`

// describe reads the table, and checks it against the definition.
func (db *database) describe(ctx context.Context) (*table, error) {
	d := db.definition
	oid, err := db.findTable(ctx)
	if err != nil {
		return nil, err
	}
	t := &table{sql: d.table().SQL(), byName: map[string]int{}}
	var c column
	var element uint32
	rows, _ := db.conn.Query(ctx, columnsSQL, oid) // its error comes with the rows
	_, err = pgx.ForEachRow(rows, []any{&c.name, &c.cast, &element, &c.form.array, &c.form.delimiter, &c.generated, &c.fixed}, func() error {
		c.sql = pgclient.QuoteIdentifier(c.name)
		c.form.json, c.form.bytes = element == pgtype.JSONOID || element == pgtype.JSONBOID, element == pgtype.ByteaOID
		t.byName[c.name], t.columns = len(t.columns), append(t.columns, c)
		return nil
	})
	if err != nil {
		return nil, unusable("table", "read the columns of %s: %w", d.table(), err)
	}
	if d.appends() {
		_, err = t.find(d.table(), "columns", slices.Sorted(maps.Keys(d.Columns)))
	} else if d.Key, err = db.findKey(ctx, oid); err == nil {
		t.key, err = t.find(d.table(), "key", d.Key)
	}
	return t, err
}

func (db *database) findTable(ctx context.Context) (oid uint32, err error) {
	name, needs := db.definition.table(), "{SELECT,INSERT,UPDATE,DELETE}"
	if db.definition.appends() {
		needs = "{INSERT}"
	}
	var isTable, reachable, shutOut bool
	var lacks string
	switch err := db.conn.QueryRow(ctx, tableSQL, name.Schema, name.Table, needs).Scan(&oid, &isTable, &lacks, &reachable, &shutOut); {
	case errors.Is(err, pgx.ErrNoRows):
		return 0, unusable("table", "there is no table %s in database %q; create it, since the sink does not", name, db.conn.Config().Database)
	case err != nil:
		return 0, unusable("table", "look for %s: %w", name, err)
	case !isTable:
		return 0, unusable("table", "%s is not a table; name one", name)
	case !reachable:
		return 0, unusable("table", "the role may not use the schema; run: GRANT USAGE ON SCHEMA %s TO %s", pgclient.QuoteIdentifier(name.Schema), db.role())
	case lacks != "":
		return 0, unusable("table", "the role may not write %s; run: GRANT %s ON %s TO %s", name, lacks, name.SQL(), db.role())
	case shutOut:
		return 0, unusable("table", "row security lets the role write no row of %s; run: CREATE POLICY weir ON %s TO %s USING (true)", name, name.SQL(), db.role())
	}
	return oid, nil
}

func (db *database) findKey(ctx context.Context, oid uint32) (key []string, err error) {
	d := db.definition
	var primary bool
	var columns []string
	rows, _ := db.conn.Query(ctx, keysSQL, oid) // its error comes with the rows
	_, err = pgx.ForEachRow(rows, []any{&primary, &columns}, func() error {
		if len(d.Key) == 0 && primary {
			key = slices.Clone(columns)
		} else if slices.Equal(slices.Sorted(slices.Values(columns)), slices.Sorted(slices.Values(d.Key))) {
			key = d.Key
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, unusable("table", "read the indexes of %s: %w", d.table(), err)
	case key != nil:
		return key, nil
	case len(d.Key) == 0:
		return nil, unusable("table", `%s has no primary key, or a deferrable one, so changes cannot find their rows; add one, name a unique index's columns in "key", or use "mode": "append"`, d.table())
	}
	return nil, unusable("key", "no unique index has exactly these columns; run: CREATE UNIQUE INDEX ON %s (%s)", d.table().SQL(), pgclient.QuoteList(d.Key))
}

// find returns the indexes of columns that a field of the definition names.
func (t *table) find(name pgclient.Name, field string, names []string) (indexes []int, err error) {
	for _, column := range names {
		i, ok := t.byName[column]
		if !ok || t.columns[i].generated {
			return nil, unusable(field, "%s has no column %q that can be written", name, column)
		}
		indexes = append(indexes, i)
	}
	return indexes, nil
}

// list joins what item makes of each of some columns.
func (t *table) list(columns []int, separator string, item func(*column) string) string {
	items := make([]string, len(columns))
	for n, i := range columns {
		items[n] = item(&t.columns[i])
	}
	return strings.Join(items, separator)
}
