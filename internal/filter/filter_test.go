package filter

import (
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

func match(t *testing.T, expression, value string) (bool, error) {
	t.Helper()
	f, err := Compile(expression)
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	return f.Match("orders", 2, &broker.Record{Offset: 7, Event: broker.Event{
		ID: "a", Type: "paid", Key: []byte("alice"), Time: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC),
		Value: []byte(value), Headers: []broker.Header{{Name: "region", Value: []byte("eu")}},
	}})
}

func TestExpressionsSeeTheWholeEvent(t *testing.T) {
	const order = `{"total": 10.50, "n": 9007199254740993, "items": [{"sku": "x"}]}`
	for _, c := range []struct {
		expression, value string
		want              bool
	}{
		{`type == "paid" && key == "alice" && id == "a" && headers.region == "eu"`, order, true},
		{`topic == "orders" && partition == 2 && offset == 7 && time > timestamp("2026-01-01T00:00:00Z")`, order, true},
		{`event.type == "paid" && event.value.total > 10`, order, true},
		{`value.total >= 11`, order, false},
		{`value.n == 9007199254740993 && value.n != 9007199254740992`, order, true},
		{`value.items.exists(i, i.sku == "x")`, order, true},
		{`value.missing > 1`, order, false},
		{`value.items[3].sku == "x"`, order, false},
		{`headers.missing == "x"`, order, false},
		{`!has(value.missing) && value.?missing.orValue(1) == 1`, order, true},
		{`value.total > 1`, `not JSON`, false},
		{`value == null && text.startsWith("1 and")`, `1 and more`, true},
		{`value == null`, `{"total": 2}} and more`, true},
	} {
		if got, err := match(t, c.expression, c.value); err != nil || got != c.want {
			t.Errorf("%s on %s: got %v, %v", c.expression, c.value, got, err)
		}
	}
}

func TestMistakesAreRefusedWhenTheFilterIsSet(t *testing.T) {
	for expression, want := range map[string]string{
		`value.total >`:    "line 1, column 14",
		"true &&\n amount": "line 2, column 2: undeclared reference to 'amount'",
		`key == 1`:         "no matching overload",
		`offset + 1`:       "true or false is needed",
		`key.matches("(")`: "invalid matches argument",
		`value.all(a, value.all(b, value.all(c, a == b && b == c)))`: "the limit is 10000",
		strings.Repeat(" ", 5000):                                    "the limit is 4096",
	} {
		if _, err := Compile(expression); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want an error with %q", expression, err, want)
		}
	}
}

func TestFilterThatCannotTellSaysSo(t *testing.T) {
	long := "[" + strings.Repeat("1,", 2000) + "1]"
	for expression, value := range map[string]string{
		`value.all(a, value.all(b, a == b))`: long,
		`value.total > 100`:                  `{"total": "900"}`,
		`value.total`:                        `{"total": 1}`,
	} {
		if _, err := match(t, expression, value); err == nil {
			t.Errorf("%s: no error", expression)
		}
	}
}
