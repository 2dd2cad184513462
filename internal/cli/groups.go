package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/client"
)

func groupsCommand() *cobra.Command {
	f := newFamily("group", "Manage consumer groups", (*client.Client).GroupNames)
	f.add("list", "List the groups and their lag", f.listGroups)
	f.add("describe GROUP", "Show a group's settings, offsets, members and what holds it up", func(ctx context.Context, args []string) error {
		return f.showGroup(f.client.Group(ctx, args[0]))
	})

	addSetGroup(f)

	for verb, short := range map[string]string{"pause": "Stop delivering to a group", "resume": "Deliver to a paused group again"} {
		f.add(verb+" GROUP", short, func(ctx context.Context, args []string) error {
			if _, err := f.client.Group(ctx, args[0]); err != nil { // or a mistyped name would create one
				return err
			}
			return f.showGroup(f.client.SetGroup(ctx, args[0], client.GroupSettings{Paused: new(verb == "pause")}))
		})
	}
	addSeek(f)

	var limit int
	f.add("redrive GROUP", "Hand a group's dead letters back to it", func(ctx context.Context, args []string) error {
		n, err := f.client.RedriveGroup(ctx, args[0], limit)
		if err != nil {
			return err
		}
		return f.show(struct {
			Redriven int `json:"redriven"`
		}{n}, func(t table) { t.row("Handed back " + count(n, "dead letter") + ".") })
	}).Flags().IntVar(&limit, "max", 0, "most dead letters (default all)")

	f.addDelete("Delete a group and its offsets", (*client.Client).DeleteGroup)
	return f.cmd
}

func addSetGroup(f family) {
	var (
		settings client.GroupSettings
		backoff  client.Backoff
		push     client.Push
		noPush   bool
	)
	set := f.add("set GROUP", "Create a group, or change the settings that are given", func(ctx context.Context, args []string) error {
		if backoff != (client.Backoff{}) {
			settings.Backoff = &backoff
		}
		if push != (client.Push{}) || noPush {
			settings.Push = &push
		}
		return f.showGroup(f.client.SetGroup(ctx, args[0], settings))
	})
	set.Aliases = []string{"create"}
	set.Flags().StringSliceVar(&settings.Topics, "topics", nil, "the `topics` to read, between commas")
	optional(set, &settings.Start, "start", "where a new group begins; "+startUsage, parseStart)
	optional(set, &settings.Order, "order", "`what` stays in order: partition, key or none", parseText)
	optional(set, &settings.Lease, "lease", "`duration` until unacknowledged events come again", parseDuration)
	optional(set, &settings.MaxAttempts, "max-attempts", "`number` of failures before a dead letter; 0 for the default", parseCount[int])
	optional(set, &settings.DeadLetter, "dead-letter", "`topic` for dead letters", parseText)
	optional(set, &settings.Filter, "filter", "CEL `expression` that events must match; '' for none", parseText)
	optional(set, &settings.SkipDuplicates, "skip-duplicates", "`duration` within which an id is delivered once; 0s for off", parseDuration)
	durationFlag(set, &backoff.Min, "backoff-min", "`duration` before a failed event first comes again")
	durationFlag(set, &backoff.Max, "backoff-max", "longest `duration` before it comes again")
	set.Flags().StringVar(&push.URL, "push-url", "", "have Weir deliver the events to this `URL`")
	set.Flags().IntVar(&push.Concurrency, "push-concurrency", 0, "most deliveries in flight")
	set.Flags().Func("push-secret-file", "`file` of the whsec_ secret that signs deliveries", func(path string) error {
		secret, err := os.ReadFile(path)
		if push.Secret = strings.TrimSpace(string(secret)); err == nil && push.Secret == "" {
			return errors.New("the file is empty")
		}
		return err
	})
	set.Flags().BoolVar(&noPush, "no-push", false, "stop pushing, so that the group can be polled")
	for _, name := range []string{"push-url", "push-concurrency", "push-secret-file"} {
		set.MarkFlagsMutuallyExclusive("no-push", name)
	}
}

func addSeek(f family) {
	var seek client.Seek
	var at client.Position
	cmd := f.add("seek GROUP", "Move a group to a time, an end or an offset", func(ctx context.Context, args []string) error {
		if seek.To == "" {
			seek.Offsets = []client.Position{at}
		}
		moved, err := f.client.SeekGroup(ctx, args[0], seek)
		if err != nil {
			return err
		}
		if seek.DryRun {
			notef(f.log, "Dry run: nothing was changed.")
		}
		return f.show(moved, func(t table) {
			t.row("TOPIC", "PARTITION", "BEFORE", "AFTER")
			for i, after := range moved.After[:min(len(moved.After), len(moved.Before))] {
				t.row(after.Topic, after.Partition, moved.Before[i].Offset, after.Offset)
			}
		})
	})
	startFlag(cmd, &seek.To, "to", "move every partition")
	cmd.Flags().StringVar(&at.Topic, "topic", "", "move one partition of this topic")
	cmd.Flags().Int32Var(&at.Partition, "partition", 0, "the partition to move")
	cmd.Flags().Int64Var(&at.Offset, "offset", 0, "the next offset to read there")
	cmd.Flags().BoolVar(&seek.DryRun, "dry-run", false, "only show what would change")
	cmd.MarkFlagsRequiredTogether("topic", "partition", "offset")
	cmd.MarkFlagsOneRequired("to", "offset")
	cmd.MarkFlagsMutuallyExclusive("to", "offset")
}

func (s *session) listGroups(ctx context.Context, _ []string) error {
	names, err := s.client.GroupNames(ctx)
	if err != nil {
		return err
	}
	groups := []client.Group{}
	for _, name := range names {
		if group, err := s.client.Group(ctx, name); err == nil {
			groups = append(groups, group)
		} else if client.CodeOf(err) != client.CodeGroupNotFound {
			return err
		}
	}
	return s.show(groups, func(t table) {
		t.row("GROUP", "TOPICS", "ORDER", "LAG", "MEMBERS", "BLOCKED", "PAUSED")
		for _, g := range groups {
			t.row(g.Name, g.Topics, g.Order, g.Lag, len(g.Members), len(g.Blocked), g.Paused)
		}
	})
}

func (s *session) showGroup(g client.Group, err error) error {
	if err != nil {
		return err
	}
	return s.show(g, func(t table) {
		t.row("Group", g.Name)
		t.row("Topics", g.Topics)
		if g.Kafka {
			t.row("Driven by", "Kafka clients")
		}
		t.row("Order", g.Order)
		t.row("Lease", g.Lease)
		t.row("Paused", g.Paused)
		t.row("Backoff", fmt.Sprintf("%v to %v", g.Backoff.Min, g.Backoff.Max))
		t.row("Filter", g.Filter)
		if g.SkipDuplicates > 0 {
			t.row("Skip duplicates", g.SkipDuplicates)
		}
		if g.MaxAttempts > 0 {
			t.row("Max attempts", g.MaxAttempts)
		}
		if g.Push != nil {
			t.row("Push", g.Push.URL)
		}
		t.row("Dead letters", g.DeadLetter)
		t.row("Lag", g.Lag)
		section(t, g.Offsets, []any{"TOPIC", "PARTITION", "COMMITTED", "END", "LAG"},
			func(o client.GroupOffset) { t.row(o.Topic, o.Partition, o.Committed, o.End, o.Lag) })
		section(t, g.Members, []any{"MEMBER", "PARTITIONS", "LAST SEEN"},
			func(m client.Member) { t.row(m.Name, len(m.Partitions), m.LastSeen) })
		section(t, g.Blocked, []any{"BLOCKED", "PARTITION", "OFFSET", "SINCE", "CAUSE", "DETAIL"},
			func(b client.Block) { t.row(b.Topic, b.Partition, b.Offset, b.Since, b.Cause, b.Detail) })
		section(t, g.Gaps, []any{"REMOVED UNREAD", "PARTITION", "FROM", "TO"},
			func(gap client.Gap) { t.row(gap.Topic, gap.Partition, gap.From, gap.To) })
	})
}
