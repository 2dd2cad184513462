package alerts

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestARuleJudgesOnlyWhatItsWindowCounted(t *testing.T) {
	d := Definition{Input: "in", Customer: "7", ID: "1", Currency: "'EUR'", Total: "today", Threshold: "100"}
	for windows, want := range map[string]string{
		`{"today":{"count":2,"sum":"-100.01"}}`: `"amount":"-100.01","currency":"EUR","threshold":"100","count":2`,
		`{"today":{"count":2,"sum":"-100.00"}}`: "",
		`{"today":{"late":true}}`:               "",
		`{"today":null}`:                        "",
		`{"today":{"count":2}}`:                 `dead: total: window "today" has no sum`,
		`{"other":null}`:                        `dead: the event has no window "today"`,
		`null`:                                  `dead: the event has no window "today"`,
	} {
		if got := verdict(t, d, []byte(`{"windows":`+windows+`}`)); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %s, want %s", windows, got, want)
		}
	}
	d.Amount = "value.amount"
	if err := d.Validate(); err == nil || !strings.Contains(err.Error(), "only one of") {
		t.Errorf("with an amount too: %v", err)
	}
}

func TestMailAboutAWindowSaysWhatPassedWhichLimit(t *testing.T) {
	for value, want := range map[string]string{
		`{"amount":"-120.50","currency":"EUR","threshold":"100","count":2,"start":"2026-03-01T00:00:00+01:00"}`: "Your total since " +
			"00:00 on 1 March 2026 (UTC+01:00) has reached 120.50 EUR, which is above your limit of 100 EUR.",
		`{"threshold":"5","count":6,"start":"2026-03-01T09:20:00Z"}`: "The number of your transactions since " +
			"09:20 on 1 March 2026 (UTC+00:00) has reached 6, which is above your limit of 5.",
	} {
		var b body
		if err := json.Unmarshal([]byte(value), &b); err != nil {
			t.Fatal(err)
		}
		if _, got := b.wording(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
