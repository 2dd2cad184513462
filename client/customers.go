package client

import (
	"context"
	"net/http"
	"net/url"
)

// Threshold is the amount at which a customer wants an alert.
type Threshold struct {
	Rule     string `json:"rule"`
	Customer string `json:"customer_id"`
	Currency string `json:"currency"`
	// Amount is an exact decimal, such as "500.00".
	Amount string `json:"amount"`
}

// Customer reaches one customer's thresholds and alerts.
type Customer struct {
	client   *Client
	id, rule string
}

// Customer returns a customer of an alert rule. The rule may be empty if the server has only one, or a default.
func (c *Client) Customer(rule, id string) Customer { return Customer{c, id, rule} }

func (c Customer) query() url.Values { return url.Values{"rule": {c.rule}} }

func (c Customer) path(currency string) string {
	return route("/v1/customers/%s/thresholds/%s", c.id, currency)
}

// Threshold returns the threshold in a currency, or fails with [CodeThresholdNotFound].
func (c Customer) Threshold(ctx context.Context, currency string) (Threshold, error) {
	return call[Threshold](ctx, c.client, http.MethodGet, c.path(currency), c.query(), nil)
}

// SetThreshold sets the threshold in a currency to an exact decimal.
func (c Customer) SetThreshold(ctx context.Context, currency, amount string) (Threshold, error) {
	return call[Threshold](ctx, c.client, http.MethodPut, c.path(currency), c.query(), struct {
		Amount string `json:"amount"`
	}{amount})
}

// DeleteThreshold removes the threshold in a currency, if there is one.
func (c Customer) DeleteThreshold(ctx context.Context, currency string) error {
	return c.client.remove(ctx, c.path(currency), c.query())
}

// Alerts returns a page of alerts, newest first. Begin with an empty after, and
// pass next as after until it is empty; a page may be empty before that.
func (c Customer) Alerts(ctx context.Context, after string) (alerts []Record, next string, err error) {
	page, err := call[struct {
		Alerts []Record
		Next   string
	}](ctx, c.client, http.MethodGet, route("/v1/customers/%s/alerts", c.id), url.Values{"rule": {c.rule}, "after": {after}}, nil)
	return page.Alerts, page.Next, err
}
