package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/client"
)

func connectorsCommand() *cobra.Command {
	return jobKind[client.Connector]{"connector", "Manage connectors: file sources, sinks and mirrors", (*client.Client).Connectors,
		[]any{"KIND", "EVENTS", "LAG"},
		func(c client.Connector) (client.Job, []any) { return c.Job, []any{c.Kind, c.Events, c.Lag} },
		drawConnector}.family().cmd
}

func drawConnector(t table, c client.Connector) {
	switch {
	case c.Mirror != nil:
		drawMirror(t, c.Mirror)
	case c.File != nil:
		t.row("Following", c.File.Following)
		t.row("Dead letters", c.File.DeadLetters)
		for _, f := range c.File.Files {
			t.row("File "+f.Path, fmt.Sprintf("%d of %d bytes", f.Position, f.Size)+because(f.Problem))
		}
	case c.Archive != nil:
		t.row("Files", c.Archive.Files)
		t.row("Last file", c.Archive.LastFile)
		t.row("Staged events", c.Archive.Staged)
		drawSink(t, c.Archive.SinkCounts)
	case c.Postgres != nil:
		drawSink(t, c.Postgres.SinkCounts)
		t.row("Ignored fields", strings.Join(c.Postgres.IgnoredFields, ", "))
	case c.Search != nil:
		drawSink(t, c.Search.SinkCounts)
		t.row("Stale writes", c.Search.Stale)
	}
}

func drawMirror(t table, m *client.MirrorProgress) {
	t.row("Measured at", m.MeasuredAt)
	for _, topic := range m.Topics {
		t.row("Topic "+topic.Source, fmt.Sprintf("%s to %s, lag %d", topic.State, topic.Copy, topic.Lag)+because(cmp.Or(topic.Problem, topic.Notice)))
	}
	for _, group := range m.Groups {
		t.row("Group "+group.Name, group.State+because(group.Problem))
	}
}

func drawSink(t table, counts client.SinkCounts) {
	t.row("Dead letters", counts.DeadLetters)
	t.row("Missed", counts.Missed)
}

func because(reason string) string {
	if reason == "" {
		return ""
	}
	return ": " + reason
}
