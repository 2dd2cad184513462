package alerts

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/eventweir/weir/alerts/internal/decimal"
	"github.com/eventweir/weir/alerts/internal/totals"
	"github.com/eventweir/weir/internal/filter"
)

// countUnit is the currency under which a rule that has none keeps thresholds.
const countUnit = "count"

// measure is what a rule compares with a threshold.
type measure struct {
	value  decimal.Decimal
	window *totals.Totals // nil for a single transaction
}

// measure returns nil for an event that its rule's window did not count.
func (r *rule) measure(event *filter.Event, windows json.RawMessage) (*measure, error) {
	if r.windowName == "" {
		amount, err := r.amount.decimal(event)
		return &measure{value: amount}, err
	}
	var t totals.Totals
	if json.Unmarshal(r.parser.Object(windows).Get(r.windowName), &t) != nil {
		return nil, fmt.Errorf("the event has no window %q; the input must come from an enricher that has it", r.windowName)
	}
	if t.Count == 0 {
		return nil, nil
	}
	text := t.Sum
	if r.counts {
		text = strconv.FormatInt(t.Count, 10)
	} else if text == "" {
		return nil, fmt.Errorf("total: window %q has no sum; give it one in the enricher", r.windowName)
	}
	value, err := decimal.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("total: %w", err)
	}
	return &measure{value: value, window: &t}, nil
}

// alerts reports whether a transaction is at its threshold, or a window beyond it.
func (m *measure) alerts(threshold decimal.Decimal) bool {
	if m.window == nil {
		return m.value.Reaches(threshold)
	}
	return m.value.Exceeds(threshold)
}

// occasion is what alerts once: a transaction, or a window's passing of one threshold.
func (m *measure) occasion(businessID, customer, currency string, threshold decimal.Decimal) string {
	if m.window == nil {
		return businessID
	}
	key := strings.ReplaceAll(string(m.window.Key), `"`, "") // 7 and "7" are one key
	return fmt.Sprintf("%q %q %q %d %s", customer, currency, key, m.window.Since.UnixMilli(), threshold.TrimmedLike(decimal.Decimal{}))
}
