package supervise

import (
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
)

func TestAFormerOwnerClearsNothingUp(t *testing.T) {
	ctx := t.Context()
	engine, err := local.Open(local.Options{Dir: "data", FS: simdisk.New(1), JournalFileBytes: 1 << 20})
	expect.NoError(t, err)
	defer engine.Close()
	former, err := engine.Own(ctx, "job")
	expect.NoError(t, err)
	present, err := engine.Own(ctx, "job")
	expect.NoError(t, err)
	topic, err := engine.CreateTopic(ctx, "changelog", broker.DefaultTopicConfig())
	expect.NoError(t, err)

	_, err = Fenced(engine, former).Commit(ctx, broker.Commit{State: []broker.State{{Key: "position"}}})
	expect.Code(t, err, broker.CodeFenced)
	expect.Code(t, Fenced(engine, former).DeleteTopic(ctx, topic.ID), broker.CodeFenced)

	expect.NoError(t, Fenced(engine, present).DeleteTopic(ctx, topic.ID))
	_, err = engine.TopicByID(ctx, topic.ID)
	expect.Code(t, err, broker.CodeTopicNotFound)
}
