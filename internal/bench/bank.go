package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/eventweir/weir/examples"
	"github.com/eventweir/weir/migrations"
)

var bankJobs = []string{"sources/bank", "enrichers/payments", "alerts/high-value"}

// highValuePayment alerts. It takes the ids of the transaction and its account.
const highValuePayment = "INSERT INTO transactions (id, account_id, amount, currency) VALUES ($1, $2, -900, 'EUR')"

// withBank calls use with a Weir that has just begun to run examples/mybank.yaml.
// Customers are numbered from 1, and each has an account and a threshold.
func (r *rig) withBank(ctx context.Context, label string, customers int64, use func(server, *database) error) error {
	return withPostgres(ctx, func(db *database) error {
		if _, err := migrations.Apply(ctx, db.dsn); err != nil {
			return err
		}
		ids := fmt.Sprintf(" FROM generate_series(1, %d) id", customers)
		err := db.exec(ctx,
			"SET session_replication_role = replica", // skips the foreign keys' checks
			"INSERT INTO customers SELECT id, 'Customer ' || id, 'customer' || id || '@example.com'"+ids,
			"INSERT INTO accounts SELECT id, id"+ids,
			"INSERT INTO alert_thresholds SELECT id, 'EUR', 500"+ids,
			"RESET session_replication_role")
		if err != nil {
			return err
		}
		file := filepath.Join(r.root, "mybank.yaml")
		if err := os.WriteFile(file, []byte(strings.ReplaceAll(examples.MyBank, "${MYBANK_POSTGRES}", db.dsn)), 0o600); err != nil {
			return err
		}
		return r.withWeir(label, func(weir server) error { return use(weir, db) }, "--config", file)
	})
}
