package cdc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/catalog"
	"github.com/eventweir/weir/cdc/internal/change"
	"github.com/eventweir/weir/cdc/internal/pgoutput"
	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/supervise"
)

// snapshot stores the rows of tables as they were at one point in the WAL, at
// that very point in the topics.
//
// A new slot begins at its snapshot. Later snapshots come from a temporary slot,
// and the source's own is first read up to there, so no change is skipped.
// Until the last commit the ledger still owes every table, and a crash starts over.
func (s *source) snapshot(ctx context.Context, tables []catalog.Table) error {
	// Catching up first keeps changes flowing, and WAL from piling up, while the
	// snapshot fails again and again.
	if s.ledger.Streaming {
		s.report(func(*Progress) { s.state = supervise.Snapshotting })
		if err := s.stream(ctx, s.walEnd); err != nil {
			return err
		}
	}
	defer s.measureLag(ctx)()
	conn, err := catalog.Connect(ctx, s.job.Definition.Postgres)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	point, err := s.beginSnapshot(ctx, conn)
	if err != nil {
		return err
	}
	if len(tables) > 0 {
		s.report(func(*Progress) { s.state = supervise.Snapshotting })
		if s.ledger.Streaming {
			if err := s.stream(ctx, point); err != nil {
				return err
			}
		}
		if err := s.copyTables(ctx, conn, tables, point); err != nil {
			return err
		}
	}
	for _, table := range tables {
		s.ledger.Captured[table.OID] = s.spec.destinationOf(table.Name)
	}
	if missed := s.ledger.Missed; missed != nil && missed.ToLSN == "" {
		s.ledger.Missed = &Interval{FromLSN: missed.FromLSN, ToLSN: point.String()}
		s.job.Logger.Warn("changes were missed with the old slot", "from", missed.FromLSN, "to", point.String())
	}
	s.ledger.Streaming, s.ledger.Requested = true, nil
	at := s.position()
	at.LSN = max(at.LSN, point)
	return s.save(ctx, at)
}

// beginSnapshot creates a slot and leaves conn in a transaction that sees exactly
// what committed before the point returned.
func (s *source) beginSnapshot(ctx context.Context, conn *pgx.Conn) (pglogrepl.LSN, error) {
	replication, err := catalog.ConnectReplication(ctx, s.job.Definition.Postgres)
	if err != nil {
		return 0, err
	}
	defer hangUp(replication) // the export lasts no longer, but by then it is imported
	name := s.ledger.Slot
	if s.ledger.Streaming {
		name = "weir_snapshot_" + strings.ToLower(rand.Text())
	} else if err := s.fence(ctx, s.job.Name, s.job.Owner, &s.ledger, conn.PgConn(), replication); err != nil {
		return 0, err
	} else if err := dropSlot(ctx, conn, &s.ledger); err != nil {
		return 0, err
	}
	slot, err := pglogrepl.CreateReplicationSlot(ctx, replication, pgclient.QuoteIdentifier(name), catalog.Plugin, pglogrepl.CreateReplicationSlotOptions{
		Temporary: s.ledger.Streaming, Mode: pglogrepl.LogicalReplication, SnapshotAction: "EXPORT_SNAPSHOT",
	})
	if pgclient.SQLState(err) == noRoom {
		return 0, unusable("the snapshot needs a free replication slot: drop one that is unused, or raise max_replication_slots: %w", err)
	} else if err != nil {
		return 0, fmt.Errorf("create a slot for the snapshot: %w", err)
	}
	_, err = conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT "+pgclient.QuoteLiteral(slot.SnapshotName))
	if err != nil {
		return 0, fmt.Errorf("import the slot's snapshot: %w", err)
	}
	return pglogrepl.ParseLSN(slot.ConsistentPoint)
}

// copying is one table's part in a snapshot.
type copying struct {
	catalog.Table
	events        *change.Table
	estimatedRows int64
	// truncates says that the topic may hold earlier rows of the table.
	truncates bool
}

func (s *source) copyTables(ctx context.Context, conn *pgx.Conn, tables []catalog.Table, point pglogrepl.LSN) error {
	copies, err := s.prepareCopies(ctx, conn, tables)
	if err != nil {
		return err
	}
	c := copier{source: s, conn: conn, out: newOutbox(), encoder: s.newEncoder(), at: s.position(), tables: len(copies)}
	// Records are aligned, so none begins here: after every commit that the
	// snapshot holds, and before every other.
	c.encoder.Begin(point-1, 0, time.Now())
	return s.pipe(ctx, c.out, nil, func(ctx context.Context) error {
		for i, table := range copies {
			if err := c.copy(ctx, table, i); err != nil {
				return fmt.Errorf("read %s: %w", table.Name, err)
			}
		}
		return nil
	})
}

func (s *source) prepareCopies(ctx context.Context, conn *pgx.Conn, tables []catalog.Table) ([]copying, error) {
	copies := make([]copying, len(tables))
	for i, table := range tables {
		var err error
		if copies[i].estimatedRows, err = lockTable(ctx, conn, table); pgclient.SQLState(err) == noPrivilege {
			return nil, unusable("the role may not read every row of %s: grant it SELECT, or leave the table out of snapshot: %w", table.Name, err)
		} else if err != nil {
			return nil, fmt.Errorf("lock %s for the snapshot: %w", table.Name, err)
		}
	}
	// Columns may have changed since set-up, but no longer can.
	published, _, err := catalog.PublishedTables(ctx, conn, s.spec.publication)
	if err != nil {
		return nil, err
	}
	for i, table := range tables {
		n := slices.IndexFunc(published, func(t catalog.Table) bool { return t.OID == table.OID })
		if n < 0 {
			return nil, errTablesChanged
		}
		c := &copies[i]
		c.Table = published[n]
		if c.events, err = s.newTable(ctx, conn, relationOf(c.Table), c.Table); err != nil {
			return nil, err
		}
		bounds, err := s.engine.Bounds(ctx, c.events.Topic.ID)
		if err != nil {
			return nil, err
		}
		c.truncates = slices.ContainsFunc(bounds, func(b broker.Bounds) bool { return b.End > 0 })
	}
	return copies, nil
}

// lockTable keeps a table from being rewritten, and checks that it has not been
// since the snapshot: it would read as empty. It estimates the table's rows.
func lockTable(ctx context.Context, conn *pgx.Conn, table catalog.Table) (rows int64, err error) {
	// A query locks what it reads until the transaction ends, partitions included.
	if _, err := conn.Exec(ctx, table.SelectSQL()+" LIMIT 0"); err != nil {
		return 0, err
	}
	// The rows of pg_class are those of the snapshot; the functions see the present.
	var intact bool
	err = conn.QueryRow(ctx, `
		SELECT coalesce(bool_and(relfilenode IS NOT DISTINCT FROM pg_relation_filenode(oid)), true)
		         AND to_regclass($2)::oid IS NOT DISTINCT FROM $1::oid,
		       coalesce(sum(greatest(reltuples, 0)), 0)::bigint
		FROM pg_class
		WHERE relkind = 'r' AND (oid = $1::oid OR oid IN (SELECT relid FROM pg_partition_tree($1::oid::regclass)))`,
		table.OID, table.Name.SQL()).Scan(&intact, &rows)
	if err == nil && !intact {
		err = errors.New("it was rewritten or replaced as the snapshot began")
	}
	return rows, err
}

// relationOf describes a table as the stream would.
func relationOf(table catalog.Table) pgoutput.Relation {
	r := pgoutput.Relation{OID: table.OID, Schema: table.Name.Schema, Name: table.Name.Table}
	r.FullIdentity = len(table.Identity) == len(table.Columns) && len(table.Key) == 0
	for _, c := range table.Columns {
		r.Columns = append(r.Columns, pgoutput.Column{Name: c.Name, Type: c.Type, Identity: slices.Contains(table.Identity, c.Name)})
	}
	return r
}

// copier turns the rows of a snapshot into loads.
type copier struct {
	*source
	conn    *pgx.Conn
	out     *outbox
	encoder *change.Encoder
	at      position
	tables  int
}

func (c *copier) copy(ctx context.Context, table copying, done int) error {
	progress := SnapshotProgress{Table: table.Name.String(), TablesDone: done, Tables: c.tables, EstimatedRows: table.estimatedRows}
	if table.truncates {
		c.encoder.Truncate(table.events)
	}
	if err := c.handOn(ctx, progress); err != nil {
		return err
	}
	// With no formats given, every column arrives as text, as in the stream.
	result := c.conn.PgConn().ExecParams(ctx, table.SelectSQL(), nil, nil, nil, nil)
	row := make([]pgoutput.Value, table.events.Width())
	for result.NextRow() {
		for i, text := range result.Values() {
			if row[i] = (pgoutput.Value{Form: pgoutput.Text, Text: text}); text == nil {
				row[i].Form = pgoutput.Null
			}
		}
		c.encoder.Read(table.events, row)
		if progress.Rows++; c.encoder.Bytes >= loadBytes {
			if err := c.handOn(ctx, progress); err != nil {
				_, _ = result.Close() // at once, since ctx has ended
				return err
			}
		}
	}
	if _, err := result.Close(); err != nil {
		return err
	}
	return c.handOn(ctx, progress)
}

func (c *copier) handOn(ctx context.Context, progress SnapshotProgress) error {
	defer c.encoder.Reset()
	c.report(func(p *Progress) { p.Snapshot = &progress })
	return c.out.put(ctx, load{appends: c.encoder.Appends, bytes: c.encoder.Bytes, position: c.at})
}
