package alerts

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/supervise"
)

// verdict is "" for no alert, "dead: " and the reason, or the alert's value.
func verdict(t *testing.T, d Definition, value []byte) string {
	t.Helper()
	r, err := compile(name, d)
	if err != nil {
		t.Fatal(err)
	}
	switch alert, err := r.judge(&groups.Event{Record: broker.Record{Event: broker.Event{Value: value}}}, nil, time.Now()); {
	case err != nil && !errors.Is(err, errNoThreshold):
		return "dead: " + err.Error()
	case alert == nil:
		return ""
	default:
		return string(alert.Value)
	}
}

func joined() Definition {
	d := plain()
	d.Threshold, d.DefaultThreshold = "value.threshold", ""
	return d
}

func TestAmountsAreComparedExactly(t *testing.T) {
	for _, c := range []struct{ amount, threshold, want string }{
		{`"-900.0000"`, `"500.0000"`, `{"customer_id":7,"transaction_id":912,"amount":"-900.0000","currency":"EUR","threshold":"500.0000"}`},
		{`"500"`, `"500.0000"`, `"amount":"500"`},
		{`"499.9999"`, `"500"`, ""},
		{`"-499.9999"`, `"500"`, ""},
		{`"999999999999999.9998"`, `"999999999999999.9999"`, ""},
		{`999999999999999.9998`, `999999999999999.9999`, ""},
		{`999999999999999.9999`, `999999999999999.9999`, `"amount":"999999999999999.9999"`},
		{`0.29999999999999999999`, `0.3`, ""},
		{`1.5e3`, `1500`, `"amount":"1500"`},
		{`0`, `0`, `"amount":"0"`},
		{`"900"`, `null`, ""},
		{`"NaN"`, `"500"`, `dead: amount: "NaN" is not a finite decimal`},
		{`"NaN"`, `null`, `dead: amount: "NaN"`},
		{`"-Infinity"`, `"500"`, `dead: amount: "-Infinity"`},
		{`"1,000"`, `"500"`, `dead: amount: "1,000"`},
		{`"1e999999"`, `"500"`, `dead: amount: "1e999999"`},
		{`true`, `"500"`, `dead: amount: "true"`},
		{`null`, `"500"`, `dead: amount: it is missing`},
		{`"900"`, `"NaN"`, `dead: threshold: "NaN"`},
		{`"900"`, `""`, `dead: threshold: ""`},
	} {
		got := verdict(t, joined(), fmt.Appendf(nil, `{"customer":7,"id":912,"currency":"EUR","amount":%s,"threshold":%s}`, c.amount, c.threshold))
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s against %s: got %q, want %q", c.amount, c.threshold, got, c.want)
		}
	}
}

func TestOnlyLiveInsertsAlert(t *testing.T) {
	for members, want := range map[string]bool{
		`"op":"c","source":{}`:              true,
		`"op":"c","source":{},"moved":true`: false,
		`"op":"r","source":{}`:              false,
		`"op":"u","source":{}`:              false,
		`"op":"d","source":{}`:              false,
		`"op":"t","source":{}`:              false,
		`"op":"d"`:                          true, // these three are no envelopes
		`"op":"d","source":"till"`:          true,
		`"op":"debit","source":{}`:          true,
	} {
		got := verdict(t, joined(), fmt.Appendf(nil, `{%s,"customer":7,"id":1,"currency":"EUR","amount":9,"threshold":5}`, members))
		if strings.HasPrefix(got, "{") != want || strings.HasPrefix(got, "dead") {
			t.Errorf("%s: got %q", members, got)
		}
	}
	if got := verdict(t, joined(), nil); got != "" {
		t.Errorf("a tombstone: got %q", got)
	}
}

func TestMistakesNameTheirFieldAndNoSecret(t *testing.T) {
	mailed := func(smtp, from, to string) func(*Definition) {
		return func(d *Definition) { d.Email = &Email{SMTP: smtp, From: from, To: to} }
	}
	for path, spoil := range map[string]func(*Definition){
		"input":               func(d *Definition) { d.Input = "" },
		"output":              func(d *Definition) { d.Output = input },
		"filter":              func(d *Definition) { d.Filter = "1" },
		"customer":            func(d *Definition) { d.Customer = "" },
		"amount":              func(d *Definition) { d.Amount = "value..amount" },
		"window":              func(d *Definition) { d.Window = 1 },
		"default_threshold":   func(d *Definition) { d.DefaultThreshold = "-1" },
		"threshold":           func(d *Definition) { d.Threshold, d.Thresholds = "", &Table{} },
		"thresholds.table":    func(d *Definition) { d.Thresholds = &Table{} },
		"thresholds.postgres": func(d *Definition) { d.Thresholds = &Table{Postgres: "postgres://u:12/hunter2@h/bank", Table: "t"} },
		"webhook.url":         func(d *Definition) { d.Webhook = &Webhook{} },
		"email.smtp":          mailed("smtp://u:hunter2@h:port", "a@bank.test", "value.to"),
		"email.from":          mailed("smtp://h", "bank", "value.to"),
		"email.to":            mailed("smtp://h", "a@bank.test", ""),
	} {
		d := joined()
		spoil(&d)
		err := d.Validate()
		if field, ok := errors.AsType[*supervise.FieldError](err); !ok || field.Path != path || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestRedactedHidesSecretsInACopy(t *testing.T) {
	for _, dsn := range []string{"postgres://u:hunter2@db/bank", "postgres://db/bank?password=hunter2", "host=db password=hunter2", "postgres://hunter2:12/x@db/bank"} {
		d := Definition{
			Thresholds: &Table{Postgres: dsn}, Email: &Email{SMTP: "smtp://u:hunter2@mail:587"},
			Webhook: &Webhook{URL: "https://u:hunter2@hooks.test/hunter2?hunter2", Secret: "hunter2"},
		}
		shown, _ := json.Marshal(d.Redacted())
		kept, _ := json.Marshal(d)
		if strings.Contains(string(shown), "hunter2") || strings.Count(string(kept), "hunter2") != 6 {
			t.Errorf("shown %s, kept %s", shown, kept)
		}
	}
}
