package pgsink

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/internal/pgclient"
)

const (
	closeTimeout = 2 * time.Second
	// commitGrace is how long a run that is stopped waits for the outcome of its COMMIT.
	commitGrace = 5 * time.Second
)

// database is a sink's connection, and its row of weir_sinks.
type database struct {
	conn       *pgx.Conn
	name       string
	definition Definition
	// session names this sink's connections, whichever gateway makes them.
	session string
	turn    int64
}

// open connects, and checks that the database is fit for the definition.
func open(ctx context.Context, name string, d Definition) (*database, error) {
	config, err := pgclient.Configure(d.URL, map[string]string{
		"array_nulls":  "on",
		"lock_timeout": "30s", // so that a blocked sink says so
		// This frees the locks of a gateway that was paused, if its successor cannot end its session.
		"idle_in_transaction_session_timeout": "60s",
	})
	if err != nil {
		return nil, err
	}
	db := &database{name: name, definition: d, session: fmt.Sprintf("weir sink %.32s %.8x", name, sha256.Sum256([]byte(name+" "+d.table().SQL())))}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // no prepared statement outlives a change of schema
	if db.conn, err = pgx.ConnectConfig(ctx, config); err != nil {
		return nil, unusable("url", "%w", err)
	}
	if _, err = db.describe(ctx); err == nil {
		err = db.prepareCheckpoints(ctx)
	}
	if err != nil {
		db.close()
		return nil, err
	}
	return db, nil
}

func (db *database) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = db.conn.Close(ctx) // the server rolls back whatever is open
}

func (db *database) checkpoints() pgclient.Name {
	return pgclient.Name{Schema: db.definition.table().Schema, Table: "weir_sinks"}
}

func (db *database) role() string { return pgclient.QuoteIdentifier(db.conn.Config().User) }

func (db *database) prepareCheckpoints(ctx context.Context) error {
	name := db.checkpoints().SQL()
	create := "CREATE TABLE IF NOT EXISTS " + name + " (sink text, target text, turn bigint NOT NULL, checkpoint text, PRIMARY KEY (sink, target))"
	grant := fmt.Sprintf("GRANT SELECT, INSERT, UPDATE ON %s TO %s", name, db.role())
	var createErr error
	for range 2 { // another sink may be creating it too, so only the second look tells
		var granted *bool
		err := db.conn.QueryRow(ctx, `SELECT bool_and(has_table_privilege(to_regclass($1), p)) FROM unnest('{SELECT,INSERT,UPDATE}'::text[]) p`, name).Scan(&granted)
		switch {
		case err != nil:
			return unusable("url", "look for %s: %w", db.checkpoints(), err)
		case granted == nil:
			_, createErr = db.conn.Exec(ctx, create)
		case !*granted:
			return unusable("url", "the sink keeps its place in %s, which the role may not write; run: %s", db.checkpoints(), grant)
		default:
			return nil
		}
	}
	return unusable("url", "the sink keeps its place in %s, and cannot create it (%w); run: %s; %s", db.checkpoints(), createErr, create, grant)
}

// Checkpoint implements sink.Keeper. It fences every earlier owner.
func (db *database) Checkpoint(ctx context.Context) (checkpoint []byte, err error) {
	// One that was paused in a transaction holds locks. If it cannot be ended, it times out.
	_, _ = db.conn.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE application_name = $1 AND datname = current_database() AND usename = session_user AND pid <> pg_backend_pid()`, db.session)
	err = db.conn.QueryRow(ctx, `INSERT INTO `+db.checkpoints().SQL()+` AS s (sink, target, turn) VALUES ($1, $2, 1)
		ON CONFLICT (sink, target) DO UPDATE SET turn = s.turn + 1 RETURNING turn, checkpoint`,
		db.name, db.definition.table().Table).Scan(&db.turn, &checkpoint)
	if err != nil {
		return nil, fmt.Errorf("read the sink's place in %s: %w", db.checkpoints(), err)
	}
	return checkpoint, nil
}

// begin makes deferred constraints immediate, so that each refusal is that of a statement.
func (db *database) begin(ctx context.Context) error {
	return db.run(ctx, "BEGIN; SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL application_name = "+pgclient.QuoteLiteral(db.session))
}

func (db *database) commit(ctx context.Context, checkpoint []byte) error {
	tag, err := db.conn.Exec(ctx, `UPDATE `+db.checkpoints().SQL()+` SET turn = turn + 1, checkpoint = $4 WHERE sink = $1 AND target = $2 AND turn = $3`,
		db.name, db.definition.table().Table, db.turn, string(checkpoint))
	if err != nil {
		return err
	}
	if tag.RowsAffected() == 0 {
		return errors.New("its row in weir_sinks has been changed by another, so it starts again from there")
	}
	db.turn++
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(commitGrace, cancel) })
	defer stop()
	return db.run(patient, "COMMIT")
}

func (db *database) run(ctx context.Context, statements string) error {
	return db.conn.PgConn().Exec(ctx, statements).Close()
}
