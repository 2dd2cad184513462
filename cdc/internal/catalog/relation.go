package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Values of pg_class.relkind and relreplident.
const (
	kindTable       = "r"
	kindPartitioned = "p"

	identityDefault = "d"
	identityFull    = "f"
	identityIndex   = "i"
)

// relation is the catalog's word on a table, or on whatever has a table's name.
type relation struct {
	oid             uint32
	name            Name
	kind            string
	logged          bool
	replicaIdentity string

	columns   []string
	types     []uint32 // Of columns.
	generated []string

	primaryKey  []string
	deferrable  bool     // The primary key is.
	indexed     []string // The columns of the index of REPLICA IDENTITY USING INDEX.
	uniqueIndex string   // An index that could be that one.

	leafOIDs  []uint32
	leaves    []*relation // The partitions that hold rows, at any depth.
	ancestors []uint32

	// What the connected role may do.
	owned, reachable, policed bool
	readable                  []string // Columns.
}

const relationsSQL = `
SELECT c.oid, n.nspname, c.relname, c.relkind::text, c.relpersistence = 'p', c.relreplident::text,
	a.names, a.types, a.generated,
	i.primary_key, coalesce(i.deferred, false), i.indexed, coalesce(i.candidate, ''),
	ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid) WHERE c.relkind = 'p' AND isleaf ORDER BY 1),
	ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid) WHERE relid <> c.oid),
	pg_has_role(c.relowner, 'USAGE'), has_schema_privilege(n.oid, 'USAGE'),
	row_security_active(c.oid), a.readable
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (
	SELECT array_agg(attname::text ORDER BY attnum) AS names, array_agg(atttypid ORDER BY attnum) AS types,
		array_agg(attname::text) FILTER (WHERE attgenerated <> '') AS generated,
		array_agg(attname::text) FILTER (WHERE has_column_privilege(c.oid, attnum, 'SELECT')) AS readable
	FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
) a,
LATERAL (
	SELECT min(k.names) FILTER (WHERE indisprimary) AS primary_key,
		bool_or(indisprimary AND NOT indimmediate) AS deferred,
		min(k.names) FILTER (WHERE indisreplident) AS indexed,
		min(x.relname::text) FILTER (WHERE indisunique AND indimmediate AND indpred IS NULL AND indexprs IS NULL AND k.required) AS candidate
	FROM pg_index JOIN pg_class x ON x.oid = indexrelid,
	LATERAL (
		SELECT array_agg(attname::text ORDER BY place) AS names, bool_and(attnotnull AND attgenerated = '') AS required
		FROM unnest(indkey::int2[]) WITH ORDINALITY AS u (number, place)
		JOIN pg_attribute ON attrelid = c.oid AND attnum = number
		WHERE place <= indnkeyatts
	) k
	WHERE indrelid = c.oid AND indisvalid
) i
WHERE c.oid = ANY ($1)
ORDER BY n.nspname, c.relname`

// readRelations returns those of oids that exist, by name, with their leaves.
func readRelations(ctx context.Context, conn *pgx.Conn, oids []uint32) ([]*relation, error) {
	rows, _ := conn.Query(ctx, relationsSQL, oids) // CollectRows reports the error.
	relations, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*relation, error) {
		r := new(relation)
		return r, row.Scan(&r.oid, &r.name.Schema, &r.name.Table, &r.kind, &r.logged, &r.replicaIdentity,
			&r.columns, &r.types, &r.generated, &r.primaryKey, &r.deferrable, &r.indexed, &r.uniqueIndex,
			&r.leafOIDs, &r.ancestors, &r.owned, &r.reachable, &r.policed, &r.readable)
	})
	if err != nil {
		return nil, fmt.Errorf("inspect tables: %w", err)
	}
	for _, r := range relations {
		if len(r.leafOIDs) == 0 {
			continue
		}
		if r.leaves, err = readRelations(ctx, conn, r.leafOIDs); err != nil {
			return nil, err
		}
	}
	return relations, nil
}

// Unlike a cast to regclass, this needs no privilege on the schema.
const findRelationSQL = `
SELECT ARRAY(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2)`

// findRelation returns nil if nothing has the name.
func findRelation(ctx context.Context, conn *pgx.Conn, name Name) (*relation, error) {
	var oids []uint32
	if err := conn.QueryRow(ctx, findRelationSQL, name.Schema, name.Table).Scan(&oids); err != nil {
		return nil, fmt.Errorf("find table %s: %w", name, err)
	}
	relations, err := readRelations(ctx, conn, oids)
	if len(relations) == 0 {
		return nil, err
	}
	return relations[0], nil
}

func (r *relation) isFull() bool { return r.replicaIdentity == identityFull }

// identity returns the columns that Postgres logs of an old row. With none, and
// unless isFull, it refuses to update or delete once the table is published.
func (r *relation) identity() []string {
	switch {
	case r.isFull():
		return r.columns
	case r.replicaIdentity == identityIndex:
		return r.indexed
	case r.replicaIdentity == identityDefault && !r.deferrable:
		return r.primaryKey
	}
	return nil
}

// key prefers the primary key, but only a key that a delete carries is of use.
func (r *relation) key() []string {
	if len(r.indexed) > 0 && (len(r.primaryKey) == 0 || !covers(r.indexed, r.primaryKey)) {
		return r.indexed
	}
	return r.primaryKey
}

// plainColumns returns the columns that are streamed unless a publication says
// otherwise.
func (r *relation) plainColumns() []string { return without(r.columns, r.generated) }

// without returns the members of all that are not in some.
func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

func covers(all, some []string) bool { return len(without(some, all)) == 0 }
