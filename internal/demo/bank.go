package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/migrations"
)

// customer has one account, whose id is the customer's own, and one threshold.
type customer struct {
	id        int64
	name      string
	email     string
	currency  string
	threshold int64
}

// The first customer is left to the user: the traffic is the others'.
var customers = []customer{
	{1, "Alice Example", "alice@example.com", "EUR", 500},
	{2, "Bob Sample", "bob@example.com", "USD", 1000},
	{3, "Carol Placeholder", "carol@example.com", "GBP", 250},
	{4, "Dan Specimen", "dan@example.com", "EUR", 2000},
	{5, "Erin Madeup", "erin@example.com", "CHF", 750},
}

// oneHighValueIn keeps alerts slow enough to read at the default rate.
const oneHighValueIn = 20

// openBank creates MyBank's tables and customers.
func openBank(ctx context.Context, dsn string) error {
	if _, err := migrations.Apply(ctx, dsn); err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var batch pgx.Batch
	for _, c := range customers {
		batch.Queue("INSERT INTO customers (id, name, email) VALUES ($1, $2, $3)", c.id, c.name, c.email)
		batch.Queue("INSERT INTO accounts (id, customer_id) VALUES ($1, $1)", c.id)
		batch.Queue("INSERT INTO alert_thresholds (customer_id, currency, amount) VALUES ($1, $2, $3)", c.id, c.currency, c.threshold)
	}
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("add the demo's customers: %w", err)
	}
	return nil
}

// sendTraffic inserts up to rate transactions a second until ctx ends. The
// first is of high value, so that an alert shows at once.
func sendTraffic(ctx context.Context, dsn string, rate int) error {
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	ticker := time.NewTicker(max(time.Second/time.Duration(rate), time.Microsecond))
	defer ticker.Stop()
	for n := 0; ; n++ {
		c := customers[1+rand.IntN(len(customers)-1)]
		const insert = "INSERT INTO transactions (account_id, amount, currency) VALUES ($1, $2::numeric / 100, $3)"
		if _, err := conn.Exec(ctx, insert, c.id, c.randomCents(n%oneHighValueIn == 0), c.currency); err != nil {
			return fmt.Errorf("add a transaction: %w", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
	}
}

// randomCents returns an amount that is usually a payment and sometimes a deposit.
func (c customer) randomCents(isHighValue bool) int64 {
	cents := 1 + rand.Int64N(c.threshold*100-1)
	if isHighValue {
		cents += c.threshold * 100
	}
	if rand.IntN(4) == 0 {
		return cents
	}
	return -cents
}
