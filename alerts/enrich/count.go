package enrich

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/eventweir/weir/alerts/enrich/internal/window"
	"github.com/eventweir/weir/alerts/internal/decimal"
	"github.com/eventweir/weir/alerts/internal/rawjson"
	"github.com/eventweir/weir/alerts/internal/totals"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/filter"
)

// The years 1000 to 9990, in Unix milliseconds. Any window of theirs can be written in RFC 3339.
const minEventTime, maxEventTime = -30_610_224_000_000, 253_086_768_000_000

// entrant is an event as one window sees it.
type entrant struct {
	window.Event
	key      []byte // nil if the window's filter leaves the event out
	verdict  window.Verdict
	replayed bool // the group was moved back over it
}

// pass must see every event of a batch. It returns one entrant for each window.
func (ws *windows) pass(e *groups.Event) []entrant {
	entrants := make([]entrant, len(ws.all))
	for i, w := range ws.all {
		entrants[i].replayed = !e.Redriven && !w.state.Pass(e.Partition, e.Offset, e.Received)
	}
	return entrants
}

// withWindows counts an event. A badEvent is counted in no window,
// so that a redrive counts it once.
func (b *batch) withWindows(e *groups.Event, value rawjson.Object, subject *filter.Event, entrants []entrant) (rawjson.Object, error) {
	results, err := b.attached(value, totals.Member)
	if err != nil {
		return nil, err
	}
	all := b.windows.all
	isSnapshot := string(value.Get("op")) == `"r"` && value.Get("source") != nil
	for i, w := range all {
		n := &entrants[i]
		n.Event = window.Event{Time: e.Time, Arrived: e.Received, Partition: e.Partition, Unordered: isSnapshot || e.Redriven}
		if err := w.read(&b.parser, subject, n); err != nil {
			return nil, badEventf("window %q: %w", w.Name, err)
		}
	}
	var refusal error
	for i := range all {
		if err := all[i].judge(&entrants[i]); err != nil {
			refusal = cmp.Or(refusal, badEventf("window %q: %w", all[i].Name, err))
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	for i := range all {
		results = results.With(all[i].Name, all[i].add(&entrants[i]))
	}
	return value.With(totals.Member, results.Encode()), nil
}

func (w *windowPlan) read(p *rawjson.Parser, subject *filter.Event, n *entrant) (err error) {
	if w.filter != nil {
		if selected, err := w.filter.Matches(subject); err != nil {
			return fmt.Errorf("filter: %w", err)
		} else if !selected {
			return nil
		}
	}
	field := func(name string, expression *filter.Value, take func(result []byte) error) {
		if expression == nil || err != nil {
			return
		}
		var result []byte
		if result, err = expression.Eval(subject); err == nil && result == nil {
			err = errors.New("it is missing or null")
		} else if err == nil {
			err = take(result)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	}
	field("key", w.key, func(result []byte) (err error) { n.key = result; n.Key, err = identity(p, result); return err })
	field("id", w.id, func(result []byte) (err error) { n.ID, err = identity(p, result); return err })
	field("sum", w.sum, func(result []byte) (err error) {
		n.Amount, err = decimal.ParseAddend(rawjson.Plain(result))
		return err
	})
	field("time", w.time, func(result []byte) (err error) { n.Time, err = parseTime(result); return err })
	if ms := n.Time.UnixMilli(); err == nil && (ms < minEventTime || ms > maxEventTime) {
		return errors.New("time: it is outside the years 1000 to 9990; a number counts milliseconds since 1970")
	}
	return err
}

// identity makes 7 and "7" alike, in a list too.
func identity(p *rawjson.Parser, result []byte) (string, error) {
	parts := keyParts(p, result)
	if parts == nil {
		return "", fmt.Errorf("a part of %.200s is null", result)
	}
	var text []byte
	for _, part := range parts {
		text = strconv.AppendQuote(text, part)
	}
	return string(text), nil
}

func parseTime(result []byte) (time.Time, error) {
	if ms, err := strconv.ParseInt(string(result), 10, 64); err == nil {
		return time.UnixMilli(ms), nil
	}
	t, err := time.Parse(time.RFC3339, rawjson.Plain(result))
	if err != nil {
		return t, fmt.Errorf(`%.60s is neither a time such as "2026-03-01T09:30:00Z" nor whole milliseconds since 1970`, result)
	}
	return t, nil
}

// judge returns why the event is to be dead-lettered, if it is.
func (w *openWindow) judge(n *entrant) error {
	switch {
	case n.key == nil:
		return nil
	case n.replayed:
		n.verdict = window.Duplicate
		return nil
	}
	show := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	switch n.verdict = w.state.Judge(n.Event); n.verdict {
	case window.Late:
		if w.pending.Late++; w.Late != LateMark {
			return fmt.Errorf("the event is late: its time is %s, and all before %s is closed; allow for more with grace",
				show(n.Time), show(w.state.ClosedFor(n.Partition)))
		}
	case window.Ahead:
		return fmt.Errorf("the event's time, %s, is more than a day after its arrival", show(n.Time))
	case window.Full:
		w.pending.Overflowed++
		return fmt.Errorf("it is full, with max_entries at %d; raise that, or shorten the window or its grace", w.spec.MaxEntries)
	case window.KeyFull:
		w.pending.Overflowed++
		return fmt.Errorf("the key %.200s holds %d entries, the limit; shorten the window or its grace, or make it tumbling", n.key, window.MaxKeyEntries)
	}
	return nil
}

// add returns the window's member of the output.
func (w *openWindow) add(n *entrant) []byte {
	if n.key == nil {
		return nil
	}
	result := totals.Totals{Key: n.key, Late: n.verdict == window.Late, Duplicate: n.verdict == window.Duplicate}
	switch n.verdict {
	case window.Duplicate:
		w.pending.Duplicates++
	case window.Countable:
		t := w.state.Add(n.Event)
		if result.Start, result.End, result.Since, result.Count = t.Start, t.End, t.Since, t.Count; w.sum != nil {
			result.Sum = t.Sum.String()
		}
	}
	text, _ := json.Marshal(result) // the key is JSON, and the years have four digits
	return text
}
