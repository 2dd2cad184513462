package catalog

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/internal/pgclient"
)

// Column is a column and the OID of its type.
type Column struct {
	Name string
	Type uint32
}

// Table is a table as the stream shows it.
type Table struct {
	OID         uint32
	Name        Name
	Partitioned bool
	// Columns are those that the stream carries, in its order.
	Columns []Column
	// Key is the primary key, in the key's order. If the replica identity is an
	// index that does not cover it, Key is that index. It is nil if there is
	// neither, or if Columns lacks a part of it.
	Key []string
	// Identity names the columns that a delete carries.
	Identity []string
	// RowFilter is the condition, in SQL, that a DBA's publication puts on rows.
	RowFilter string

	ancestors []uint32
}

// SelectSQL returns the query for the rows and columns that the stream would
// show. Tables that merely inherit from t are not part of it.
func (t Table) SelectSQL() string {
	columns := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		columns[i] = c.Name
	}
	from := " FROM ONLY "
	if t.Partitioned {
		from = " FROM "
	}
	sql := "SELECT " + pgclient.QuoteList(columns) + from + t.Name.SQL()
	if t.RowFilter != "" {
		sql += " WHERE " + t.RowFilter
	}
	return sql
}

// InspectOID describes a table as a publication with no column list and no row
// filter shows it. It returns the zero Table for one that has been dropped.
func InspectOID(ctx context.Context, conn *pgx.Conn, oid uint32) (Table, error) {
	relations, err := readRelations(ctx, conn, []uint32{oid})
	if len(relations) == 0 {
		return Table{}, err
	}
	return whole(relations[0]).table(), nil
}

// member is a table in a publication, or one that is about to be.
type member struct {
	*relation
	carried   []string
	rowFilter string
	listed    bool     // It has a column list.
	filtered  []string // The columns that its row filter reads.
}

func whole(r *relation) member { return member{relation: r, carried: r.plainColumns()} }

func (m member) table() Table {
	t := Table{OID: m.oid, Name: m.name, Partitioned: m.kind == kindPartitioned, RowFilter: m.rowFilter, ancestors: m.ancestors}
	identity := m.identity()
	for i, name := range m.columns {
		if !slices.Contains(m.carried, name) {
			continue
		}
		t.Columns = append(t.Columns, Column{Name: name, Type: m.types[i]})
		if slices.Contains(identity, name) {
			t.Identity = append(t.Identity, name)
		}
	}
	if key := m.key(); covers(m.carried, key) {
		t.Key = key
	}
	return t
}

func tablesOf(members []member) []Table {
	tables := make([]Table, len(members))
	for i, m := range members {
		tables[i] = m.table()
	}
	return tables
}
