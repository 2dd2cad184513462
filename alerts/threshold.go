package alerts

import (
	"context"

	"github.com/eventweir/weir/alerts/internal/decimal"
	"github.com/eventweir/weir/alerts/internal/thresholds"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
)

// The failures of thresholds.
const (
	CodeThresholdNotFound broker.Code = "threshold_not_found"
	// CodeCustomerNotFound means that the table's foreign key knows no such customer.
	CodeCustomerNotFound = thresholds.CodeCustomerNotFound
)

// ErrThresholdRefused marks an error that may name the database's tables and constraints.
var ErrThresholdRefused = thresholds.ErrRefused

// Threshold is a customer's threshold in one currency.
type Threshold struct {
	Rule     string `json:"rule"`
	Customer string `json:"customer_id"`
	Currency string `json:"currency"`
	Amount   string `json:"amount"`
}

// PutThreshold sets a threshold, and returns it as it was stored.
func (s *Service) PutThreshold(ctx context.Context, rule, customer, currency, amount string) (Threshold, error) {
	t := Threshold{Rule: rule, Customer: customer, Currency: currency}
	store, err := s.storeOf(&t)
	if err != nil {
		return Threshold{}, err
	}
	parsed, err := decimal.ParseThreshold(amount)
	if err != nil {
		return Threshold{}, broker.Errorf(broker.CodeInvalidRequest, "amount: %w", err)
	}
	t.Amount, err = store.Put(ctx, t.key(), parsed)
	return t, err
}

// Threshold returns a customer's own threshold, never the rule's default.
func (s *Service) Threshold(ctx context.Context, rule, customer, currency string) (Threshold, error) {
	t := Threshold{Rule: rule, Customer: customer, Currency: currency}
	store, err := s.storeOf(&t)
	if err != nil {
		return Threshold{}, err
	}
	if t.Amount, err = store.Get(ctx, t.key()); err == nil && t.Amount == "" {
		err = broker.Errorf(CodeThresholdNotFound, "customer %q has set no threshold in %q", customer, currency)
	}
	return t, err
}

// DeleteThreshold removes a threshold. Repeating it is harmless.
func (s *Service) DeleteThreshold(ctx context.Context, rule, customer, currency string) error {
	t := Threshold{Rule: rule, Customer: customer, Currency: currency}
	store, err := s.storeOf(&t)
	if err != nil {
		return err
	}
	return store.Delete(ctx, t.key())
}

func (t *Threshold) key() thresholds.Key {
	return thresholds.Key{Customer: t.Customer, Currency: t.Currency}
}

// storeOf finds where a threshold belongs, and fills in its rule.
func (s *Service) storeOf(t *Threshold) (thresholds.Store, error) {
	rule, d, err := s.choose(t.Rule, t.Customer)
	if err != nil {
		return nil, err
	}
	if err := checkLabel("currency", t.Currency); err != nil {
		return nil, err
	}
	switch t.Rule = rule; {
	case d.Currency == "" && t.Currency != countUnit:
		return nil, broker.Errorf(broker.CodeInvalidRequest, "rule %q counts transactions in all currencies; write %q in place of the currency", rule, countUnit)
	case d.Thresholds != nil:
		return s.kind.stores.table(rule, *d.Thresholds)
	case d.Threshold == "":
		return s.kind.stores.topic(rule), nil
	default:
		return nil, broker.Errorf(supervise.CodeUnusable,
			"rule %q reads thresholds from its events and names no table for them; give it thresholds, or leave out threshold", rule)
	}
}
