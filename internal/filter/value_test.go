package filter

import (
	"testing"

	"github.com/eventweir/weir/broker"
)

func eval(t *testing.T, expression string, e *Event) (string, error) {
	t.Helper()
	v, err := CompileValue(expression)
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	text, err := v.Eval(e)
	return string(text), err
}

func eventWith(value string) *Event {
	return NewEvent("orders", 0, &broker.Record{Event: broker.Event{Key: []byte("k"), Value: []byte(value)}})
}

func TestValuesKeepTheirDigits(t *testing.T) {
	e := eventWith(`{"a": 10.50, "b": 10.500, "big": 123456789012345678901234567890, "next": 123456789012345678901234567891,
		"huge": 1e999, "s": "<é>", "none": null, "row": {"n": 0.10, "list": [1.0, 1.00]}}`)
	for expression, want := range map[string]string{
		`value.a`:                               `10.50`,
		`value.huge`:                            `1e999`,
		`[value.a, value.b, value.s, key]`:      `[10.50,10.500,"<é>","k"]`,
		`[value.big, value.next]`:               `[123456789012345678901234567890,123456789012345678901234567891]`,
		`value.a > value.b ? value.b : value.a`: `10.50`,
		`value.row`:                             `{"list":[1.0,1.00],"n":0.10}`,
		`value.?gone.orValue(value.b)`:          `10.500`,
		`value.a * 2.0`:                         `21`,
		`duration("90s")`:                       `"1m30s"`,
		`value.none`:                            ``,
		`value.none.deeper`:                     ``,
		`value.?gone`:                           ``,
		`[value.a, value.gone]`:                 ``,
	} {
		if got, err := eval(t, expression, e); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", expression, got, err, want)
		}
	}
	for _, expression := range []string{`value.s + 1`, `value.a / 0.0`, `{1: 2}`} {
		if got, err := eval(t, expression, e); err == nil {
			t.Errorf("%s: got %s and no error", expression, got)
		}
	}
}

func TestLaterExpressionsSeeWhatIsAttached(t *testing.T) {
	e := eventWith(`{"id": 1}`)
	e.Attach("joins", "account", []byte(`{"limit": 5.00}`))
	e.Attach("joins", "customer", nil)
	if got, err := eval(t, `value`, e); err != nil || got != `{"id":1,"joins":{"account":{"limit":5.00},"customer":null}}` {
		t.Errorf("got %s, %v", got, err)
	}
}
