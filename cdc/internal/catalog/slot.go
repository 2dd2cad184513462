package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/eventweir/weir/internal/pgclient"
)

// Plugin decodes the slots that a source reads.
const Plugin = "pgoutput"

// A slot stays active until its sender notices that the client has gone.
const (
	releaseTimeout  = 10 * time.Second
	releaseInterval = 20 * time.Millisecond
)

// Slot is the state of a replication slot.
type Slot struct {
	// Plugin and Database are empty for a physical slot.
	Plugin, Database string
	Active           bool
	// Lost means that Postgres has invalidated the slot: it can never stream again.
	Lost      bool
	Confirmed pglogrepl.LSN
	// RetainedBytes is how much WAL the slot keeps Postgres from removing.
	RetainedBytes int64
}

// The column invalidation_reason came with version 17.
const slotSQL = `
SELECT coalesce(plugin, ''), coalesce(database, ''), active,
	wal_status IS NOT DISTINCT FROM 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
	coalesce(confirmed_flush_lsn, '0/0')::text,
	greatest(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - restart_lsn, 0)::bigint
FROM pg_replication_slots s WHERE slot_name = $1`

// InspectSlot describes a slot, in whichever of the server's databases it is.
func InspectSlot(ctx context.Context, conn *pgx.Conn, name string) (s Slot, found bool, err error) {
	err = conn.QueryRow(ctx, slotSQL, name).Scan(&s.Plugin, &s.Database, &s.Active, &s.Lost, &s.Confirmed, &s.RetainedBytes)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return Slot{}, false, nil
	case err != nil:
		return Slot{}, false, fmt.Errorf("inspect slot %s: %w", name, err)
	}
	return s, true, nil
}

const dropSlotSQL = `
SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
WHERE slot_name = $1 AND database = current_database()`

// DropSlot drops a slot of this database, if there is one. It waits a while for
// a slot that is in use, and never ends the session that uses it.
func DropSlot(ctx context.Context, conn *pgx.Conn, name string) error {
	deadline := time.Now().Add(releaseTimeout)
	for {
		_, err := conn.Exec(ctx, dropSlotSQL, name)
		if err == nil {
			return nil
		}
		if pgclient.SQLState(err) != pgclient.ObjectInUse || time.Now().After(deadline) {
			return fmt.Errorf("drop slot %s: %w", name, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("drop slot %s: %w", name, ctx.Err())
		case <-time.After(releaseInterval):
		}
	}
}

// System says which database cluster a connection has reached, and how far its
// WAL goes.
type System struct {
	ID       string
	WALEnd   pglogrepl.LSN
	Database string
}

// Identify asks a replication connection for its System.
func Identify(ctx context.Context, replication *pgconn.PgConn) (System, error) {
	s, err := pglogrepl.IdentifySystem(ctx, replication)
	if err != nil {
		return System{}, fmt.Errorf("identify the system: %w", err)
	}
	return System{ID: s.SystemID, WALEnd: s.XLogPos, Database: s.DBName}, nil
}
