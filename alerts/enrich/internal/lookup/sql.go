package lookup

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/supervise"
)

type sqlSource struct {
	pool *pgxpool.Pool
	// statement is the query, wrapped to give JSON and at most two rows.
	statement string
	settings  string
}

// SQL looks rows up with a query whose parameters are the parts of the key. Each
// lookup is a read-only transaction that is rolled back.
func SQL(dsn, query string, policy Policy) (*Remote, error) {
	config, err := pgclient.ParsePool(dsn)
	if err != nil {
		return nil, supervise.Invalid("postgres", "%w", err)
	}
	if !strings.Contains(query, "$1") {
		return nil, supervise.Invalid("query", "give a SELECT with $1 for the key, as in: select name from customers where id = $1")
	}
	config.MinConns, config.MinIdleConns, config.MaxConns = 0, 0, 2 // one may be closing after a timeout
	config.ConnConfig.ConnectTimeout = policy.Timeout
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	return &Remote{policy: policy, source: &sqlSource{
		pool:      pool,
		statement: "select row_to_json(joined.*) from (\n" + strings.TrimRight(query, "; \t\r\n") + "\n) joined limit 2",
		settings: "select set_config('TimeZone', 'UTC', true), set_config('statement_timeout', '" +
			strconv.FormatInt(max(1, policy.Timeout.Milliseconds()), 10) + "', true)",
	}}, nil
}

func (s *sqlSource) close() { s.pool.Close() }

func (s *sqlSource) check(ctx context.Context) error {
	return s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		if _, err := conn.Conn().PgConn().Prepare(ctx, "", s.statement, nil); err != nil {
			return fmt.Errorf("the query must be one SELECT that the database accepts: %w", err)
		}
		return nil
	})
}

func (s *sqlSource) get(ctx context.Context, key []string) ([]byte, error) {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release() // which closes one that is left in a failed transaction
	parameters := make([][]byte, len(key))
	for i, part := range key {
		parameters[i] = []byte(part)
	}
	var batch pgconn.Batch
	batch.ExecParams("begin read only", nil, nil, nil, nil)
	batch.ExecParams(s.settings, nil, nil, nil, nil)
	batch.ExecParams(s.statement, parameters, nil, nil, nil)
	batch.ExecParams("rollback", nil, nil, nil, nil)
	results, err := conn.Conn().PgConn().ExecBatch(ctx, &batch).ReadAll()
	if err != nil {
		return nil, blame(ctx, err)
	}
	const queryResult = 2
	switch rows := results[queryResult].Rows; {
	case len(rows) == 0:
		return nil, nil
	case len(rows) > 1:
		return nil, refused("the query gave more than one row")
	case len(rows[0][0]) > maxRowBytes:
		return nil, refused("the row has more than %d bytes", maxRowBytes)
	default:
		return rows[0][0], nil
	}
}

// blame tells a key's failure from an outage.
func blame(ctx context.Context, err error) error {
	state := pgclient.SQLState(err)
	const cardinality, dataException, raised, wrongParameters, canceled = "21", "22", "P0", "08P01", "57014"
	switch class := state[:min(2, len(state))]; {
	case class == cardinality || class == dataException || class == raised || state == wrongParameters:
		return refused("%w", err)
	case state == canceled || ctx.Err() != nil:
		return failed("the query passed its timeout")
	}
	return err
}
