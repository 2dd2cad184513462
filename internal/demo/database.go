package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/eventweir/weir/internal/pgserver"
)

const (
	databaseTimeout = 30 * time.Second
	objectInUse     = "55006"
)

// database is the demo's own. Even on a user's server it is a new one, so that
// made-up customers never mix with real ones.
type database struct {
	name string // safe in SQL without quotes
	dsn  string

	server    *pgx.ConnConfig  // of the database from which this one was created
	private   *pgserver.Server // nil on a user's server
	isCreated bool
}

func newDatabase() *database {
	return &database{name: "weir_demo_" + strings.ToLower(rand.Text()[:8])}
}

// create may fail halfway; remove undoes as much as it did.
func (d *database) create(ctx context.Context, serverDSN string) (err error) {
	if serverDSN == "" {
		if d.private, err = pgserver.Start(ctx, pgserver.Options{Password: rand.Text()}); err != nil {
			return err
		}
		serverDSN = d.private.DSN("postgres")
	}
	if d.server, err = pgx.ParseConfig(serverDSN); err == nil {
		d.dsn, err = withDatabase(serverDSN, d.name)
	}
	if err != nil {
		// The parser's error quotes the DSN, and may miss the password in a malformed one.
		return errors.New("cannot read the Postgres DSN; write it as postgres://user:password@host:5432/database")
	}
	conn, err := pgx.ConnectConfig(ctx, d.server)
	if err != nil {
		return err
	}
	// An interrupted CREATE would leave it unknown whether there is a database to drop.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), databaseTimeout)
	defer cancel()
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "CREATE DATABASE "+d.name+" TEMPLATE template0 ENCODING 'UTF8'"); err != nil {
		return fmt.Errorf("create a database for the demo, whose role needs CREATEDB and REPLICATION: %w", err)
	}
	d.isCreated = true
	return nil
}

func (d *database) remove() error {
	if d.private != nil {
		return d.private.Close()
	}
	if !d.isCreated {
		return nil
	}
	if err := d.drop(); err != nil {
		return fmt.Errorf("the demo's replication slot holds WAL until you run `DROP DATABASE %s`: %w", d.name, err)
	}
	return nil
}

// drop takes the slot with the database. Postgres refuses while the slot is
// active, which it is for a moment after the gateway has stopped.
func (d *database) drop() error {
	ctx, cancel := context.WithTimeout(context.Background(), databaseTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, d.server)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for {
		_, err := conn.Exec(ctx, "DROP DATABASE IF EXISTS "+d.name+" WITH (FORCE)")
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != objectInUse {
			return err
		}
		time.Sleep(pollInterval)
	}
}

// psql returns a shell command that opens the database. It shows no password
// but the private server's, which is made up for this run.
func (d *database) psql() string {
	program := "psql"
	if d.private != nil {
		if _, err := exec.LookPath(program); err != nil {
			program = shellQuote(d.private.Bin(program))
		}
		program = "PGPASSWORD=" + d.server.Password + " " + program
	}
	return fmt.Sprintf("%s -h %s -p %d -U %s %s", program, shellQuote(d.server.Host), d.server.Port, shellQuote(d.server.User), d.name)
}

// withDatabase points a DSN at another database, and checks that it took.
func withDatabase(dsn, name string) (string, error) {
	dsn, err := rewriteDSN(dsn, name)
	if err != nil {
		return "", err
	}
	config, err := pgx.ParseConfig(dsn)
	if err == nil && config.Database != name {
		err = errors.New("the DSN still names another database")
	}
	return dsn, err
}

func rewriteDSN(dsn, name string) (string, error) {
	if !strings.HasPrefix(dsn, "postgres://") && !strings.HasPrefix(dsn, "postgresql://") {
		return dsn + " dbname=" + name, nil // the last mention wins
	}
	parsed, err := url.Parse(dsn)
	if err != nil {
		return "", err
	}
	parsed.Path = "/" + name
	if query := parsed.Query(); query.Has("dbname") || query.Has("database") {
		query.Del("dbname")
		query.Del("database")
		parsed.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	}
	return parsed.String(), nil
}
