package catalog

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Versions, as in server_version_num.
const (
	oldestVersion = 150000
	// From here on a standby can decode.
	standbyDecodingVersion = 160000
	// From here on an update fails if the replica identity has a generated column
	// that is not published.
	generatedIdentityVersion = 180000
)

// server is what preflight needs to know of a server, a database and a role.
type server struct {
	version                  int
	walLevel, encoding       string
	database, role           string
	standby, readOnly        bool
	maxSenders               int
	maxSlots, slots          int
	mayReplicate, mayPublish bool
	// mayBeSynchronous means that commits could wait for this client in place of a standby.
	mayBeSynchronous bool
}

// Amazon RDS grants replication through a role, not the attribute.
const serverSQL = `
SELECT current_setting('server_version_num')::int, current_setting('wal_level'), current_setting('server_encoding'),
	current_database(), current_user, pg_is_in_recovery(), current_setting('transaction_read_only')::bool,
	current_setting('max_wal_senders')::int,
	current_setting('max_replication_slots')::int, (SELECT count(*) FROM pg_replication_slots),
	EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)
		OR rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER')),
	has_database_privilege(current_database(), 'CREATE'),
	regexp_split_to_array(lower(current_setting('synchronous_standby_names')), '[\s,()"]+') && ARRAY['*', lower(current_setting('application_name'))]`

func readServer(ctx context.Context, conn *pgx.Conn) (server, error) {
	var s server
	err := conn.QueryRow(ctx, serverSQL).Scan(&s.version, &s.walLevel, &s.encoding, &s.database, &s.role,
		&s.standby, &s.readOnly, &s.maxSenders, &s.maxSlots, &s.slots, &s.mayReplicate, &s.mayPublish, &s.mayBeSynchronous)
	if err != nil {
		return server{}, fmt.Errorf("inspect the server: %w", err)
	}
	return s, nil
}
