package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Entry is a table or a schema that a publication names. The stream does not say
// when they come and go.
type Entry struct {
	// ID is new when the entry is added again, or its filter or columns change.
	ID uint32
	// OID is 0 and Table is empty for a schema.
	OID           uint32
	Schema, Table string
}

const entriesSQL = `
SELECT r.oid, c.oid, n.nspname, c.relname
FROM pg_publication p
JOIN pg_publication_rel r ON r.prpubid = p.oid
JOIN pg_class c ON c.oid = r.prrelid
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE p.pubname = $1
UNION ALL
SELECT s.oid, 0, n.nspname, ''
FROM pg_publication p
JOIN pg_publication_namespace s ON s.pnpubid = p.oid
JOIN pg_namespace n ON n.oid = s.pnnspid
WHERE p.pubname = $1
ORDER BY 1`

// ListEntries returns none for a publication of all tables, or one that does not exist.
func ListEntries(ctx context.Context, conn *pgx.Conn, publication string) ([]Entry, error) {
	rows, _ := conn.Query(ctx, entriesSQL, publication) // CollectRows reports the error.
	entries, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Entry])
	if err != nil {
		return nil, fmt.Errorf("list what publication %s names: %w", publication, err)
	}
	return entries, nil
}

// Publishes reports whether e names t, its schema, or a table that t is a partition of.
func (e Entry) Publishes(t Table) bool {
	if e.OID == 0 {
		return e.Schema == t.Name.Schema
	}
	return e.OID == t.OID || slices.Contains(t.ancestors, e.OID)
}
