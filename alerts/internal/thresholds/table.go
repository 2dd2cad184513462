package thresholds

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/eventweir/weir/alerts/internal/decimal"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/supervise"
)

const (
	maxConnections = 4
	idleTimeout    = time.Minute
	// callTimeout covers the wait for a connection too.
	callTimeout = 5 * time.Second
)

// Location names a table, as "schema.table" or "table", and its columns.
type Location struct {
	DSN, Table                 string
	Customer, Currency, Amount string
}

// Table keeps thresholds in Postgres. Values travel as text, so the columns may
// have any types that can read it.
type Table struct {
	at                  Location
	pool                *pgxpool.Pool
	upsert, get, delete string
}

// OpenTable makes no connection yet.
func OpenTable(at Location) (*Table, error) {
	config, err := pgclient.ParsePool(at.DSN)
	if err != nil {
		return nil, err
	}
	config.MaxConns, config.MaxConnIdleTime = maxConnections, idleTimeout
	config.ConnConfig.ConnectTimeout = callTimeout
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // no prepared statements: poolers lose them
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	quote := func(parts ...string) string { return pgx.Identifier(parts).Sanitize() }
	table, customer, currency, amount := quote(strings.SplitN(at.Table, ".", 2)...), quote(at.Customer), quote(at.Currency), quote(at.Amount)
	row := fmt.Sprintf("FROM %s WHERE %s = $1 AND %s = $2", table, customer, currency)
	return &Table{
		at: at, pool: pool,
		upsert: fmt.Sprintf("INSERT INTO %[1]s (%[2]s, %[3]s, %[4]s) VALUES ($1, $2, $3) "+
			"ON CONFLICT (%[2]s, %[3]s) DO UPDATE SET %[4]s = excluded.%[4]s RETURNING %[4]s::numeric::text", table, customer, currency, amount),
		get:    fmt.Sprintf("SELECT coalesce(%s::numeric::text, '') %s", amount, row),
		delete: "DELETE " + row,
	}, nil
}

// Check has Postgres plan each statement, which finds a missing table, column,
// unique key or privilege and writes nothing.
func (t *Table) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var readOnly string
	err := t.pool.QueryRow(ctx, "SHOW transaction_read_only").Scan(&readOnly)
	if err == nil && readOnly == "on" {
		return t.unusable("the database is read-only", readOnlyRemedy)
	}
	if err == nil {
		_, err = t.pool.Exec(ctx, "EXPLAIN "+t.upsert, nil, nil, nil)
	}
	if err == nil {
		_, err = t.pool.Exec(ctx, "EXPLAIN "+t.delete, nil, nil)
	}
	return t.explain(err)
}

// beginSQL keeps a gateway that is paused or cut off from holding the application's rows locked.
const beginSQL = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'"

// Put implements Store. It refuses an amount that the column would round.
func (t *Table) Put(ctx context.Context, key Key, amount decimal.Decimal) (stored string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = pgx.BeginTxFunc(ctx, t.pool, pgx.TxOptions{BeginQuery: beginSQL}, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, t.upsert, key.Customer, key.Currency, amount.String()).Scan(&stored); err != nil {
			return err
		}
		if kept, err := decimal.Parse(stored); err != nil || !kept.Equal(amount) {
			return broker.Errorf(broker.CodeInvalidRequest, "amount %s would be stored as %s; give fewer decimal places", amount, stored)
		}
		return nil
	})
	if pgclient.SQLState(err) == foreignKeyViolation {
		return "", broker.Errorf(CodeCustomerNotFound, "the database knows no customer %q, or no currency %q", key.Customer, key.Currency)
	}
	return stored, t.explain(err)
}

// Get implements Store.
func (t *Table) Get(ctx context.Context, key Key) (amount string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = t.pool.QueryRow(ctx, t.get, key.Customer, key.Currency).Scan(&amount)
	if errors.Is(err, pgx.ErrNoRows) || isBadValue(err) { // no row has a key that its columns cannot hold
		return "", nil
	}
	return amount, t.explain(err)
}

// Delete implements Store.
func (t *Table) Delete(ctx context.Context, key Key) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := t.pool.Exec(ctx, t.delete, key.Customer, key.Currency); !isBadValue(err) {
		return t.explain(err)
	}
	return nil
}

// Close waits for the calls under way.
func (t *Table) Close() { t.pool.Close() }

// The SQLSTATE codes that have an answer of their own.
const (
	notNullViolation      = "23502"
	foreignKeyViolation   = "23503"
	readOnlyTransaction   = "25006"
	insufficientPrivilege = "42501"
	noConflictTarget      = "42P10"
)

// ErrRefused is wrapped by the errors that quote why Postgres refused a value.
var ErrRefused = errors.New("the database refused the threshold")

const readOnlyRemedy = "name the primary, or leave out threshold and thresholds so that the rule keeps them in a topic"

func isBadValue(err error) bool { return strings.HasPrefix(pgclient.SQLState(err), "22") }

// explain says whose fault a failure is: the caller's, the operator's or nobody's.
func (t *Table) explain(err error) error {
	if err == nil || broker.CodeOf(err) != "" {
		return err
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch class := e.Code[:min(2, len(e.Code))]; {
		case e.Code == readOnlyTransaction:
			return t.unusable(e.Message, readOnlyRemedy)
		case e.Code == insufficientPrivilege:
			return t.unusable(e.Message, "grant SELECT, INSERT, UPDATE and DELETE on it to the rule's user")
		case e.Code == noConflictTarget:
			return t.unusable("it has no unique key", fmt.Sprintf("add one on (%s, %s)", t.at.Customer, t.at.Currency))
		case e.Code == notNullViolation:
			return t.unusable(e.Message, "give its other columns defaults")
		case class == "22" || class == "23":
			return broker.Errorf(broker.CodeInvalidRequest, "%w: %s", ErrRefused, e.Message)
		case class == "28" || class == "3D" || class == "3F" || class == "42":
			return t.unusable(e.Message, "create what is missing, or correct the rule's thresholds")
		}
	}
	return broker.Errorf(broker.CodeUnavailable, "the database that holds the thresholds is unavailable: %w", err)
}

func (t *Table) unusable(cause, remedy string) error {
	return broker.Errorf(supervise.CodeUnusable, "table %s cannot hold thresholds: %s; %s", t.at.Table, cause, remedy)
}
