package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Request is what a source wants of a database.
type Request struct {
	Publication string
	// Tables are those of Weir's own publication. With none, Publication is a
	// DBA's, and is taken as it is.
	Tables []Name
	Slot   string
	// Snapshot reports whether a table will be read. Nil means that none will.
	Snapshot func(Name) bool
}

// Plan is a Request that has passed preflight.
type Plan struct {
	// Tables are those to capture: in the Request's order, or else by name.
	Tables []Table
	// SQL creates or alters Weir's publication. It is empty if that is as it should be.
	SQL []string
	// Warnings tell of what does no harm now, but can later.
	Warnings []string

	server      server
	publication string
}

// Preflight checks that a database can serve req, and that doing so breaks none
// of the application's writes. It changes nothing. A refusal lists every
// problem, one a line, each with its remedy.
func Preflight(ctx context.Context, conn *pgx.Conn, req Request) (Plan, error) {
	s, err := readServer(ctx, conn)
	if err != nil {
		return Plan{}, err
	}
	v := &verdict{server: s}
	if v.checkServer(); s.version < oldestVersion {
		return Plan{}, v.err() // The queries below would fail.
	}
	slot, found, err := InspectSlot(ctx, conn, req.Slot)
	if err != nil {
		return Plan{}, err
	}
	v.checkSlot(req.Slot, slot, found)
	p, err := readPublication(ctx, conn, req.Publication)
	if err != nil {
		return Plan{}, err
	}

	plan := Plan{server: s, publication: req.Publication}
	var tables []member
	if len(req.Tables) == 0 {
		tables = v.checkExisting(req.Publication, p)
	} else {
		if tables, err = findTables(ctx, conn, req.Tables, v); err != nil {
			return Plan{}, err
		}
		plan.SQL = v.checkOwn(req.Publication, p, tables)
	}
	for _, t := range tables {
		if req.Snapshot != nil && req.Snapshot(t.name) {
			v.checkReadable(t)
		}
	}
	if err := v.err(); err != nil {
		return Plan{}, err
	}
	plan.Tables, plan.Warnings = tablesOf(tables), v.warnings
	return plan, nil
}

// findTables returns the tables that exist, each once, and tells v of the rest.
func findTables(ctx context.Context, conn *pgx.Conn, names []Name, v *verdict) ([]member, error) {
	var tables []member
	for i, name := range names {
		if slices.Index(names, name) < i {
			continue
		}
		r, err := findRelation(ctx, conn, name)
		if err != nil {
			return nil, err
		}
		if v.checkIsTable(name, r) {
			tables = append(tables, whole(r))
		}
	}
	return tables, nil
}

// Apply runs the plan's SQL, all or nothing. The statements lock the tables
// against changes of definition, though not of rows, so the tables are checked
// once more before the commit: one may have lost its key since preflight.
func (p Plan) Apply(ctx context.Context, conn *pgx.Conn) error {
	if len(p.SQL) == 0 {
		return nil
	}
	err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		for _, sql := range append([]string{"SET LOCAL lock_timeout = '10s'"}, p.SQL...) {
			if _, err := tx.Exec(ctx, sql); err != nil {
				return err
			}
		}
		made, err := readPublication(ctx, conn, p.publication)
		if err != nil {
			return err
		}
		v := &verdict{server: p.server}
		v.checkExisting(p.publication, made)
		return v.err()
	})
	if err != nil {
		return fmt.Errorf("set up publication %s: %w", p.publication, err)
	}
	return nil
}
