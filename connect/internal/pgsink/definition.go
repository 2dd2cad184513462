package pgsink

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/supervise"
)

const modeChanges, modeAppend = "changes", "append"

// Definition is a Postgres sink's settings.
type Definition struct {
	sink.Input
	// A connection string, as a URL or as keywords.
	URL   string `json:"url" example:"postgres://weir:secret@replica/shop"`
	Table string `json:"table" example:"public.orders"`
	// Whether to apply change events, the default, or to add a row for each event.
	Mode string `json:"mode,omitempty" enums:"changes,append"`
	// The columns by which changes find their row. The default is the primary key.
	Key []string `json:"key,omitempty"`
	// Whose changes to take from a topic that tables share. The default is table.
	SourceTable string `json:"source_table,omitempty"`
	// From a column to the part of the event that is appended to it: id, type, time, key, value, topic, partition or offset.
	Columns map[string]string `json:"columns,omitempty"`
}

// Progress says what a Postgres sink could not store.
type Progress struct {
	sink.Counts
	// Fields that it has met since it started, and for which the table has no column.
	IgnoredFields []string `json:"ignored_fields,omitempty"`
}

func (d Definition) appends() bool { return d.Mode == modeAppend }

// table and sourceTable need a valid definition.
func (d Definition) table() pgclient.Name {
	name, _ := pgclient.ParseName(d.Table)
	return name
}

func (d Definition) sourceTable() pgclient.Name {
	name, _ := pgclient.ParseName(cmp.Or(d.SourceTable, d.Table))
	return name
}

// Redacted returns a copy that is fit to show.
func (d Definition) Redacted() Definition {
	d.URL = pgclient.Redact(d.URL)
	return d
}

// Validate finds the mistakes that need no I/O.
func (d Definition) Validate() error {
	if err := d.Input.Validate(); err != nil {
		return err
	}
	if d.URL == "" {
		return supervise.Invalid("url", "name the database, as in postgres://user:password@host:5432/database")
	}
	if err := pgclient.CheckDSN(d.URL); err != nil {
		return supervise.Invalid("url", "%v", err)
	}
	if _, err := pgclient.ParseName(d.Table); err != nil {
		return supervise.Invalid("table", "%v", err)
	}
	if _, err := pgclient.ParseName(cmp.Or(d.SourceTable, d.Table)); err != nil {
		return supervise.Invalid("source_table", "%v", err)
	}
	switch {
	case d.Mode != "" && d.Mode != modeChanges && !d.appends():
		return supervise.Invalid("mode", "it is %.40q; use changes or append", d.Mode)
	case d.appends() && (len(d.Key) > 0 || d.SourceTable != ""):
		return supervise.Invalid("mode", `"key" and "source_table" are for changes, and appending has no use for them`)
	case !d.appends() && len(d.Columns) > 0:
		return supervise.Invalid("columns", `that needs "mode": "append"; changes go to the columns that they name`)
	case !d.appends() && len(d.Topics) > 1:
		return supervise.Invalid("topics", "a table follows the changes of one topic; make a sink for each")
	}
	for _, column := range slices.Sorted(maps.Keys(d.Columns)) {
		if parts[d.Columns[column]] == nil {
			return supervise.Invalid("columns."+column, "%.40q is not a part of an event; use one of %s",
				d.Columns[column], strings.Join(slices.Sorted(maps.Keys(parts)), ", "))
		}
	}
	return nil
}
