package connect_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eventweir/weir/client"
)

func (w *weir) setSink(name, kind, url, fields string) error {
	_, err := w.Connectors().Set(w.t.Context(), name, fmt.Appendf(nil, `{%q: {"url": %q, %s}}`, kind, url, fields))
	return err
}

// send publishes values to the topic "t", each after its key and a space. A key alone is a tombstone.
func (w *weir) send(keyed ...string) {
	w.t.Helper()
	var events []client.Event
	for _, text := range keyed {
		key, value, has := strings.Cut(text, " ")
		e := client.Event{Key: []byte(key)}
		if header, captured := strings.CutPrefix(value, "weir_delete:"); captured {
			e.Headers = []client.Header{{Name: "weir_delete", Value: []byte(header)}}
		} else if has {
			e.Value = []byte(value)
		}
		events = append(events, e)
	}
	check(w.t, w.publish("t", events, nil))
}

// awaitSink waits until a sink has carried and dead-lettered so many events, and has none waiting.
func (w *weir) awaitSink(name string, events, dead int64) (c client.Connector) {
	w.t.Helper()
	eventually(w.t, func() (err error) {
		var counts client.SinkCounts
		if c, err = w.Connectors().Get(w.t.Context(), name); c.Postgres != nil {
			counts = c.Postgres.SinkCounts
		} else if c.Search != nil {
			counts = c.Search.SinkCounts
		}
		return differs(fmt.Sprint("events, dead letters and lag, after ", c.LastError, err), []int64{c.Events, counts.DeadLetters, c.Lag}, []int64{events, dead, 0})
	})
	return c
}

// expectDead checks that the dead letters of the sink "s" have, in order, reasons with these texts.
func (w *weir) expectDead(reasons ...string) {
	w.t.Helper()
	letters := slices.Concat(must(w.read("connector.s.dead"))...)
	check(w.t, differs("dead letters", len(letters), len(reasons)))
	for i, letter := range letters {
		reason := letter.Headers[slices.IndexFunc(letter.Headers, func(h client.Header) bool { return h.Name == "weir_dead_reason" })].Value
		if !strings.Contains(string(reason), reasons[i]) {
			w.t.Errorf("dead letter %d has the reason %q, want %q in it", i, reason, reasons[i])
		}
	}
}

// change returns a change event as send takes it.
func change(key, op string, lsn int, rest string) string {
	return fmt.Sprintf(`%s {"op":%q,%s,"source":{"txId":1,"lsn":%d,"seq":0}}`, key, op, rest, lsn)
}

// tombstone returns a captured tombstone as send takes it.
func tombstone(key string, lsn int, columns string) string {
	return strings.Replace(change(key, "d", lsn, `"before":`+columns), " ", " weir_delete:", 1)
}

// seekSink moves the sink "s" in the first partition of the topic "t".
func (w *weir) seekSink(offset int64) {
	must(w.SeekGroup(w.t.Context(), "connector.s", client.Seek{Offsets: []client.Position{{Topic: "t", Offset: offset}}}))
}
