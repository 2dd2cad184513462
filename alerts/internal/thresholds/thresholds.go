// Package thresholds stores what each customer counts as a high amount, in a
// Postgres table or in a compacted topic.
package thresholds

import (
	"context"

	"github.com/eventweir/weir/alerts/internal/decimal"
	"github.com/eventweir/weir/broker"
)

// CodeCustomerNotFound means that a table's foreign key knows no such customer.
const CodeCustomerNotFound broker.Code = "customer_not_found"

// Key says whose threshold it is, and in which currency.
type Key struct{ Customer, Currency string }

// Store is safe for concurrent use. A change is durable when it returns.
type Store interface {
	// Put returns the amount as it was stored.
	Put(ctx context.Context, key Key, amount decimal.Decimal) (stored string, err error)
	// Get returns "" if there is no threshold.
	Get(ctx context.Context, key Key) (amount string, err error)
	// Delete succeeds if there is none.
	Delete(ctx context.Context, key Key) error
}
