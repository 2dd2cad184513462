package enrich

import (
	"net/url"
	"slices"
	"strings"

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
	Paused bool   `json:"paused,omitempty"`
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

// IsPaused reports whether the enricher is to stand still.
func (d Definition) IsPaused() bool { return d.Paused }

const hidden = "xxxxx"

// Redacted returns a copy that is fit to show.
func (d Definition) Redacted() Definition {
	d.Joins = slices.Clone(d.Joins)
	for i := range d.Joins {
		j := &d.Joins[i]
		if j.SQL != nil {
			j.SQL = &SQLJoin{Postgres: withoutSecrets(j.SQL.Postgres), Query: j.SQL.Query}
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
	Rows map[string]int64 `json:"rows,omitempty"`
}
