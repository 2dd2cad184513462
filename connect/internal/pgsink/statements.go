package pgsink

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// statements makes changes to a table, a set of rows at a time.
type statements struct {
	*table
	conn *pgconn.PgConn
	// copies has new rows copied in, which is quickest, and fails if one exists.
	copies bool
}

func (s statements) apply(ctx context.Context, changes []change) error {
	for {
		n := slices.IndexFunc(changes, func(c change) bool { return c.action == move || c.action == truncate })
		if n < 0 {
			return s.applyRun(ctx, changes)
		}
		err := s.applyRun(ctx, changes[:n])
		if err == nil && changes[n].action == move {
			err = s.move(ctx, &changes[n])
		} else if err == nil { // unlike TRUNCATE, this blocks no reader and is allowed beside foreign keys
			_, err = s.exec(ctx, "DELETE FROM "+s.sql, nil)
		}
		if changes = changes[n+1:]; err != nil {
			return err
		}
	}
}

func (s statements) applyRun(ctx context.Context, changes []change) (err error) {
	removed, written := sets(coalesce(changes))
	if len(removed) > 0 {
		var p parameters
		_, err = s.exec(ctx, fmt.Sprintf("DELETE FROM %s t USING %s v WHERE %s", s.sql, p.rows(s.table, s.key, removed), s.sameKey("v")), p)
	}
	for _, set := range written {
		switch {
		case err != nil:
		case set.action == patch:
			err = s.patch(ctx, set)
		case set.action == add && s.copies:
			err = s.copy(ctx, set)
		default:
			var p parameters
			_, err = s.exec(ctx, s.insert(set.columns, "SELECT * FROM "+p.rows(s.table, set.columns, set.rows)+" v"), p)
		}
	}
	return err
}

func named(c *column) string { return c.sql }

func (s statements) sameKey(other string) string {
	return s.list(s.key, " AND ", func(c *column) string { return "t." + c.sql + " = " + other + "." + c.sql })
}

// assignments is empty if none of the columns can be updated.
func (s statements) assignments(columns []int, from string) string {
	columns = slices.DeleteFunc(slices.Clone(columns), func(i int) bool { return s.columns[i].fixed || slices.Contains(s.key, i) })
	return s.list(columns, ", ", func(c *column) string { return c.sql + " = " + from + "." + c.sql })
}

// insert updates the rows that exist, if the table has a key.
func (s statements) insert(columns []int, query string) string {
	sql := fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE %s", s.sql, s.list(columns, ", ", named), query)
	if len(s.key) == 0 {
		return sql
	}
	sql += " ON CONFLICT (" + s.list(s.key, ", ", named) + ") DO "
	if assignments := s.assignments(columns, "excluded"); assignments != "" {
		return sql + "UPDATE SET " + assignments
	}
	return sql + "NOTHING"
}

func (s statements) patch(ctx context.Context, set *set) error {
	var p parameters
	rows := p.rows(s.table, set.columns, set.rows)
	sql := fmt.Sprintf("SELECT FROM %s t, %s v", s.sql, rows)
	if assignments := s.assignments(set.columns, "v"); assignments != "" {
		sql = fmt.Sprintf("UPDATE %s t SET %s FROM %s v", s.sql, assignments, rows)
	}
	found, err := s.exec(ctx, sql+" WHERE "+s.sameKey("v"), p)
	if err == nil && found < int64(len(set.rows)) {
		return errNoRow
	}
	return err
}

// move deletes and inserts, since a key that is GENERATED ALWAYS cannot be updated.
// If the old row is gone, the new one is written as by any other change.
func (s statements) move(ctx context.Context, c *change) error {
	var p parameters
	given, kept := c.row.given(), s.list(c.kept, "", func(c *column) string { return ", gone." + c.sql })
	sql := fmt.Sprintf("WITH gone AS (DELETE FROM %s t USING %s k WHERE %s RETURNING t.*) ", s.sql, p.rows(s.table, s.key, []row{c.from}), s.sameKey("k")) +
		s.insert(slices.Concat(given, c.kept), fmt.Sprintf("SELECT v.*%s FROM gone, %s v", kept, p.rows(s.table, given, []row{c.row})))
	if moved, err := s.exec(ctx, sql, p); err != nil || moved > 0 {
		return err
	}
	rest := change{action: put, row: c.row}
	if len(c.kept) > 0 {
		rest.action = patch
	}
	return s.applyRun(ctx, []change{rest})
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func (s statements) copy(ctx context.Context, set *set) error {
	var data []byte
	for _, row := range set.rows {
		for _, i := range set.columns {
			text := row[i].text
			if text == nil {
				data = append(data, `\N`...)
			}
			for _, c := range text {
				if escape := copyEscapes[c]; escape != 0 {
					data, c = append(data, '\\'), escape
				}
				data = append(data, c)
			}
			data = append(data, '\t')
		}
		data[len(data)-1] = '\n'
	}
	_, err := s.conn.CopyFrom(ctx, bytes.NewReader(data), fmt.Sprintf("COPY %s (%s) FROM STDIN", s.sql, s.list(set.columns, ", ", named)))
	return err
}

func (s statements) exec(ctx context.Context, sql string, p parameters) (rows int64, err error) {
	tag, err := s.conn.ExecParams(ctx, sql, p, nil, []int16{pgtype.BinaryFormatCode}, nil).Close()
	return tag.RowsAffected(), err
}

// parameters holds an array of text for each column, in Postgres's binary form.
type parameters [][]byte

// rows adds some columns of rows, and returns a subquery that has them under their names and types.
//
// Each array is behind a SELECT, where the planner cannot count it. A join then takes
// the key's index, where it would otherwise read and hash the whole table for each batch.
func (p *parameters) rows(t *table, columns []int, rows []row) string {
	arrays := make([]string, len(columns))
	for n, i := range columns {
		size := 20
		for _, row := range rows {
			size += 4 + len(row[i].text)
		}
		array := make([]byte, 0, size)
		// The dimensions, whether there may be nulls, the element type, the length and the lower bound.
		for _, word := range []uint32{1, 1, pgtype.TextOID, uint32(len(rows)), 1} {
			array = binary.BigEndian.AppendUint32(array, word)
		}
		for _, row := range rows {
			length := int32(len(row[i].text))
			if row[i].text == nil {
				length = -1
			}
			array = append(binary.BigEndian.AppendUint32(array, uint32(length)), row[i].text...)
		}
		*p = append(*p, array)
		arrays[n] = fmt.Sprintf("unnest((SELECT $%d::text[]))::%s AS %s", len(*p), t.columns[i].cast, t.columns[i].sql)
	}
	return "(SELECT " + strings.Join(arrays, ", ") + ")"
}
