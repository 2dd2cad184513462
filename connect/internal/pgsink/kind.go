// Package pgsink applies change events to a Postgres table, or appends plain
// events to one, exactly once.
//
// A batch is one database transaction, which also advances the sink's row in the
// table weir_sinks. That row holds the checkpoint, and a turn that every write and
// every new owner increments, so a former owner's transaction cannot commit.
//
// Values go to the database as text, and the input function of each column's type reads them.
package pgsink

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/connect/internal/envelope"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/internal/supervise"
)

const admitTimeout = 15 * time.Second

// Kind implements connector.Kind.
type Kind struct{ connector.Env }

// Admit checks the database unless the definition is as before, so a sink can be paused while that is down.
func (k Kind) Admit(ctx context.Context, name string, d Definition, previous *Definition) error {
	if previous == nil || !reflect.DeepEqual(*previous, d) {
		brief, cancel := context.WithTimeout(ctx, admitTimeout)
		defer cancel()
		db, err := open(brief, name, d)
		if err != nil {
			return err
		}
		db.close()
	}
	return sink.Admit(ctx, k.Env, name, d.Input, previous == nil)
}

// Declared keeps the sink's place while its database cannot be reached.
func (k Kind) Declared(ctx context.Context, name string, d Definition) error {
	return sink.Subscribe(ctx, k.Env, name, d.Input)
}

// Run writes until ctx ends.
func (k Kind) Run(ctx context.Context, job *connector.Job[Definition, Progress]) error {
	d := job.Definition
	db, err := open(ctx, job.Name, d)
	if err != nil {
		return err
	}
	defer db.close()
	w := &writer{database: db, warn: job.Warn}
	loop := sink.Loop{
		Env: k.Env, Name: job.Name, Owner: job.Owner, Input: d.Input, Destination: w, Warn: job.Warn,
		Report: func(totals connector.Totals, counts sink.Counts) {
			job.Report(supervise.Streaming, totals, Progress{Counts: counts, IgnoredFields: slices.Clone(w.ignored)})
		},
	}
	if !d.appends() {
		loop.Order = envelope.Rank
	}
	return loop.Run(ctx)
}

// Remove leaves the database alone. A later sink of this name disregards the row in weir_sinks.
func (k Kind) Remove(ctx context.Context, name string, _ Definition) error {
	return sink.Remove(ctx, k.Env, name)
}

// unusable says what must be put right in the database, and which field it concerns.
func unusable(field, format string, args ...any) error {
	return connector.Unusable(field, fmt.Errorf(format, args...))
}
