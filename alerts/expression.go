package alerts

import (
	"encoding/json"
	"fmt"

	"github.com/eventweir/weir/alerts/internal/decimal"
	"github.com/eventweir/weir/alerts/internal/rawjson"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/filter"
)

// expression is a field of a definition that reads an event. Its errors name the
// field, and become the reasons of dead letters. The zero value finds nothing.
type expression struct {
	path  string
	value *filter.Value
}

// result is the zero value if the event lacks a field or holds null.
type result struct {
	json json.RawMessage
	// text is a string without its quotes, and otherwise the JSON: 7 and "7" are alike.
	text string
}

func (x expression) eval(e *filter.Event) (r result, err error) {
	if x.value == nil {
		return r, nil
	}
	if r.json, err = x.value.Eval(e); err != nil {
		return result{}, fmt.Errorf("%s: %w", x.path, err)
	}
	r.text = rawjson.Plain(r.json)
	return r, nil
}

func (x expression) required(e *filter.Event) (result, error) {
	r, err := x.eval(e)
	if err == nil && r.text == "" {
		err = fmt.Errorf("%s: it is missing, null or empty", x.path)
	}
	return r, err
}

// label reads a result that names something.
func (x expression) label(e *filter.Event) (result, error) {
	r, err := x.required(e)
	if err == nil {
		err = broker.CheckLabel(x.path+":", r.text)
	}
	return r, err
}

func (x expression) decimal(e *filter.Event) (decimal.Decimal, error) {
	r, err := x.required(e)
	if err != nil {
		return decimal.Decimal{}, err
	}
	d, err := decimal.Parse(r.text)
	if err != nil {
		return d, fmt.Errorf("%s: %w", x.path, err)
	}
	return d, nil
}
