package groups

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/clock"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
)

// fixture is a coordinator on the real engine, with a simulated disk and clock.
// Its group is "g" and its topic "t".
type fixture struct {
	*testing.T
	*Coordinator
	disk   *simdisk.Disk
	clock  clock.Clock
	spy    *spy
	router *broker.Router
}

// spy counts reads, and lets a test stand in the way of reads and commits.
type spy struct {
	broker.Engine
	reads    atomic.Int64
	onCommit atomic.Pointer[func(broker.Commit) error]
	onFetch  atomic.Pointer[func(broker.Fetch) error]
}

func (s *spy) Bounds(ctx context.Context, id broker.TopicID) ([]broker.Bounds, error) {
	s.reads.Add(1)
	return s.Engine.Bounds(ctx, id)
}

func (s *spy) Fetch(ctx context.Context, f broker.Fetch) (broker.Fetched, error) {
	s.reads.Add(1)
	if hook := s.onFetch.Load(); hook != nil {
		if err := (*hook)(f); err != nil {
			return broker.Fetched{}, err
		}
	}
	return s.Engine.Fetch(ctx, f)
}

func (s *spy) Commit(ctx context.Context, c broker.Commit) ([]broker.Placement, error) {
	if hook := s.onCommit.Load(); hook != nil {
		if err := (*hook)(c); err != nil {
			return nil, err
		}
	}
	return s.Engine.Commit(ctx, c)
}

func scenario(t *testing.T, partitions int32, play func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, disk: simdisk.New(1)}
		f.open(partitions)
		defer f.close()
		play(f)
	})
}

func (f *fixture) open(partitions int32) {
	store, err := local.Open(local.Options{Dir: "data", FS: f.disk, JournalFileBytes: 1 << 20})
	f.must(err)
	cache, err := dedup.New(f.Context(), store, dedup.Options{})
	f.must(err)
	f.spy = &spy{Engine: cache}
	config := broker.DefaultTopicConfig()
	config.Partitions, config.DedupWindow = partitions, 0
	f.router = broker.NewRouter(f.spy, config, true)
	f.Coordinator, err = Open(f.Context(), f.spy, Options{Seen: cache.Contains, Clock: f.clock})
	f.must(err)
}

func (f *fixture) close() {
	f.Close()
	_ = f.spy.Close() // its disk may be dead
}

func (f *fixture) powerCut() {
	synctest.Wait()
	f.disk = f.disk.Reboot()
	f.close()
	f.open(f.router.Defaults().Partitions)
}

func (f *fixture) must(err error) { f.Helper(); expect.NoError(f.T, err) }

func (f *fixture) wantCode(err error, code broker.Code) { f.Helper(); expect.Code(f.T, err, code) }

func (f *fixture) configure(change func(*Settings)) {
	f.Helper()
	_, _, err := f.Put(f.Context(), "g", func(s *Settings) { s.Topics = []string{"t"}; change(s) })
	f.must(err)
}

// route makes an event of each word of ids. Its key is the id's first letter.
func (f *fixture) route(topic string, partition int32, ids string) []broker.Append {
	f.Helper()
	var messages []broker.Message
	for id := range strings.FieldsSeq(ids) {
		messages = append(messages, broker.Message{Topic: topic, Partition: partition, Event: broker.Event{ID: id, Key: []byte(id[:1]), Value: []byte(id)}})
	}
	appends, err := f.router.Route(f.Context(), messages)
	f.must(err)
	return appends
}

func (f *fixture) publish(partition int32, ids string) {
	f.Helper()
	_, err := f.engine.Commit(f.Context(), broker.Commit{Appends: f.route("t", partition, ids)})
	f.must(err)
}

func (f *fixture) topicID(name string) broker.TopicID {
	f.Helper()
	topic, err := f.engine.Topic(f.Context(), name)
	f.must(err)
	return topic.ID
}

// summary is a delivery's ids, with "#n" after each attempt but the first, or its reason.
func summary(d Delivery) string {
	var words []string
	for _, e := range d.Events {
		if words = append(words, e.ID); e.Attempt > 1 {
			words[len(words)-1] += fmt.Sprint("#", e.Attempt)
		}
	}
	return strings.Join(words, " ") + string(d.Reason)
}

// poll polls, and checks the summary of what it gets.
func (f *fixture) poll(p Poll, want string) Delivery {
	f.Helper()
	return f.pollLater(p)(want)
}

// pollLater starts a poll, and returns the function that awaits and checks it.
func (f *fixture) pollLater(p Poll) func(want string) Delivery {
	p.Topics = []string{"t"}
	result := make(chan reply, 1)
	go func() {
		d, err := f.Poll(f.Context(), "g", p)
		result <- reply{d, err}
	}()
	synctest.Wait()
	return func(want string) Delivery {
		f.Helper()
		r := <-result
		if got := summary(r.delivery) + string(broker.CodeOf(r.err)); got != want {
			f.Fatalf("polled %q (%v), want %q", got, r.err, want)
		}
		return r.delivery
	}
}

func (f *fixture) ack(d Delivery, a Ack) {
	f.Helper()
	a.Receipt = d.Receipt
	f.must(f.Ack(f.Context(), "g", a))
}

func (f *fixture) describe() Description {
	f.Helper()
	d, err := f.Describe(f.Context(), "g")
	f.must(err)
	return d
}

// takes checks how much time passes in do.
func (f *fixture) takes(want time.Duration, do func()) {
	f.Helper()
	began := time.Now()
	if do(); time.Since(began).Round(10*time.Millisecond) != want {
		f.Fatalf("took %s, want %s", time.Since(began), want)
	}
}

// at names offsets in partition 0.
func at(offsets ...int64) (positions []Position) {
	for _, offset := range offsets {
		positions = append(positions, Position{Topic: "t", Offset: offset})
	}
	return positions
}
