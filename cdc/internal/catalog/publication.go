package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/internal/pgclient"
)

// mark is the comment on a publication that Weir made. Weir alters and drops no
// other.
const mark = "Managed by Weir, which drops it with its source."

// PublishedTables returns the tables under whose names a publication streams, in name order.
func PublishedTables(ctx context.Context, conn *pgx.Conn, name string) (_ []Table, found bool, err error) {
	p, err := readPublication(ctx, conn, name)
	if p == nil {
		return nil, false, err
	}
	return tablesOf(p.members), true, nil
}

// DropPublication drops a publication if Weir made it and its role still owns
// it. Any other, or none, is left as it is.
func DropPublication(ctx context.Context, conn *pgx.Conn, name string) error {
	p, err := readPublication(ctx, conn, name)
	if p == nil || !p.managed || !p.owned {
		return err
	}
	if _, err := conn.Exec(ctx, "DROP PUBLICATION IF EXISTS "+pgclient.QuoteIdentifier(name)); err != nil {
		return fmt.Errorf("drop publication %s: %w", name, err)
	}
	return nil
}

type publication struct {
	name           string
	managed, owned bool
	// needsIdentity means that it publishes updates or deletes.
	needsIdentity bool
	// standard means that it has the options that Weir gives its own.
	standard bool
	members  []member
}

const publicationSQL = `
SELECT obj_description(oid, 'pg_publication') IS NOT DISTINCT FROM $2, pg_has_role(pubowner, 'USAGE'),
	pubupdate OR pubdelete, pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
FROM pg_publication WHERE pubname = $1`

// Before version 18 a generated column is never streamed, though attnames may
// list it. The catalog has a row filter's columns only in its parse tree.
const membersSQL = `
SELECT c.oid,
	ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attname = ANY (t.attnames)
		AND (attgenerated = '' OR current_setting('server_version_num')::int >= 180000)),
	coalesce(t.rowfilter, ''), r.prattrs IS NOT NULL,
	ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid
		AND r.prqual::text LIKE '%:varattno ' || attnum || ' %' ORDER BY attnum)
FROM pg_publication_tables t
JOIN pg_publication p ON p.pubname = t.pubname
JOIN pg_namespace n ON n.nspname = t.schemaname
JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename
LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
WHERE t.pubname = $1`

// readPublication returns nil if there is none of that name.
func readPublication(ctx context.Context, conn *pgx.Conn, name string) (*publication, error) {
	p := &publication{name: name}
	err := conn.QueryRow(ctx, publicationSQL, name, mark).Scan(&p.managed, &p.owned, &p.needsIdentity, &p.standard)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err == nil {
		p.members, err = readMembers(ctx, conn, name)
	}
	if err != nil {
		return nil, fmt.Errorf("inspect publication %s: %w", name, err)
	}
	return p, nil
}

func readMembers(ctx context.Context, conn *pgx.Conn, publication string) ([]member, error) {
	var (
		oid   uint32
		m     member
		oids  []uint32
		byOID = make(map[uint32]member)
	)
	rows, _ := conn.Query(ctx, membersSQL, publication) // ForEachRow reports the error.
	_, err := pgx.ForEachRow(rows, []any{&oid, &m.carried, &m.rowFilter, &m.listed, &m.filtered}, func() error {
		oids, byOID[oid], m = append(oids, oid), m, member{}
		return nil
	})
	if err != nil {
		return nil, err
	}
	relations, err := readRelations(ctx, conn, oids)
	members := make([]member, len(relations))
	for i, r := range relations {
		members[i] = byOID[r.oid]
		members[i].relation = r
	}
	return members, err
}

// holdsExactly reports whether p publishes all of these tables and nothing else.
func (p *publication) holdsExactly(tables []member) bool {
	return len(p.members) == len(tables) && !slices.ContainsFunc(p.members, func(m member) bool {
		return m.listed || m.rowFilter != "" || !slices.ContainsFunc(tables, func(t member) bool { return t.oid == m.oid })
	})
}

const standardOptions = "(publish = 'insert, update, delete, truncate', publish_via_partition_root = true)"

// tableList says ONLY because a table would otherwise bring along those that
// inherit from it, which nobody has checked. Partitions come regardless.
func tableList(tables []member) string {
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = "ONLY " + t.name.SQL()
	}
	return strings.Join(names, ", ")
}

func createSQL(name string, tables []member) string {
	return "CREATE PUBLICATION " + pgclient.QuoteIdentifier(name) + " FOR TABLE " + tableList(tables) + " WITH " + standardOptions
}

func markSQL(name string) string {
	return "COMMENT ON PUBLICATION " + pgclient.QuoteIdentifier(name) + " IS " + pgclient.QuoteLiteral(mark)
}

// alterSQL returns the statements, if any, that make p Weir's publication of tables.
func (p *publication) alterSQL(tables []member) []string {
	var sql []string
	if !p.holdsExactly(tables) {
		sql = append(sql, p.alter("SET TABLE "+tableList(tables)))
	}
	if !p.standard {
		sql = append(sql, p.alter("SET "+standardOptions))
	}
	return sql
}

func (p *publication) alter(action string) string {
	return "ALTER PUBLICATION " + pgclient.QuoteIdentifier(p.name) + " " + action
}
