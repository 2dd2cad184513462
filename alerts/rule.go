package alerts

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/eventweir/weir/alerts/internal/decimal"
	"github.com/eventweir/weir/alerts/internal/email"
	"github.com/eventweir/weir/alerts/internal/rawjson"
	"github.com/eventweir/weir/alerts/internal/thresholds"
	"github.com/eventweir/weir/alerts/internal/totals"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/filter"
	"github.com/eventweir/weir/internal/supervise"
)

const alertType = "alert"

// The headers of an alert. It has the last two if its rule mails it.
const (
	ruleHeader      = "weir_rule"
	emailToHeader   = "weir_email_to"
	emailNameHeader = "weir_email_name"
)

// maxAddressRunes is more than any address has, so one that is cut stays invalid.
const maxAddressRunes = 320

// body is an alert's value. The ids keep the JSON types that they came with.
type body struct {
	Customer    json.RawMessage `json:"customer_id"`
	Transaction json.RawMessage `json:"transaction_id"`
	Amount      string          `json:"amount,omitempty"`
	Currency    string          `json:"currency,omitempty"`
	Threshold   string          `json:"threshold"`
	// These describe a window, whose sum Amount then is.
	Count int64     `json:"count,omitempty"`
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
}

// rule decides which events alert. It does no I/O, and is not safe for concurrent use.
type rule struct {
	name                           string
	customer, id, amount, currency expression
	threshold, emailTo, emailName  expression // optional
	defaultThreshold               string

	// windowName is set if the rule judges a window, and not an amount.
	windowName string
	counts     bool // the window's count, and not its sum

	parser rawjson.Parser
}

func compile(name string, d Definition) (*rule, error) {
	var first error
	optional := func(path, source string) expression {
		if source == "" {
			return expression{}
		}
		value, err := filter.CompileValue(source)
		first = cmp.Or(first, at(path, err))
		return expression{path: path, value: value}
	}
	required := func(path, source string) expression {
		if source == "" && first == nil {
			first = supervise.Invalid(path, "it is required; give a CEL expression over the event, such as value.field")
		}
		return optional(path, source)
	}
	r := &rule{
		name: name, customer: required("customer", d.Customer), id: required("id", d.ID),
		windowName: cmp.Or(d.Total, d.Count), counts: d.Count != "",
		threshold: optional("threshold", d.Threshold), defaultThreshold: d.DefaultThreshold,
	}
	switch {
	case d.Count != "":
		r.currency = optional("currency", d.Currency)
	case d.Total != "":
		r.currency = required("currency", d.Currency)
	default:
		r.amount, r.currency = required("amount", d.Amount), required("currency", d.Currency)
	}
	if d.Email != nil {
		r.emailTo, r.emailName = required("email.to", d.Email.To), optional("email.name", d.Email.Name)
	}
	return r, first
}

// errNoThreshold is no fault of the event: its customer has asked for no alerts.
var errNoThreshold = errors.New("no threshold applies")

// judge returns the alert that an event raises, if any, or why it cannot tell.
// Stored finds a threshold for a rule that has no expression for one.
func (r *rule) judge(e *groups.Event, stored func(thresholds.Key) string, now time.Time) (*broker.Event, error) {
	members := r.parser.Object(e.Value)
	switch {
	case e.Value == nil || !isLive(members):
		return nil, nil
	case members == nil && !rawjson.IsValid(e.Value):
		return nil, errors.New("the value is not JSON")
	}
	event := filter.NewEvent(e.Topic, e.Partition, &e.Record)
	m, err := r.measure(event, members.Get(totals.Member))
	if err != nil || m == nil {
		return nil, err
	}
	customer, customerErr := r.customer.label(event)
	id, idErr := r.id.label(event)
	var currency result
	if r.currency.value != nil {
		currency, err = r.currency.label(event)
	}
	if err := cmp.Or(customerErr, idErr, err); err != nil {
		return nil, err
	}

	own, err := r.threshold.eval(event)
	if err != nil {
		return nil, err
	} else if r.threshold.value == nil {
		own.text = stored(thresholds.Key{Customer: customer.text, Currency: cmp.Or(currency.text, countUnit)})
	}
	if own.json == nil {
		if own.text = cmp.Or(own.text, r.defaultThreshold); own.text == "" {
			return nil, errNoThreshold
		}
	}
	threshold, err := decimal.Parse(own.text)
	if err != nil {
		return nil, fmt.Errorf("threshold: %w", err)
	}
	if !m.alerts(threshold) {
		return nil, nil
	}

	b := body{Customer: customer.json, Transaction: id.json, Currency: currency.text, Threshold: threshold.String()}
	if !r.counts {
		b.Amount = m.value.String()
	}
	if w := m.window; w != nil {
		b.Count, b.Start, b.End = w.Count, w.Start, w.End
	}
	value, err := json.Marshal(b)
	if err != nil {
		return nil, err
	}
	return &broker.Event{
		ID: alertID(r.name, m.occasion(id.text, customer.text, currency.text, threshold)), Type: alertType, Time: now,
		Key: []byte(customer.text), Value: value, JSON: true, Headers: append(r.headers(event), e.TraceHeaders()...),
	}, nil
}

// headers ignores a recipient that cannot be read: the alert is due all the same,
// and its mail will be dead-lettered.
func (r *rule) headers(event *filter.Event) []broker.Header {
	headers := []broker.Header{{Name: ruleHeader, Value: []byte(r.name)}}
	if r.emailTo.value == nil {
		return headers
	}
	to, _ := r.emailTo.eval(event)
	name, _ := r.emailName.eval(event)
	return append(headers,
		broker.Header{Name: emailToHeader, Value: fmt.Appendf([]byte{}, "%.*s", maxAddressRunes, to.text)},
		broker.Header{Name: emailNameHeader, Value: []byte(email.Line(name.text))})
}

// alertID depends on nothing else, so it is the same after any replay.
func alertID(rule, occasion string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("weir:alert/"+rule+"/"+occasion)).String()
}

// isLive reports whether a value tells of something that has just happened: an
// insert that moved no row, or anything that is not a change envelope.
func isLive(members rawjson.Object) bool {
	if source := members.Get("source"); len(source) == 0 || source[0] != '{' {
		return true
	}
	switch string(members.Get("op")) {
	case `"u"`, `"d"`, `"r"`, `"t"`:
		return false
	case `"c"`:
		return string(members.Get("moved")) != "true"
	default:
		return true
	}
}
