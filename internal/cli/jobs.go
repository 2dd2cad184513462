package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/client"
)

// jobKind is what tells sources, enrichers, alert rules and connectors apart.
type jobKind[T any] struct {
	noun, short string
	jobs        func(*client.Client) client.Jobs[T]
	headings    []any
	// split returns the common part of a job, and its cells under headings.
	split func(T) (client.Job, []any)
	// details adds rows to the description of one job.
	details func(table, T)
}

func sourcesCommand() *cobra.Command {
	kind := jobKind[client.Source]{"source", "Manage change capture from Postgres", (*client.Client).Sources,
		[]any{"EVENTS", "LAG", "RETAINED WAL BYTES"},
		func(s client.Source) (client.Job, []any) { return s.Job, []any{s.Events, s.Lag, s.RetainedWALBytes} },
		drawSource}
	f := kind.family()
	var tables []string
	f.add("snapshot SOURCE", "Read a source's tables again", func(ctx context.Context, args []string) error {
		return kind.show(f)(f.client.SnapshotSource(ctx, args[0], tables))
	}).Flags().StringSliceVar(&tables, "tables", nil, "the `tables` to read (default all)")
	f.add("check SOURCE FILE", "Check a definition, and print the SQL that prepares its database", func(ctx context.Context, args []string) error {
		definition, err := f.readDefinition(args[1])
		if err != nil {
			return err
		}
		statements, err := f.client.CheckSource(ctx, args[0], definition)
		if err != nil {
			return err
		}
		sql := cmp.Or(strings.Join(statements, "\n"), "-- The database is ready; there is nothing to run.")
		return f.show(statements, func(t table) { notef(t.cells, "%s", sql) })
	})
	return f.cmd
}

func drawSource(t table, s client.Source) {
	t.row("Slot", s.Slot)
	if p := s.Snapshot; p != nil {
		t.row("Snapshot", fmt.Sprintf("%d of %d tables, %d of about %d rows; reading %s", p.TablesDone, p.Tables, p.Rows, p.EstimatedRows, p.Table))
	}
	if s.Missed != nil {
		t.row("Missed changes", fmt.Sprintf("from LSN %s to %s", s.Missed.From, s.Missed.To))
	}
}

func enrichersCommand() *cobra.Command {
	return jobKind[client.Enricher]{"enricher", "Manage enrichers, which join rows to events and count them in windows", (*client.Client).Enrichers,
		[]any{"LAG", "ENRICHED", "DROPPED", "DEAD LETTERS"},
		func(e client.Enricher) (client.Job, []any) {
			return e.Job, []any{e.Lag, e.Enriched, e.Dropped, e.DeadLettered}
		},
		func(t table, e client.Enricher) {
			for _, name := range slices.Sorted(maps.Keys(e.Rows)) {
				t.row("Rows of "+name, e.Rows[name])
			}
			for _, name := range slices.Sorted(maps.Keys(e.Windows)) {
				w := e.Windows[name]
				t.row("Window "+name, fmt.Sprintf("%d entries; not counted: %d late, %d duplicate, %d overflowed", w.Entries, w.Late, w.Duplicates, w.Overflowed))
				t.row("  closed before", w.ClosedBefore)
			}
		}}.family().cmd
}

func alertsCommand() *cobra.Command {
	return jobKind[client.Rule]{"alert", "Manage alert rules", (*client.Client).Rules,
		[]any{"LAG", "ALERTS", "DEAD LETTERS"},
		func(r client.Rule) (client.Job, []any) { return r.Job, []any{r.Lag, r.Alerts, r.DeadLetters} },
		func(t table, r client.Rule) {
			t.row("Duplicates", r.Duplicates)
			t.row("Without threshold", r.WithoutThreshold)
		}}.family().cmd
}

func (k jobKind[T]) family() family {
	list := func(c *client.Client, ctx context.Context) ([]T, error) { return k.jobs(c).List(ctx) }
	f := newFamily(k.noun, k.short, namesOf(list, func(v T) string { job, _ := k.split(v); return job.Name }))
	name, show := " "+strings.ToUpper(k.noun), k.show(f)
	f.add("list", "List them, with state and progress", func(ctx context.Context, _ []string) error {
		all, err := list(f.client, ctx)
		if err != nil {
			return err
		}
		return f.show(all, func(t table) { k.draw(t, all...) })
	})
	f.add("describe"+name, "Show state, last error and definition", func(ctx context.Context, args []string) error {
		return show(k.jobs(f.client).Get(ctx, args[0]))
	})
	f.add("set"+name+" FILE", "Create or replace one from a JSON definition; - is standard input", func(ctx context.Context, args []string) error {
		definition, err := f.readDefinition(args[1])
		if err != nil {
			return err
		}
		return show(k.jobs(f.client).Set(ctx, args[0], definition))
	}).Aliases = []string{"create"}
	for verb, short := range map[string]string{"pause": "Stop one, keeping its place", "resume": "Go on after a pause"} {
		f.add(verb+name, short, func(ctx context.Context, args []string) error {
			return show(k.jobs(f.client).SetPaused(ctx, args[0], verb == "pause"))
		})
	}
	f.add("retry"+name, "Start one again now, even if it has failed", func(ctx context.Context, args []string) error {
		return show(k.jobs(f.client).Retry(ctx, args[0]))
	})
	f.addDelete("Stop one and free what it holds", func(c *client.Client, ctx context.Context, name string) error { return k.jobs(c).Delete(ctx, name) })
	return f
}

func (k jobKind[T]) draw(t table, all ...T) {
	t.row(append([]any{strings.ToUpper(k.noun), "STATE", "SINCE"}, k.headings...)...)
	for _, v := range all {
		job, cells := k.split(v)
		t.row(append([]any{job.Name, job.State, job.Since}, cells...)...)
	}
}

func (k jobKind[T]) show(f family) func(T, error) error {
	return func(v T, err error) error {
		if err != nil {
			return err
		}
		return f.show(v, func(t table) {
			job, _ := k.split(v)
			k.draw(t, v)
			t.row()
			k.details(t, v)
			t.row("Last error", job.LastError)
			t.row("Last error at", job.LastErrorAt)
			t.row("Definition", string(job.Definition))
		})
	}
}

func (s *session) readDefinition(path string) (json.RawMessage, error) {
	const maxBytes = 1 << 20 // the server's limit
	in := s.in
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	data, err := io.ReadAll(io.LimitReader(in, maxBytes+1))
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s is larger than the 1MiB that a definition may have", path)
	}
	return data, err
}
