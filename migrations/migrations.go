// Package migrations holds the schema of MyBank, the example bank, and applies it.
//
// Each migration is one transaction, recorded in the table mybank_migrations,
// so that a database's own goose history is left alone.
package migrations

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/eventweir/weir/internal/pgclient"
)

//go:embed *.sql
var files embed.FS

const (
	historyTable = "mybank_migrations"

	// Concurrent runs take turns under an advisory lock.
	lockRetrySeconds, lockAttempts = 1, 300
)

// Apply runs the migrations that the database lacks, and returns their names.
func Apply(ctx context.Context, dsn string) ([]string, error) {
	config, err := pgclient.Parse(dsn)
	if err != nil {
		return nil, err
	}
	db := stdlib.OpenDB(*config)
	defer db.Close()
	if err := db.PingContext(ctx); err != nil {
		return nil, err
	}

	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(lockRetrySeconds, lockAttempts))
	if err != nil {
		return nil, err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithTableName(historyTable), goose.WithSessionLocker(locker), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return nil, err
	}
	results, err := provider.Up(ctx)
	if err != nil {
		return nil, fmt.Errorf("migrate database %s: %w", config.Database, err)
	}
	var applied []string
	for _, result := range results {
		applied = append(applied, result.Source.Path)
	}
	return applied, nil
}
