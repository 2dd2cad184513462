package catalog

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A source's readers carry a mark by which its next owner knows them: a shared
// advisory lock, which excludes nobody and ends with the session.
const markClass = 0x77656972 // "weir"

// MarkReader marks a replication connection.
func MarkReader(ctx context.Context, replication *pgconn.PgConn, mark int32) error {
	if err := replication.Exec(ctx, fmt.Sprintf("SELECT pg_advisory_lock_shared(%d, %d)", markClass, mark)).Close(); err != nil {
		return fmt.Errorf("mark the replication connection: %w", err)
	}
	return nil
}

const evictSQL = `
SELECT pg_terminate_backend(s.active_pid)
FROM pg_replication_slots s JOIN pg_locks l ON l.pid = s.active_pid
WHERE s.slot_name = $1 AND l.locktype = 'advisory' AND l.objsubid = 2 AND l.classid = $2::int::oid AND l.objid = $3::int::oid`

// EvictReader ends the session that reads a slot, if it carries the mark. A role
// needs no privilege to end its own sessions.
func EvictReader(ctx context.Context, conn *pgx.Conn, slot string, mark int32) error {
	if _, err := conn.Exec(ctx, evictSQL, slot, markClass, mark); err != nil {
		return fmt.Errorf("end the session of slot %s's last reader: %w", slot, err)
	}
	return nil
}
