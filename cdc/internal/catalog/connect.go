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
	"errors"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
)

const (
	defaultConnectTimeout = 10 * time.Second
	redacted              = "xxxxx"
)

// pinned returns the settings that decide the text of a value, the meaning of a
// query or what the server tells. Sent at start-up, they outrank the defaults of
// the server, the database and the role, and the DSN's options.
func pinned() map[string]string {
	return map[string]string{
		"client_encoding":               "UTF8",
		"datestyle":                     "ISO, MDY",
		"timezone":                      "UTC",
		"intervalstyle":                 "postgres",
		"bytea_output":                  "hex",
		"extra_float_digits":            "3",
		"lc_monetary":                   "C",
		"search_path":                   "pg_catalog",
		"standard_conforming_strings":   "on",
		"default_transaction_isolation": "read committed",
		"row_security":                  "off",     // A policy is then an error, not a snapshot with holes.
		"client_min_messages":           "warning", // A warning can be the only sign of skipped changes.
		"wal_sender_timeout":            "60s",     // A sender that is busy with other tables is heard from twice in this time.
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
// settings.
func ConnectReplication(ctx context.Context, dsn string) (*pgconn.PgConn, error) {
	return ConnectReplicationWith(ctx, dsn, pgproto3.NewFrontend)
}

// ConnectReplicationWith is ConnectReplication with a choice of how the socket is read.
func ConnectReplicationWith(ctx context.Context, dsn string, frontend pgconn.BuildFrontendFunc) (*pgconn.PgConn, error) {
	config, err := configure(dsn)
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "database"
	config.BuildFrontend = frontend
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, broker.Errorf(supervise.CodeUnusable, "open a replication connection: %w", err)
	}
	return conn, nil
}

func configure(dsn string) (*pgx.ConnConfig, error) {
	config, err := parse(dsn)
	if err != nil {
		return nil, supervise.Invalid("postgres", "%w", err)
	}
	settings := pinned()
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool {
		name = strings.ToLower(name)
		return settings[name] != "" || name == "replication"
	})
	maps.Copy(config.RuntimeParams, settings)
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "weir"
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = defaultConnectTimeout
	}
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		return conn.Exec(ctx, liftTimeoutsSQL).Close()
	}
	return config, nil
}

// CheckDSN reports whether dsn is a connection string, without connecting.
func CheckDSN(dsn string) error {
	_, err := parse(dsn)
	return err
}

// parse drops the driver's error, which quotes the DSN: in a malformed one
// there is no telling which part is the password.
func parse(dsn string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil || spills(dsn, config) {
		return nil, errors.New("not a usable connection string: write postgres://user:password@host:5432/database, " +
			"percent-encode any punctuation in the password, and check that the files it names can be read")
	}
	return config, nil
}

// spills reports whether an unescaped password seems to have run over into a
// part of the DSN that errors do show.
func spills(dsn string, config *pgx.ConnConfig) bool {
	for name := range config.RuntimeParams {
		if strings.ContainsAny(name, " @") {
			return true
		}
	}
	return isURL(dsn) && strings.Contains(config.Host+config.Database, "@")
}

func isURL(dsn string) bool {
	return strings.HasPrefix(dsn, "postgres://") || strings.HasPrefix(dsn, "postgresql://")
}

// Redact returns dsn with its passwords hidden. A malformed one is hidden whole.
func Redact(dsn string) string {
	if CheckDSN(dsn) != nil {
		return redacted
	}
	if !isURL(dsn) {
		return regexp.MustCompile(`(?is)(password\s*=\s*)('(\\.|[^'\\])*'|(\\.|\S)+)`).ReplaceAllString(dsn, "${1}"+redacted)
	}
	dsn = regexp.MustCompile(`^(\w+://[^:/]*:)[^/]*@`).ReplaceAllString(dsn, "${1}"+redacted+"@")
	return regexp.MustCompile(`(?i)(password=)[^&]*`).ReplaceAllString(dsn, "${1}"+redacted)
}
