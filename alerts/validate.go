package alerts

import (
	"cmp"
	"net/mail"
	"strings"
	"time"

	"github.com/eventweir/weir/alerts/internal/decimal"
	"github.com/eventweir/weir/alerts/internal/email"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/filter"
	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/supervise"
)

// Validate reports the first mistake that can be found with no I/O.
func (d Definition) Validate() error {
	_, err := compile("", d)
	return cmp.Or(d.validateFlow(), d.validateMeasure(), err, d.validateThresholds(), d.validateDelivery())
}

func (d Definition) validateFlow() error {
	if err := cmp.Or(at("input", broker.CheckName("topic", d.Input)), at("output", broker.CheckName("topic", d.output()))); err != nil {
		return err
	}
	switch {
	case d.Input == d.output():
		return supervise.Invalid("output", "it is also the input, so alerts would raise alerts; name another topic")
	case d.window() < time.Second:
		return supervise.Invalid("window", "it is %s; give 1s or more", d.window())
	case d.Filter != "":
		_, err := filter.Compile(d.Filter)
		return at("filter", err)
	}
	return nil
}

func (d Definition) validateMeasure() error {
	field, window := "total", cmp.Or(d.Total, d.Count)
	if d.Total == "" {
		field = "count"
	}
	switch {
	case window != "" && d.Amount != "", d.Total != "" && d.Count != "":
		return supervise.Invalid(field, "give only one of amount, total and count")
	case strings.ContainsAny(window, ". []"):
		return supervise.Invalid(field, "it is %.60q; give only the name of an enricher's window, such as today", window)
	}
	return nil
}

func (d Definition) validateThresholds() error {
	if d.DefaultThreshold != "" {
		if _, err := decimal.ParseThreshold(d.DefaultThreshold); err != nil {
			return at("default_threshold", err)
		}
	}
	switch {
	case d.Thresholds == nil:
		return nil
	case d.Threshold == "":
		return supervise.Invalid("threshold", "the rule would never read the table that thresholds names; "+
			"join the table in an enricher and name the joined amount here, or leave thresholds out")
	case d.Thresholds.Table == "":
		return supervise.Invalid("thresholds.table", "it is required; write schema.table")
	}
	_, err := pgclient.ParsePool(d.Thresholds.Postgres)
	return at("thresholds.postgres", err)
}

func (d Definition) validateDelivery() error {
	if d.Webhook != nil && d.Webhook.URL == "" {
		return supervise.Invalid("webhook.url", "it is required")
	}
	if d.Email == nil {
		return nil
	}
	_, _, err := d.Email.parse()
	return err
}

func (e *Email) parse() (email.Server, *mail.Address, error) {
	server, serverErr := email.ParseServer(e.SMTP)
	from, fromErr := mail.ParseAddress(e.From)
	return server, from, cmp.Or(at("email.smtp", serverErr), at("email.from", fromErr))
}

// at blames a field for err, unless that is nil.
func at(path string, err error) error {
	if err == nil {
		return nil
	}
	return supervise.Invalid(path, "%w", err)
}
