// Package catalog is what change capture knows about a Postgres database: how
// to connect, what its tables and publications look like, and whether they can
// be captured without harm to the application that writes them.
//
// It never alters a table. All that it creates or changes is Weir's own
// publication. What a DBA has to put right is a supervise.CodeUnusable error
// that holds the remedy, and no error holds a password.
package catalog

import (
	"context"
	"net"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/gather"
	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/supervise"
)

// Name names a table.
type Name = pgclient.Name

// pinned adds to pgclient's settings those that decide the meaning of a query, or what the server tells.
func pinned() map[string]string {
	return map[string]string{
		"search_path":         "pg_catalog",
		"row_security":        "off",     // A policy is then an error, not a snapshot with holes.
		"client_min_messages": "warning", // A warning can be the only sign of skipped changes.
		"wal_sender_timeout":  "60s",     // A sender that is busy with other tables is heard from twice in this time.
	}
}

// A snapshot takes as long as it takes. Not every version has each of these
// settings, and an unknown one at start-up would be fatal.
const liftTimeoutsSQL = `
SELECT set_config(name, '0', false) FROM pg_settings
WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_in_transaction_session_timeout', 'idle_session_timeout')`

// Connect opens an ordinary connection with the pinned settings.
func Connect(ctx context.Context, dsn string) (*pgx.Conn, error) {
	config, err := configure(dsn)
	if err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, broker.Errorf(supervise.CodeUnusable, "%w", err)
	}
	return conn, nil
}

// ConnectReplication opens a logical replication connection with the pinned
// settings, and reads that suit a stream.
func ConnectReplication(ctx context.Context, dsn string) (*pgconn.PgConn, error) {
	config, err := configure(dsn)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "database"
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return gather.Conn(socket), nil
	}
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, broker.Errorf(supervise.CodeUnusable, "open a replication connection: %w", err)
	}
	return conn, nil
}

func configure(dsn string) (*pgx.ConnConfig, error) {
	config, err := pgclient.Configure(dsn, pinned())
	if err != nil {
		return nil, supervise.Invalid("postgres", "%w", err)
	}
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		return conn.Exec(ctx, liftTimeoutsSQL).Close()
	}
	return config, nil
}
