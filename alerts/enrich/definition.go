package enrich

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/units"
)

// Definition is an enricher's settings.
type Definition struct {
	Input  string `json:"input"`
	Output string `json:"output"`
	// Start is where a new enricher begins: "earliest" (the default) or "latest".
	// Either way its tables are built from all of the input.
	Start string `json:"start,omitempty"`
	// Filter is a CEL condition that selects the events to enrich; empty selects all.
	Filter string `json:"filter,omitempty"`
	Joins  []Join `json:"joins,omitempty"`
	// Windows count the events, after the joins.
	Windows []Window `json:"windows,omitempty"`
	Paused  bool     `json:"paused,omitempty"`
}

// Join attaches one row to an event. It has one of Table, Topic, SQL and HTTP.
type Join struct {
	Name string `json:"name"`
	// Key is a CEL expression, which sees the earlier joins under value.joins. A
	// list is a composite key.
	Key string `json:"key"`
	// Table is a table, as "schema.table", whose changes arrive in the input.
	Table string `json:"table,omitempty"`
	// Topic is a compacted topic.
	Topic   string    `json:"topic,omitempty"`
	SQL     *SQLJoin  `json:"sql,omitempty"`
	HTTP    *HTTPJoin `json:"http,omitempty"`
	Missing Missing   `json:"missing,omitempty"`
	// Timeout bounds one attempt at an SQL or HTTP lookup. The default is 5s.
	Timeout units.Duration `json:"timeout,omitempty,omitzero"`
	// Retries is how often a failed lookup is repeated. The default is 3.
	Retries *int `json:"retries,omitempty"`
}

// SQLJoin looks a row up in Postgres.
type SQLJoin struct {
	Postgres string `json:"postgres"`
	// Query gives at most one row. The key is $1, and a composite one $1, $2 and so on.
	Query string `json:"query"`
}

// HTTPJoin looks a JSON value up with a GET.
type HTTPJoin struct {
	// URL has one {key}, in its path or query, for each part of the key.
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers,omitempty"`
}

// Missing says what becomes of an event for which a join finds no row.
type Missing string

// The choices. The empty one is MissingNull.
const (
	MissingNull       Missing = "null"
	MissingDeadLetter Missing = "dead_letter"
	MissingDrop       Missing = "drop"
)

// Window attaches to an event the count and sum of those around it that share
// its key. It has one of Tumbling, Sliding and Session. A change to anything but
// Grace, Late and MaxEntries starts it empty.
type Window struct {
	Name string `json:"name"`
	// Filter is a CEL condition that selects the events to count; empty selects all.
	Filter string `json:"filter,omitempty"`
	// Key is a CEL expression, which sees the joins. A list is a composite key.
	Key string `json:"key"`
	// Sum is a CEL expression for the decimal to add up.
	Sum string `json:"sum,omitempty"`
	// Time is a CEL expression for RFC 3339 or Unix milliseconds. The default is the event's time.
	Time string `json:"time,omitempty"`
	// ID is a CEL expression for a business id, which is then counted once for its key.
	ID string `json:"id,omitempty"`

	// Tumbling is the length of windows that follow one another.
	Tumbling units.Duration `json:"tumbling,omitempty,omitzero"`
	// Sliding is the length of a window that ends at each event.
	Sliding units.Duration `json:"sliding,omitempty,omitzero"`
	// Session is the silence that ends a window.
	Session units.Duration `json:"session,omitempty,omitzero"`
	// Zone is the time zone of tumbling days and of the times in results. The default is UTC.
	Zone string `json:"zone,omitempty"`

	// Grace is how far out of order an event may be. The default is 1m.
	Grace *units.Duration `json:"grace,omitempty"`
	Late  Late            `json:"late,omitempty"`
	// MaxEntries bounds what the window holds. The default is 1,000,000.
	MaxEntries int `json:"max_entries,omitempty,omitzero"`
}

// Late says what becomes of an event that comes after its window has closed.
type Late string

// The choices. The empty one is LateDeadLetter.
const (
	LateDeadLetter Late = "dead_letter"
	LateMark       Late = "mark"
)

// IsPaused reports whether the enricher is to stand still.
func (d Definition) IsPaused() bool { return d.Paused }

const hidden = "xxxxx"

// Redacted returns a copy that is fit to show.
func (d Definition) Redacted() Definition {
	d.Joins = slices.Clone(d.Joins)
	for i := range d.Joins {
		j := &d.Joins[i]
		if j.SQL != nil {
			j.SQL = &SQLJoin{Postgres: pgclient.Redact(j.SQL.Postgres), Query: j.SQL.Query}
		}
		if j.HTTP != nil {
			headers := make(map[string]string, len(j.HTTP.Headers))
			for name := range j.HTTP.Headers {
				headers[name] = hidden
			}
			j.HTTP = &HTTPJoin{URL: withoutSecrets(j.HTTP.URL), Headers: headers}
		}
	}
	return d
}

// withoutSecrets hides a URL's user and query, and all of any other text.
func withoutSecrets(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User == nil && strings.Contains(address, "@") || strings.Contains(u.Path, "@") {
		return hidden
	}
	shown := u.Scheme + "://"
	if u.User != nil {
		shown += hidden + "@"
	}
	if shown += u.Host + u.Path; u.RawQuery != "" {
		shown += "?" + hidden
	}
	return shown
}

// Progress says how far an enricher has come.
type Progress struct {
	// Lag is the number of input events that it has yet to finish.
	Lag int64 `json:"lag"`
	// The counts are of events since the enricher last started.
	Enriched     int64 `json:"enriched"`
	Dropped      int64 `json:"dropped"`
	DeadLettered int64 `json:"dead_lettered"`
	// Rows is the size of each joined table.
	Rows    map[string]int64          `json:"rows,omitempty"`
	Windows map[string]WindowProgress `json:"windows,omitempty"`
}

// WindowProgress describes one window.
type WindowProgress struct {
	// Entries is how much it holds, of its max_entries.
	Entries int64 `json:"entries"`
	// ClosedBefore is the event time up to which it has closed, for every partition.
	ClosedBefore time.Time `json:"closed_before,omitempty,omitzero"`
	// These are the events that it has not counted since the enricher last started.
	Late       int64 `json:"late"`
	Duplicates int64 `json:"duplicates"`
	Overflowed int64 `json:"overflowed"`
}
