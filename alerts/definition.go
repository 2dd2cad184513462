package alerts

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/units"
)

const (
	defaultOutput = "alerts"
	defaultWindow = 24 * time.Hour
	redacted      = "xxxxx"
)

// Definition is a rule's settings.
type Definition struct {
	// Input and Output are topics, and cannot change. Output defaults to "alerts".
	Input  string `json:"input"`
	Output string `json:"output,omitempty"`
	// Filter, in CEL, selects the events of Input that are transactions.
	Filter string `json:"filter,omitempty"`

	// These are CEL expressions over an event. ID is its business id.
	Customer string `json:"customer"`
	ID       string `json:"id"`
	Amount   string `json:"amount,omitempty"`
	Currency string `json:"currency,omitempty"`
	// Threshold is one too. Without it the rule keeps thresholds in a compacted topic.
	Threshold string `json:"threshold,omitempty"`

	// Total or Count, in place of Amount, names a window of the enricher before the
	// rule, which then alerts once when the window's sum or count passes the threshold.
	Total string `json:"total,omitempty"`
	Count string `json:"count,omitempty"`

	// DefaultThreshold is a decimal that applies where a customer has set none.
	DefaultThreshold string `json:"default_threshold,omitempty"`
	// Window is how long a business id does not alert again. It defaults to 24h.
	Window units.Duration `json:"window,omitempty,omitzero"`

	// Default makes it the rule of the customers' requests that name none.
	Default bool `json:"default,omitempty"`

	Thresholds *Table   `json:"thresholds,omitempty"`
	Webhook    *Webhook `json:"webhook,omitempty"`
	Email      *Email   `json:"email,omitempty"`
	Paused     bool     `json:"paused,omitempty"`
}

// Table is where in Postgres the customers' thresholds are written.
type Table struct {
	Postgres string `json:"postgres"`
	// Table is "schema.table" or "table".
	Table string `json:"table"`
	// The columns default to customer_id, currency and amount.
	CustomerColumn string `json:"customer_column,omitempty"`
	CurrencyColumn string `json:"currency_column,omitempty"`
	AmountColumn   string `json:"amount_column,omitempty"`
}

// Webhook is where a rule's alerts are posted.
type Webhook struct {
	URL string `json:"url"`
	// Secret, if set, signs each request as Standard Webhooks describes.
	Secret string `json:"secret,omitempty"`
}

// Email is how a rule's alerts are mailed.
type Email struct {
	// SMTP is smtp://[user:password@]host[:port], or smtps:// for implicit TLS.
	SMTP string `json:"smtp"`
	From string `json:"from"`
	// To and Name are CEL expressions over the input event.
	To   string `json:"to"`
	Name string `json:"name,omitempty"`
}

// IsPaused implements supervise.Definition.
func (d Definition) IsPaused() bool { return d.Paused }

// Redacted returns a copy that is fit to show.
func (d Definition) Redacted() Definition {
	if d.Thresholds != nil {
		d.Thresholds = new(*d.Thresholds)
		d.Thresholds.Postgres = pgclient.Redact(d.Thresholds.Postgres)
	}
	if d.Webhook != nil {
		d.Webhook = &Webhook{URL: origin(d.Webhook.URL), Secret: d.Webhook.Secret}
		if d.Webhook.Secret != "" {
			d.Webhook.Secret = redacted
		}
	}
	if d.Email != nil {
		d.Email = new(*d.Email)
		d.Email.SMTP = origin(d.Email.SMTP)
	}
	return d
}

// origin keeps a URL's scheme and host, since any other part may be a secret.
func origin(text string) string {
	u, err := url.Parse(text)
	// After a bare '/', '?' or '#' in a password, its first part reads as the host's port.
	if err != nil || u.Host == "" || u.User == nil && strings.Contains(text, "@") {
		return redacted
	}
	return u.Scheme + "://" + u.Host
}

func (d Definition) output() string { return cmp.Or(d.Output, defaultOutput) }

func (d Definition) window() time.Duration { return cmp.Or(time.Duration(d.Window), defaultWindow) }

// Progress describes a running rule. The counts begin when it starts.
type Progress struct {
	// Lag is the number of input events that are still to be judged.
	Lag    int64 `json:"lag"`
	Alerts int64 `json:"alerts"`
	// Duplicates counts the events that would have alerted, had their id not already.
	Duplicates  int64 `json:"duplicates"`
	DeadLetters int64 `json:"dead_letters"`
	// WithoutThreshold counts the transactions to which no threshold applied.
	WithoutThreshold int64 `json:"without_threshold"`
}
