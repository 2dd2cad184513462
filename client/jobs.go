package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// Job is what sources, enrichers, alert rules and connectors have in common.
type Job struct {
	Name string `json:"name"`
	// State is "starting", "snapshotting", "streaming", "retrying", "paused" or "failed".
	State string    `json:"state"`
	Since time.Time `json:"since"`
	// Declared means that the job comes from the server's configuration file.
	Declared    bool      `json:"declared"`
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
	// Definition has its secrets hidden, and can be edited and set again. It
	// stays JSON because setting replaces the whole of it, and a struct would
	// silently drop the fields of a newer server.
	Definition json.RawMessage `json:"definition"`
}

// Source captures changes from Postgres.
type Source struct {
	Job
	Slot             string            `json:"slot,omitempty"`
	Publication      string            `json:"publication,omitempty"`
	LSN              string            `json:"lsn,omitempty"`
	Events           int64             `json:"events"`
	Lag              Duration          `json:"lag"`
	LagBytes         int64             `json:"lag_bytes"`
	RetainedWALBytes int64             `json:"retained_wal_bytes"`
	Snapshot         *SnapshotProgress `json:"snapshot,omitempty"`
	// Missed is a stretch of the log that was lost with the slot.
	Missed *LSNInterval `json:"missed,omitempty"`
}

// SnapshotProgress says how far a source has read the existing rows.
type SnapshotProgress struct {
	Table         string `json:"table"`
	Tables        int    `json:"tables"`
	TablesDone    int    `json:"tables_done"`
	Rows          int64  `json:"rows"`
	EstimatedRows int64  `json:"estimated_rows"`
}

// LSNInterval is a stretch of Postgres's write-ahead log.
type LSNInterval struct {
	From string `json:"from_lsn"`
	To   string `json:"to_lsn"`
}

// Enricher joins rows to events, and counts them in windows.
type Enricher struct {
	Job
	Lag          int64 `json:"lag"`
	Enriched     int64 `json:"enriched"`
	Dropped      int64 `json:"dropped"`
	DeadLettered int64 `json:"dead_lettered"`
	// Rows counts the rows held of each table.
	Rows    map[string]int64          `json:"rows,omitempty"`
	Windows map[string]WindowProgress `json:"windows,omitempty"`
}

// WindowProgress describes one window of an enricher.
type WindowProgress struct {
	Entries int64 `json:"entries"`
	// ClosedBefore is the event time up to which it has closed, if it has.
	ClosedBefore time.Time `json:"closed_before,omitzero"`
	// These are the events that it did not count.
	Late       int64 `json:"late"`
	Duplicates int64 `json:"duplicates"`
	Overflowed int64 `json:"overflowed"`
}

// Rule raises alerts.
type Rule struct {
	Job
	Lag              int64 `json:"lag"`
	Alerts           int64 `json:"alerts"`
	Duplicates       int64 `json:"duplicates"`
	DeadLetters      int64 `json:"dead_letters"`
	WithoutThreshold int64 `json:"without_threshold"`
}

// Jobs manages the jobs of one kind: [Source], [Enricher], [Rule] or [Connector].
type Jobs[T any] struct {
	client     *Client
	collection string
}

// Sources manages change capture.
func (c *Client) Sources() Jobs[Source] { return Jobs[Source]{c, "sources"} }

// Enrichers manages enrichment.
func (c *Client) Enrichers() Jobs[Enricher] { return Jobs[Enricher]{c, "enrichers"} }

// Rules manages alert rules.
func (c *Client) Rules() Jobs[Rule] { return Jobs[Rule]{c, "alerts"} }

func (j Jobs[T]) path(name string) string { return route("/v1/%s/%s", j.collection, name) }

// List returns the jobs by name.
func (j Jobs[T]) List(ctx context.Context) ([]T, error) { return list[T](ctx, j.client, j.collection) }

// Get describes one job.
func (j Jobs[T]) Get(ctx context.Context, name string) (T, error) {
	return call[T](ctx, j.client, http.MethodGet, j.path(name), nil, nil)
}

// Set creates a job or replaces its whole definition.
func (j Jobs[T]) Set(ctx context.Context, name string, definition json.RawMessage) (job T, err error) {
	// Sent as it is, so that the server's line numbers are the caller's.
	_, err = j.client.do(ctx, request{method: http.MethodPut, path: j.path(name), body: definition}, &job)
	return job, err
}

// SetPaused pauses or resumes a job.
func (j Jobs[T]) SetPaused(ctx context.Context, name string, paused bool) (T, error) {
	return call[T](ctx, j.client, http.MethodPut, j.path(name), nil, struct {
		Paused bool `json:"paused"`
	}{paused})
}

// Retry starts a job again now, even if it has failed.
func (j Jobs[T]) Retry(ctx context.Context, name string) (T, error) {
	return call[T](ctx, j.client, http.MethodPost, j.path(name)+"/retry", nil, nil)
}

// Delete stops a job and frees what it holds, such as a source's slot.
func (j Jobs[T]) Delete(ctx context.Context, name string) error {
	return j.client.remove(ctx, j.path(name), nil)
}

// CheckSource checks a definition against its database, changes nothing, and
// returns the SQL that an administrator would run to prepare for it.
func (c *Client) CheckSource(ctx context.Context, name string, definition json.RawMessage) ([]string, error) {
	var reply struct{ SQL []string }
	_, err := c.do(ctx, request{method: http.MethodPut, path: c.Sources().path(name), query: url.Values{"dry_run": {"true"}}, body: definition}, &reply)
	return reply.SQL, err
}

// SnapshotSource reads the given tables again, or all of them.
func (c *Client) SnapshotSource(ctx context.Context, name string, tables []string) (Source, error) {
	return call[Source](ctx, c, http.MethodPost, c.Sources().path(name)+"/snapshot", nil, struct {
		Tables []string `json:"tables,omitempty"`
	}{tables})
}
