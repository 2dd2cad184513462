package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/units"
)

var topicNames = namesOf((*client.Client).Topics, func(t client.Topic) string { return t.Name })

func topicsCommand() *cobra.Command {
	f := newFamily("topic", "Manage topics", topicNames)
	f.add("list", "List the topics", func(ctx context.Context, _ []string) error {
		topics, err := f.client.Topics(ctx)
		if err != nil {
			return err
		}
		return f.show(topics, func(t table) {
			t.row("TOPIC", "PARTITIONS", "RETENTION", "DEDUP WINDOW", "COMPACT")
			for _, topic := range topics {
				t.row(topic.Name, topic.Partitions, topic.Retention, topic.DedupWindow, topic.Compact)
			}
		})
	})
	f.add("describe TOPIC", "Show a topic's settings and offsets", func(ctx context.Context, args []string) error {
		return f.showTopic(f.client.Topic(ctx, args[0]))
	})

	var settings client.TopicSettings
	set := f.add("set TOPIC", "Create a topic, or change the settings that are given", func(ctx context.Context, args []string) error {
		return f.showTopic(f.client.SetTopic(ctx, args[0], settings))
	})
	set.Aliases = []string{"create"}
	optional(set, &settings.Partitions, "partitions", "`number` of partitions, which can only grow", parseCount[int32])
	optional(set, &settings.Retention, "retention", "how long events are kept: a `duration`, or forever", parseDuration)
	optional(set, &settings.RetentionBytes, "retention-bytes", "most `size` of a partition; 0 sets no limit", units.ParseBytes)
	optional(set, &settings.DedupWindow, "dedup-window", "`duration` within which an id is stored once", parseDuration)
	optional(set, &settings.MaxEventBytes, "max-event-bytes", "most `size` of an event", units.ParseBytes)
	optional(set, &settings.SegmentBytes, "segment-bytes", "`size` of a file", units.ParseBytes)
	optional(set, &settings.Compression, "compression", "`codec`: none, gzip, snappy, lz4 or zstd", parseText)
	optional(set, &settings.Subject, "subject", "the schema registry's `subject` that values must fit; \"\" for none", parseText)
	optionalBool(set, &settings.Compact, "compact", "keep only each key's latest event")

	addTruncate(f)
	f.addDelete("Delete a topic, its events and every group's offsets in it", (*client.Client).DeleteTopic)
	return f.cmd
}

func addTruncate(f family) {
	var before *time.Time
	var yes bool
	cmd := f.add("truncate TOPIC", "Remove the events that arrived before a time", func(ctx context.Context, args []string) error {
		deed := fmt.Sprintf("remove the events of topic %q from before %s", args[0], before.UTC().Format(time.RFC3339))
		if err := f.confirm(ctx, yes, deed); err != nil {
			return err
		}
		return f.showTopic(f.client.TruncateTopic(ctx, args[0], *before))
	})
	optional(cmd, &before, "before", "a `time`, or how long ago; 0s removes all", func(text string) (time.Time, error) { return parseTime(text, -1) })
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	_ = cmd.MarkFlagRequired("before") // fails only for a flag that is not defined
}

func (s *session) showTopic(topic client.TopicDetail, err error) error {
	if err != nil {
		return err
	}
	return s.show(topic, func(t table) {
		t.row("Topic", topic.Name)
		t.row("Retention", topic.Retention)
		if topic.RetentionBytes > 0 {
			t.row("Retention bytes", units.FormatBytes(topic.RetentionBytes))
		}
		t.row("Dedup window", topic.DedupWindow)
		if topic.DedupWindowReason != "" {
			t.row("  in effect", topic.EffectiveDedupWindow.String()+": "+topic.DedupWindowReason)
		}
		t.row("Max event bytes", units.FormatBytes(topic.MaxEventBytes))
		t.row("Compression", topic.Compression)
		t.row("Compact", topic.Compact)
		if topic.Subject != "" {
			t.row("Subject", topic.Subject)
		}
		t.row("Bytes on disk", topic.Bytes)
		if len(topic.Offsets) == 0 || topic.Offsets[0].Leader == nil {
			section(t, topic.Offsets, []any{"PARTITION", "START", "END"}, func(p client.PartitionBounds) { t.row(p.Partition, p.Start, p.End) })
			return
		}
		section(t, topic.Offsets, []any{"PARTITION", "START", "END", "LEADER", "REPLICAS", "IN SYNC"}, func(p client.PartitionBounds) {
			t.row(p.Partition, p.Start, p.End, *cmp.Or(p.Leader, new(int32(-1))), fmt.Sprint(p.Replicas), fmt.Sprint(p.InSyncReplicas))
		})
	})
}
