// Package search keeps an Elasticsearch or OpenSearch index in step with topics,
// through the bulk API.
//
// Writes are made at least once. Each carries an external version, so one that is
// repeated, or that a paused former owner makes late, cannot undo a later one.
package search

import (
	"context"
	"net/url"
	"reflect"
	"time"

	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/connect/internal/envelope"
	"github.com/eventweir/weir/connect/internal/sink"
	"github.com/eventweir/weir/internal/supervise"
)

const (
	admitTimeout                  = 15 * time.Second
	maxBatchEvents, maxBatchBytes = 2_000, 5 << 20
)

// Kind implements connector.Kind.
type Kind struct{ connector.Env }

// Admit contacts the server unless the definition is as before, so a sink can be paused while that is down.
func (k Kind) Admit(ctx context.Context, name string, d Definition, previous *Definition) error {
	if previous == nil || !reflect.DeepEqual(*previous, d) {
		if err := k.check(ctx, d); err != nil {
			return err
		}
	}
	return sink.Admit(ctx, k.Env, name, d.Input, previous == nil)
}

func (k Kind) check(ctx context.Context, d Definition) error {
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	u, _ := url.Parse(d.URL) // it is valid
	if err := k.Guard.CheckHost(ctx, u.Hostname()); err != nil {
		return supervise.Invalid("url", "%v", err)
	}
	s, err := newServer(d, k.Guard)
	if err != nil {
		return err
	}
	defer s.client.Close()
	if err := s.check(ctx); err != nil {
		return connector.Unusable("url", err)
	}
	return nil
}

// Declared keeps the sink's place while its server cannot be reached.
func (k Kind) Declared(ctx context.Context, name string, d Definition) error {
	return sink.Subscribe(ctx, k.Env, name, d.Input)
}

// Run writes until ctx ends.
func (k Kind) Run(ctx context.Context, job *connector.Job[Definition, Progress]) error {
	d := job.Definition
	s, err := newServer(d, k.Guard)
	if err != nil {
		return err
	}
	defer s.client.Close()
	w := &writer{server: s, changes: d.Mode == modeChanges}
	loop := sink.Loop{
		Env: k.Env, Name: job.Name, Input: d.Input, Destination: w, MaxEvents: maxBatchEvents, MaxBytes: maxBatchBytes, Warn: job.Warn,
		Report: func(totals connector.Totals, counts sink.Counts) {
			job.Report(supervise.Streaming, totals, Progress{Counts: counts, Stale: w.stale})
		},
	}
	if w.changes && len(d.Topics) == 1 { // the server soon forgets a delete's version, so order matters too
		loop.Order = envelope.Rank
	}
	return loop.Run(ctx)
}

// Remove leaves the index alone.
func (k Kind) Remove(ctx context.Context, name string, _ Definition) error {
	return sink.Remove(ctx, k.Env, name)
}
