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
		func(t table, c client.Connector) {
			drawFiles(t, c)
			if c.Mirror != nil {
				drawMirror(t, c.Mirror)
			}
			if c.Postgres != nil {
				drawSink(t, c.Postgres.SinkCounts)
				t.row("Ignored fields", strings.Join(c.Postgres.IgnoredFields, ", "))
			}
			if c.Search != nil {
				drawSink(t, c.Search.SinkCounts)
				t.row("Stale writes", c.Search.Stale)
			}
		}}.family().cmd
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
