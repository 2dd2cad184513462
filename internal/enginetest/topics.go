package enginetest

import (
	"time"

	"github.com/eventweir/weir/broker"
)

func topicsAreCreatedChangedAndDeleted(f *fixture) {
	ctx := f.Context()
	id := f.topic("orders", 2)[0].Topic
	f.topic("Orders", 1)
	_, err := f.engine.CreateTopic(ctx, "orders", broker.DefaultTopicConfig())
	f.wantCode(err, broker.CodeTopicExists)

	changed, err := f.engine.UpdateTopic(ctx, id, func(c *broker.TopicConfig) {
		c.Partitions, c.Retention, c.RetentionBytes, c.DedupWindow = 3, broker.Forever, 1<<30, time.Minute
		c.SegmentBytes, c.MaxEventBytes, c.Compression, c.Compact = 1<<20, 999, broker.CompressionZstd, true
	})
	f.must(err)
	keyed := appends(broker.Partition{Topic: id, Index: 2}, "in the new partition")
	keyed[0].Event.Key = []byte("k")
	f.commit(broker.Commit{Appends: keyed})
	f.reopen()
	byName, err := f.engine.Topic(ctx, "orders")
	f.must(err)
	byID, err := f.engine.TopicByID(ctx, id)
	f.must(err)
	if byName != changed || byID != changed || changed.Config.Partitions != 3 {
		f.Fatalf("stored %+v, found %+v by name and %+v by id", changed, byName, byID)
	}

	f.must(f.engine.DeleteTopic(ctx, id))
	f.wantCode(f.engine.DeleteTopic(ctx, id), broker.CodeTopicNotFound)
	f.reopen()
	topics, err := f.engine.Topics(ctx)
	f.must(err)
	for _, topic := range topics {
		if topic.Name == "orders" {
			f.Fatal("the deleted topic is listed")
		}
	}
	_, err = f.engine.Topic(ctx, "Orders")
	f.must(err)
}

func badTopicSettingsAreRefused(f *fixture) {
	id := f.topic("t", 2)[0].Topic
	before, err := f.engine.TopicByID(f.Context(), id)
	f.must(err)
	for _, change := range []func(*broker.TopicConfig){
		func(c *broker.TopicConfig) { c.Partitions = 1 },
		func(c *broker.TopicConfig) { c.Retention = 0 },
		func(c *broker.TopicConfig) { c.SegmentBytes = 1 },
		func(c *broker.TopicConfig) { c.Compression = "zip" },
		func(c *broker.TopicConfig) { c.ReplicationFactor = 99 },
	} {
		_, err := f.engine.UpdateTopic(f.Context(), id, change)
		f.wantCode(err, broker.CodeInvalidConfig)
	}
	if after, err := f.engine.TopicByID(f.Context(), id); err != nil || after != before {
		f.Fatalf("the topic is now %+v, %v", after, err)
	}
}

func recreatedTopicStartsClean(f *fixture) {
	old := f.topic("t", 1)[0]
	f.commit(broker.Commit{Appends: appends(old, "old"), Offsets: []broker.GroupOffset{{Group: "g", Partition: old, Offset: 1}}})
	f.must(f.engine.DeleteTopic(f.Context(), old.Topic))
	fresh := f.topic("t", 1)[0]

	_, err := f.engine.Commit(f.Context(), broker.Commit{Appends: appends(old, "late")})
	f.wantCode(err, broker.CodeTopicNotFound)
	f.commit(broker.Commit{Appends: appends(fresh, "new"), Offsets: []broker.GroupOffset{{Group: "g", Partition: old, Offset: 1}}})
	f.wantValues(broker.Fetch{Partition: fresh}, "new")
	if offsets, err := f.engine.Offsets(f.Context(), "g"); err != nil || len(offsets) != 0 {
		f.Fatalf("the group still has offsets %v, %v", offsets, err)
	}
}

func truncateMovesTheStart(f *fixture) {
	p := f.topic("t", 2)
	f.publish(p[0], "a", "b")
	f.publish(p[1], "c")
	cut := instant()
	kept := f.publish(p[0], "d")
	f.must(f.engine.Truncate(f.Context(), p[0].Topic, cut))
	f.reopen()

	f.wantValues(broker.Fetch{Partition: p[0]}, "d")
	bounds, err := f.engine.Bounds(f.Context(), p[0].Topic)
	f.must(err)
	if bounds[0].Start != kept[0].Offset || bounds[1].Start != bounds[1].End || bounds[1].End == 0 {
		f.Fatalf("bounds are %+v", bounds)
	}
	if next := f.publish(p[1], "e"); next[0].Offset < bounds[1].End {
		f.Fatalf("an emptied partition reused offset %d", next[0].Offset)
	}
}

func internalTopicsAreTopics(f *fixture) {
	const name = "__weir.processed.g"
	p := f.topic(name, 1)[0]
	f.publish(p, "a")
	f.reopen()
	topics, err := f.engine.Topics(f.Context())
	if err != nil || len(topics) != 1 || topics[0].Name != name || topics[0].ID != p.Topic {
		f.Fatalf("the topics are %+v, %v", topics, err)
	}
	f.wantValues(broker.Fetch{Partition: p}, "a")
}
