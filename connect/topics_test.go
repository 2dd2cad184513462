package connect_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/eventweir/weir/client"
)

func (k *kafka) drop(topic string) {
	_, err := k.admin.DeleteTopic(k.t.Context(), topic)
	check(k.t, err)
}

func (w *weir) drop(topic string) { check(w.t, w.DeleteTopic(w.t.Context(), topic)) }

func (k *kafka) truncate(topic string) {
	ends := must(k.admin.ListEndOffsets(k.t.Context(), topic))
	check(k.t, must(k.admin.DeleteRecords(k.t.Context(), ends.Offsets())).Error())
}

func (w *weir) truncate(topic string) {
	time.Sleep(2 * time.Millisecond) // arrivals are kept to the millisecond
	must(w.TruncateTopic(w.t.Context(), topic, time.Now()))
}

func TestTopicsComeAndGo(t *testing.T) {
	inEachDirection(t, func(t *testing.T, l link) {
		for _, topic := range []string{"a.one", "a.private", "b"} {
			l.source.create(topic, 2)
			check(t, l.source.publish(topic, events(topic, 0, 14, 2), nil))
		}
		const naming = `"exclude": ["*.private"], "prefix": "eu.", "rename": {"b": "bee"}`
		l.mirror(`"topics": ["a.*", "later"], ` + naming)
		awaitCopy(t, l.source, "a.one", l.destination, "eu.a.one")
		c := l.host.await("m", func(c client.Connector) bool { return c.Events == 14 && c.State == "streaming" })
		check(t, differs("topics", c.Mirror.Topics, []client.MirroredTopic{
			{Source: "a.one", Copy: "eu.a.one", State: "copying", Events: 14}, {Source: "later", Copy: "eu.later", State: "waiting"},
		}))

		// A topic appears, another grows, and a third is added.
		l.source.create("a.two", 1)
		check(t, l.source.publish("a.two", events("two", 0, 7, 1), nil))
		l.source.create("a.one", 3)
		check(t, l.source.publish("a.one", events("grown", 0, 9, 3), nil))
		l.mirror(`"topics": ["a.*", "b"], ` + naming)
		for topic, name := range map[string]string{"a.one": "eu.a.one", "a.two": "eu.a.two", "b": "bee"} {
			awaitCopy(t, l.source, topic, l.destination, name)
		}

		// One that is removed stands still, and goes on from there when it is added again.
		l.mirror(`"topics": ["a.*"], ` + naming)
		l.host.awaitSurveys("m")
		check(t, l.source.publish("b", events("b", 14, 2, 2), nil))
		l.host.awaitSurveys("m")
		awaitIDs(t, l.destination, "bee", events("b", 0, 14, 2))
		check(t, l.host.Connectors().Delete(t.Context(), "m"))
		l.mirror(`"topics": ["b"], ` + naming)
		awaitCopy(t, l.source, "b", l.destination, "bee")
		if _, err := l.destination.read("eu.a.private"); err == nil {
			t.Error("an excluded topic was copied")
		}
	})
}

func TestBreaksInTheSourceAreReported(t *testing.T) {
	inEachDirection(t, func(t *testing.T, l link) {
		source := l.source.(interface {
			drop(string)
			truncate(string)
		})
		first, taken, next, reborn := events("first", 0, 3, 1), events("taken", 0, 5, 1), events("next", 0, 2, 1), events("reborn", 0, 20, 1)
		l.source.create("t", 1)
		check(t, l.source.publish("t", first, nil))
		l.mirror(`"topics": ["t"]`)
		awaitIDs(t, l.destination, "t", first)

		l.host.pause(true)
		check(t, l.source.publish("t", taken, nil))
		source.truncate("t")
		check(t, l.source.publish("t", next, nil))
		l.host.pause(false)
		awaitIDs(t, l.destination, "t", first, next)
		l.host.await("m", func(c client.Connector) bool {
			return c.Mirror.Missed == 5 && strings.Contains(topicOf(c, "t").Notice, "took 5 offsets from 3 on")
		})
		check(t, l.host.server.Process().AwaitLog("took 5 offsets"))

		source.drop("t")
		l.host.await("m", func(c client.Connector) bool { return topicOf(c, "t").State == "deleted" })
		l.source.create("t", 1)
		check(t, l.source.publish("t", reborn, nil))
		awaitIDs(t, l.destination, "t", first, next, reborn)
		l.host.await("m", func(c client.Connector) bool {
			return c.State == "streaming" && strings.Contains(topicOf(c, "t").Notice, "created again")
		})

		l.destination.(interface{ drop(string) }).drop("t")
		awaitIDs(t, l.destination, "t", reborn)
	})
}

func TestSourceThatIsRestoredIsFollowedFromWhereItDiverged(t *testing.T) {
	t.Parallel()
	source, standby := startLocal(t), startLocal(t)
	kept, lost, after := events("kept", 0, 3, 1), events("lost", 0, 3, 1), events("after", 0, 9, 1)
	source.create("t", 1)
	check(t, source.publish("t", kept, nil))
	var backup bytes.Buffer
	archive := must(source.Backup(t.Context()))
	must(backup.ReadFrom(archive))
	check(t, archive.Close())
	check(t, source.publish("t", lost, nil))
	standby.mirror("m", "from", source, `"topics": ["t"]`)
	awaitIDs(t, standby, "t", kept, lost)

	standby.pause(true)
	source.server.Kill()
	check(t, os.RemoveAll(filepath.Join(source.server.Dir, "weir-data")))
	source.run(&backup, "restore", "-")
	source.server.Restart()
	check(t, source.publish("t", after, nil)) // which takes it past the mirror's position
	standby.pause(false)
	awaitIDs(t, standby, "t", kept, lost, after)
	standby.await("m", func(c client.Connector) bool {
		return strings.Contains(topicOf(c, "t").Notice, "went back from offset 6 to 3")
	})
}

func TestAddingATopicDoesNotPauseTheOthers(t *testing.T) {
	t.Parallel()
	source, destination := startLocal(t), startLocal(t)
	source.create("busy", 16) // so that it has a partition in every lane
	source.create("added", 16)
	check(t, source.publish("added", events("added", 0, 64, 16), nil))
	// While the new topic's copy is being created, the survey can go no further.
	creating, created := make(chan struct{}), make(chan struct{})
	var blocked atomic.Bool
	proxy := destination.front.Config.Handler
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/mirror/topics/added" && blocked.CompareAndSwap(false, true) {
			close(creating)
			<-created
		}
		proxy.ServeHTTP(w, r)
	}))
	defer slow.Close()
	source.mirror("m", "to", &weir{front: slow}, `"topics": ["busy"]`)
	before := source.await("m", func(c client.Connector) bool { return len(c.Mirror.Lanes) == 16 })

	source.mirror("m", "to", &weir{front: slow}, `"topics": ["busy", "added"]`)
	<-creating
	release := time.AfterFunc(20*time.Second, func() { close(created) })
	check(t, source.publish("busy", events("busy", 0, 64, 16), nil))
	awaitCopy(t, source, "busy", destination, "busy")
	if !release.Stop() {
		t.Fatal("the other topic waited for the new one")
	}
	close(created)
	awaitCopy(t, source, "added", destination, "added")
	after := source.awaitSurveys("m")
	check(t, differs("state, since and last error", fmt.Sprint(after.State, after.Since, after.LastError), fmt.Sprint("streaming", before.Since, "")))
	source.pause(true)
}

func TestRefusedEventHoldsOnlyItsPartition(t *testing.T) {
	inEachDirection(t, func(t *testing.T, l link) {
		limit := func(bytes int64) {
			if w, ok := l.destination.(*weir); ok {
				must(w.SetTopic(t.Context(), "t", client.TopicSettings{MaxEventBytes: &bytes}))
				return
			}
			config := kadm.AlterConfig{Name: "max.message.bytes", Value: new(fmt.Sprint(bytes + 16<<10))}
			must(l.destination.(*kafka).admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{config}, "t"))
		}
		l.source.create("t", 17) // the first and the last share a lane
		l.destination.create("t", 17)
		limit(1000)
		all := events("e", 0, 17*4, 17)
		all[34].Value = make([]byte, 40<<10)
		check(t, l.source.publish("t", all, nil))
		l.mirror(`"topics": ["t"]`)
		awaitIDs(t, l.destination, "t", slices.Concat(all[:34], all[35:51], all[52:]))
		l.host.await("m", func(c client.Connector) bool {
			return c.State == "retrying" && c.Mirror.Held == 1 && c.Lag == 2 && strings.Contains(c.LastError, "partition 0: the event at offset 2 is refused")
		})
		limit(1 << 20)
		awaitCopy(t, l.source, "t", l.destination, "t")
		l.host.await("m", func(c client.Connector) bool { return c.State == "streaming" && c.Mirror.Held == 0 })
	})
}

func TestSettingsAndIDsSurviveATripThroughKafka(t *testing.T) {
	t.Parallel()
	k := startKafka(t)
	first, last := startLocal(t), startLocal(t)
	want := must(first.SetTopic(t.Context(), "t", client.TopicSettings{
		Partitions: new(int32(3)), Compact: new(true), Retention: new(client.Duration(36 * time.Hour)), RetentionBytes: new(int64(1 << 30)),
		SegmentBytes: new(int64(2 << 20)), MaxEventBytes: new(int64(3 << 20)), Compression: new("zstd"),
	})).Topic
	odd := []client.Event{
		{ID: "ancient", Key: []byte("k"), Value: []byte("1"), Time: time.Date(1971, 1, 2, 3, 4, 5, 6e6, time.UTC)},
		{ID: "future", Key: []byte("k"), Value: make([]byte, 2<<20), Time: time.Date(9000, 1, 2, 3, 4, 5, 0, time.UTC)},
	}
	check(t, first.publish("t", odd, nil))
	first.mirror("m", "to", k, `"topics": ["t"]`)
	last.mirror("m", "from", k, `"topics": ["*"]`)
	awaitCopy(t, first, "t", last, "t")
	check(t, differs("topics", must(last.Topics(t.Context())), []client.Topic{want}))
	check(t, differs("a retry is a duplicate", must(last.Publish(t.Context(), "t", odd[:1]))[0].Duplicate, true))

	// A record without an id has one that is derived from its position, and keeps that.
	k.create("bare", 1)
	bare := []client.Event{{ToPartition: new(int32(0)), Value: []byte("x")}}
	check(t, k.publish("bare", bare, nil))
	first.mirror("bare", "from", k, `"topics": ["bare"]`)
	last.await("m", func(c client.Connector) bool { return topicOf(c, "bare").Events == 1 })
	if _, copies := awaitCopy(t, last, "bare", first, "bare"); copies[0][0].ID == "" {
		t.Error("the copy has no id")
	}
}
