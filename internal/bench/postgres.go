package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/internal/pgserver"
)

// database is a private Postgres, and one connection to it.
type database struct {
	*pgserver.Server
	dsn  string
	conn *pgx.Conn
}

// withPostgres calls use with a new Postgres that syncs its commits.
func withPostgres(ctx context.Context, use func(*database) error) (err error) {
	server, err := pgserver.Start(ctx, pgserver.Options{Settings: []string{"fsync=on", "shared_buffers=256MB", "max_wal_size=8GB", "autovacuum=off"}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	db := &database{Server: server, dsn: server.DSN("postgres")}
	if db.conn, err = pgx.Connect(ctx, db.dsn); err != nil {
		return err
	}
	defer db.conn.Close(ctx)
	return use(db)
}

// exec runs each statement in a transaction of its own.
func (db *database) exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := db.conn.Exec(ctx, sql); err != nil {
			return fmt.Errorf("%s: %w", sql, err)
		}
	}
	return nil
}

// awaitState waits until a job, such as "sources/bank", is in the given state.
func awaitState(ctx context.Context, addr, job, state string) error {
	type status struct {
		State     string `json:"state"`
		LastError string `json:"last_error"`
	}
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		got, err := call[status](addr, http.MethodGet, "/v1/"+job, "")
		if err == nil && got.LastError != "" {
			err = fmt.Errorf("%s: %s", job, got.LastError)
		}
		if err != nil || got.State == state {
			return err
		}
	}
	return ctx.Err()
}

// awaitEvent waits until a consumer can read an event of topic, and fails if a job does first.
func awaitEvent(ctx context.Context, addr, topic string, jobs ...string) error {
	for ctx.Err() == nil {
		reply, err := call[struct{ Events []struct{} }](addr, http.MethodPost, "/v1/groups/await/poll?wait=1s&topics="+topic, "")
		if err != nil || len(reply.Events) > 0 {
			return err
		}
		if err := awaitStreaming(ctx, addr, jobs...); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func awaitStreaming(ctx context.Context, addr string, jobs ...string) error {
	for _, job := range jobs {
		if err := awaitState(ctx, addr, job, "streaming"); err != nil {
			return err
		}
	}
	return nil
}
