// Package testpg runs a private Postgres for a test, or one for a package's tests.
//
// It has wal_level=logical and trusts every role. Replication slots are named
// per server, so tests that share one must give theirs different names.
package testpg

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/internal/pgserver"
)

// The modes of Stop.
const (
	Smart     = pgserver.Smart
	Fast      = pgserver.Fast
	Immediate = pgserver.Immediate
)

const patience = time.Minute

var (
	databases atomic.Int64

	shared struct {
		once   sync.Once
		server *pgserver.Server
		err    error
	}
)

// Server is a Postgres on a loopback port. Its methods fail the test, so call
// them from the test's goroutine.
type Server struct {
	t        testing.TB
	server   *pgserver.Server
	isShared bool
}

// Start runs a Postgres that is deleted when the test ends. Each setting reads "name=value".
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	server, err := pgserver.Start(t.Context(), pgserver.Options{Settings: settings})
	if err != nil {
		t.Fatalf("start Postgres: %v", err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Errorf("close Postgres: %v", err)
		}
	})
	return &Server{t: t, server: server}
}

// Shared returns the package's Postgres, which starts on first use and may not be stopped.
func Shared(t testing.TB) *Server {
	t.Helper()
	shared.once.Do(func() {
		shared.server, shared.err = pgserver.Start(context.Background(), pgserver.Options{})
	})
	if shared.err != nil {
		t.Fatalf("start Postgres: %v", shared.err)
	}
	return &Server{t: t, server: shared.server, isShared: true}
}

// Main runs the tests, deletes the shared Postgres, and returns their exit code.
// Without it that Postgres goes a moment after the process does.
func Main(m *testing.M) int {
	code := m.Run()
	if shared.server != nil {
		if err := shared.server.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "close Postgres:", err)
			return 1
		}
	}
	return code
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return s.server.Addr() }

// DSN returns the superuser's URL for a database.
func (s *Server) DSN(database string) string { return s.server.DSN(database) }

// Bin returns the path of one of Postgres's programs, such as psql.
func (s *Server) Bin(name string) string { return s.server.Bin(name) }

// NewDatabase creates an empty database and returns the superuser's URL for it.
// On the shared server, the database's replication slots are dropped when t ends.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("test_%d", databases.Add(1))
	Exec(t, s.DSN("postgres"), "CREATE DATABASE "+name)
	if s.isShared {
		t.Cleanup(func() { Exec(t, s.DSN(name), dropSlots) })
	}
	return s.DSN(name)
}

// dropSlots retries because a sender outlives its client for a moment.
const dropSlots = `
DO $$ BEGIN
	LOOP
		BEGIN
			PERFORM pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = current_database() AND active;
			PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database();
			RETURN;
		EXCEPTION WHEN object_in_use OR undefined_object THEN
			PERFORM pg_sleep(0.01);
		END;
	END LOOP;
END $$`

// Stop shuts the server down and waits until it has exited.
func (s *Server) Stop(mode pgserver.Mode) {
	s.t.Helper()
	s.requirePrivate()
	if err := s.server.Stop(mode); err != nil {
		s.t.Fatalf("stop Postgres: %v", err)
	}
}

// Restart stops the server in Fast mode, if it is running, and starts it on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	s.requirePrivate()
	if err := s.server.Restart(context.Background()); err != nil {
		s.t.Fatalf("restart Postgres: %v", err)
	}
}

func (s *Server) requirePrivate() {
	s.t.Helper()
	if s.isShared {
		s.t.Fatal("other tests use the shared Postgres: stop one from testpg.Start instead")
	}
}

// Exec runs SQL on a connection of its own. Several statements form one transaction.
func Exec(t testing.TB, dsn, sql string) {
	t.Helper()
	withConnection(t, dsn, sql, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql)
		return err
	})
}

// Value runs a query for a single value on a connection of its own.
func Value[T any](t testing.TB, dsn, sql string) (value T) {
	t.Helper()
	withConnection(t, dsn, sql, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, sql).Scan(&value)
	})
	return value
}

// withConnection avoids t.Context, which has ended by the time cleanups run.
func withConnection(t testing.TB, dsn, sql string, run func(context.Context, *pgx.Conn) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	if err := run(ctx, conn); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}
