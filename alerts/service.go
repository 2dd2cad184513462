// Package alerts tells customers about transactions that reach their thresholds.
package alerts

import (
	"context"
	"errors"
	"log/slog"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/supervise"
)

// Both are 404.
const (
	CodeThresholdNotFound broker.Code = "threshold_not_found"
	CodeCustomerNotFound  broker.Code = "customer_not_found"
)

// The default and the greatest Query.Limit.
const DefaultLimit, MaxLimit = 50, 1_000

// Options configures a Service.
type Options struct {
	Engine        broker.Engine // the dedup engine
	Groups        *groups.Coordinator
	Seen          func(context.Context, broker.TopicID, []broker.Event) ([]bool, error) // dedup.Engine.Contains
	CheckPush     func(context.Context, groups.Push) error                              // push.Service.Check
	TopicDefaults broker.TopicConfig
	Logger        *slog.Logger
}

// Service runs the rules. Use its own Put and Close, not the Supervisor's.
type Service struct {
	*supervise.Supervisor[Definition, Progress]
}

// Threshold is a customer's threshold in one currency.
type Threshold struct {
	Rule     string `json:"rule"`
	Customer string `json:"customer_id"`
	Currency string `json:"currency"`
	Amount   string `json:"amount"`
}

// Query asks for a page of a customer's alerts.
type Query struct {
	Rule, Customer string
	Cursor         string
	Limit          int
}

// Page holds alerts, newest first. Next is empty at the end; a page may be short or empty before that.
type Page struct {
	Alerts []Alert
	Next   string
}

// Alert is a stored alert. Its Value is the alert's JSON.
type Alert struct {
	broker.Record
	Topic     string
	Partition int32
}

// Feed says where a customer's alerts appear.
type Feed struct{ Topic string }

// Match reports whether a record of the topic is one of the customer's alerts.
func (f Feed) Match(r *broker.Record) bool { return false }

// Open starts the stored rules.
func Open(ctx context.Context, opts Options) (*Service, error) { return nil, errors.ErrUnsupported }

// In all of these an empty rule selects the only one.
func (s *Service) PutThreshold(ctx context.Context, rule, customer, currency, amount string) (Threshold, error) {
	return Threshold{}, errors.ErrUnsupported
}
func (s *Service) Threshold(ctx context.Context, rule, customer, currency string) (Threshold, error) {
	return Threshold{}, errors.ErrUnsupported
}
func (s *Service) DeleteThreshold(ctx context.Context, rule, customer, currency string) error {
	return errors.ErrUnsupported
}
func (s *Service) Alerts(ctx context.Context, q Query) (Page, error) {
	return Page{}, errors.ErrUnsupported
}
func (s *Service) Feed(rule, customer string) (Feed, error) { return Feed{}, errors.ErrUnsupported }
