package catalog

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A source's sessions carry a mark by which its next owner knows them: a shared
// advisory lock, which excludes nobody and ends with the session.
const markClass = 0x77656972 // "weir"

// MarkSession marks an ordinary or a replication connection.
func MarkSession(ctx context.Context, conn *pgconn.PgConn, mark int32) error {
	if err := conn.Exec(ctx, fmt.Sprintf("SELECT pg_advisory_lock_shared(%d, %d)", markClass, mark)).Close(); err != nil {
		return fmt.Errorf("mark the session: %w", err)
	}
	return nil
}

const endSessionsSQL = `
SELECT pg_terminate_backend(l.pid) FROM pg_locks l JOIN pg_database d ON d.oid = l.database
WHERE d.datname = current_database() AND l.pid <> pg_backend_pid()
	AND l.locktype = 'advisory' AND l.objsubid = 2 AND l.classid = $1::int::oid AND l.objid = $2::int::oid`

// EndSessions ends the database's other sessions that carry the mark. A role
// needs no privilege to end its own.
func EndSessions(ctx context.Context, conn *pgx.Conn, mark int32) error {
	if _, err := conn.Exec(ctx, endSessionsSQL, markClass, mark); err != nil {
		return fmt.Errorf("end the sessions of the source's last owner: %w", err)
	}
	return nil
}
