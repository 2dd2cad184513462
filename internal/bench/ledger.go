package main

import (
	"context"
	"fmt"
	"net/http"
)

const ledgerSource = "sources/ledger"

// withLedger calls use with a new Postgres that publishes two tables. A row in
// finish follows the last of entries, and so shows that all have been captured.
func withLedger(ctx context.Context, use func(*database) error) error {
	return withPostgres(ctx, func(db *database) error {
		err := db.exec(ctx,
			`CREATE TABLE entries (id bigint PRIMARY KEY, account_id bigint, amount numeric(19, 4), currency text,
				reference text, created_at timestamptz DEFAULT now())`,
			"CREATE TABLE finish (id int PRIMARY KEY)",
			"CREATE PUBLICATION ledger FOR TABLE entries, finish")
		if err != nil {
			return err
		}
		return use(db)
	})
}

// fillLedger writes transactions of rowsEach entries, and then the finish.
func fillLedger(ctx context.Context, db *database, transactions, rowsEach int64) error {
	return db.exec(ctx,
		"SET synchronous_commit = off",
		fmt.Sprintf(`DO $$ BEGIN FOR t IN 0..%d - 1 LOOP
			INSERT INTO entries SELECT n, n %% 1000, n / 100.0, 'EUR', md5(n::text) FROM generate_series(t * %[2]d + 1, (t + 1) * %[2]d) n;
			COMMIT;
		END LOOP; END $$`, transactions, rowsEach),
		"RESET synchronous_commit",
		"INSERT INTO finish VALUES (1)")
}

// captureLedger returns once Weir streams the ledger's changes.
func captureLedger(ctx context.Context, weir server, db *database) error {
	definition := fmt.Sprintf(`{"postgres": %q, "publication": "ledger", "snapshot": false}`, db.dsn)
	if _, err := call[struct{}](weir.Addr, http.MethodPut, "/v1/"+ledgerSource, definition); err != nil {
		return err
	}
	return awaitStreaming(ctx, weir.Addr, ledgerSource)
}

// awaitLedger waits for the finish, and checks that the entries came before it.
func awaitLedger(ctx context.Context, weir server, entries int64) error {
	if err := awaitEvent(ctx, weir.Addr, "ledger.public.finish", ledgerSource); err != nil {
		return err
	}
	stored, err := eventsIn(weir.Addr, "/v1/topics/ledger.public.entries")
	if err == nil && stored < entries {
		err = fmt.Errorf("%d rows were written, but %d stored", entries, stored)
	}
	return err
}
