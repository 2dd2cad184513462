package enrich

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testengine"
	"github.com/eventweir/weir/internal/testpg"
)

func TestMain(m *testing.M) { os.Exit(testpg.Main(m)) }

// fixture is the enricher "e", from "in" to "out", on the real engine.
type fixture struct {
	*testing.T
	disk    *simdisk.Disk // nil for the real one
	data    string
	dir     string
	allow   []netip.Prefix
	engine  broker.Engine
	groups  *groups.Coordinator
	service *Service
}

// marker is the offsets that follow the events of each publish.
var marker = testengine.Marker()

const group, deadLetters = "enricher.e", "enricher.e.dead"

// setUp uses the real disk, which is far quicker under the race detector.
func setUp(t *testing.T) *fixture { return setUpOn(t, nil, t.TempDir()) }

func setUpOn(t *testing.T, d *simdisk.Disk, data string) *fixture {
	testengine.Overlap(t)
	f := &fixture{T: t, disk: d, data: data, dir: t.TempDir(), allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}}
	f.open()
	t.Cleanup(f.close)
	f.topic("in")
	return f
}

func topicConfig() broker.TopicConfig {
	config := broker.DefaultTopicConfig()
	config.Partitions, config.SegmentBytes = 1, 8<<20
	return config
}

func (f *fixture) open() {
	var fs disk.FS
	if f.disk != nil {
		fs = f.disk
	}
	engine := testengine.Open(f.T, local.Options{Dir: f.data, FS: fs, JournalFileBytes: 1 << 20})
	var err error
	f.engine = engine
	f.groups, err = groups.Open(f.Context(), engine, groups.Options{})
	f.must(err)
	f.service, err = Open(f.Context(), Options{Engine: engine, Groups: f.groups, Dir: f.dir, TopicDefaults: topicConfig(), Allow: f.allow})
	f.must(err)
}

func (f *fixture) close() {
	f.service.Close()
	f.groups.Close()
	_ = f.engine.Close() // its disk may be dead
}

// reboot calls meanwhile when all has stopped. On a simulated disk it cuts the power first.
func (f *fixture) reboot(meanwhile func()) {
	if f.disk != nil {
		f.disk = f.disk.Reboot()
	}
	f.close()
	meanwhile()
	f.open()
}

func (f *fixture) cachePath() string { return filepath.Join(f.dir, "e", "tables.db") }

func (f *fixture) must(err error) { f.Helper(); expect.NoError(f.T, err) }

func (f *fixture) topic(name string) broker.Topic {
	f.Helper()
	topic, err := broker.EnsureTopic(f.Context(), f.engine, name, topicConfig())
	f.must(err)
	return topic
}

func (f *fixture) put(d Definition) {
	f.Helper()
	_, err := f.service.Put(f.Context(), "e", d)
	f.must(err)
}

func (f *fixture) retry() { f.must(f.service.Restart(f.Context(), "e", nil)) }

func (f *fixture) appendsTo(name string, events []broker.Event) []broker.Append {
	topic := f.topic(name)
	appends := make([]broker.Append, len(events))
	for i, e := range events {
		appends[i] = broker.Append{Partition: broker.Partition{Topic: topic.ID, Index: broker.PartitionFor(e.Key, topic.Config.Partitions)}, Event: e}
	}
	return appends
}

func (f *fixture) publishTo(topic string, events ...broker.Event) {
	f.Helper()
	_, err := f.engine.Commit(f.Context(), broker.Commit{Appends: f.appendsTo(topic, events)})
	f.must(err)
}

func (f *fixture) publish(events ...broker.Event) { f.Helper(); f.publishTo("in", events...) }

// expireInput does what retention would to all that the input holds.
func (f *fixture) expireInput() {
	f.Helper()
	f.must(f.engine.Truncate(f.Context(), f.topic("in").ID, time.Now().Add(time.Millisecond)))
	time.Sleep(3 * time.Millisecond)
}

func (f *fixture) seek(offset int64) {
	f.Helper()
	_, err := f.groups.Seek(f.Context(), group, groups.Seek{Offsets: []groups.Position{{Topic: "in", Offset: offset}}})
	f.must(err)
}

func (f *fixture) status() supervise.Status[Definition, Progress] {
	status, err := f.service.Status("e")
	f.must(err)
	return status
}

func (f *fixture) await(what string, done func() bool) {
	f.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("%s did not happen: %+v", what, f.status())
		}
	}
}

func (f *fixture) drain() {
	f.Helper()
	f.await("catching up", func() bool {
		if status := f.status(); status.State == supervise.Failed {
			f.Fatal(status.LastError)
		}
		d, err := f.groups.Describe(f.Context(), group)
		return err == nil && d.Lag+d.Redriving == 0
	})
}

func (f *fixture) wantState(state supervise.State, words ...string) {
	f.Helper()
	f.await(fmt.Sprintf("%s with %q", state, words), func() bool {
		s := f.status()
		return s.State == state && s.LastError != "" && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(s.LastError, word) })
	})
}

func (f *fixture) read(topic string) (records []broker.Record) {
	f.Helper()
	p := broker.Partition{Topic: f.topic(topic).ID}
	for offset := int64(0); ; {
		fetched, err := fetch(f.Context(), f.engine, p, offset)
		f.must(err)
		if records, offset = append(records, fetched.Records...), fetched.Next; offset >= fetched.Bounds.Stable {
			return records
		}
	}
}

// wantJoins compares the member "joins" of all the output.
func (f *fixture) wantJoins(want ...string) {
	f.Helper()
	f.drain()
	var got []string
	for _, r := range f.read("out") {
		var value struct{ Joins json.RawMessage }
		f.must(json.Unmarshal(r.Value, &value))
		got = append(got, string(value.Joins))
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			f.Fatalf("output %d:\n got %s\nwant %s", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		f.Fatalf("got %d events, want %d; dead letters: %q", len(got), len(want), f.reasons())
	}
}

func (f *fixture) reasons() (reasons []string) {
	for _, r := range f.read(deadLetters) {
		reason, _ := r.Header("weir_dead_reason")
		reasons = append(reasons, string(reason))
	}
	return reasons
}

// wantDead takes a part of each dead letter's reason.
func (f *fixture) wantDead(want ...string) {
	f.Helper()
	f.drain()
	if got := f.reasons(); !slices.EqualFunc(got, want, strings.Contains) {
		f.Fatalf("dead letters:\n got %q\nwant %q", got, want)
	}
}

func event(key, value string) broker.Event {
	return broker.Event{Key: []byte(key), Value: []byte(value), Time: time.Now()}
}

// changeTo is a change event as a shared topic holds it. Extra are further members.
func changeTo(table, op, key, after string, extra ...string) broker.Event {
	return event("public."+table+":"+key, fmt.Sprintf(`{"op":%q,"after":%s,%s"source":{"schema":"public","table":%q}}`,
		op, after, strings.Join(append(extra, ""), ","), table))
}

func account(id int, name string) broker.Event {
	return changeTo("accounts", "u", fmt.Sprint(id), fmt.Sprintf(`{"name":%q}`, name))
}

func joined(name string) string { return fmt.Sprintf(`{"account":{"name":%q}}`, name) }

const noAccount = `{"account":null}`

func payment(account int) broker.Event {
	return changeTo("transactions", "c", "1", fmt.Sprintf(`{"account_id":%d,"currency":"EUR"}`, account))
}

func payments(more ...Join) Definition {
	return Definition{
		Input: "in", Output: "out", Filter: `value.source.table == "transactions" && value.op == "c"`,
		Joins: append([]Join{{Name: "account", Table: "public.accounts", Key: "value.after.account_id"}}, more...),
	}
}

func myBank() Definition {
	return payments(
		Join{Name: "customer", Table: "public.customers", Key: "value.joins.account.customer_id"},
		Join{Name: "threshold", Table: "public.alert_thresholds", Key: "[value.joins.customer.id, value.after.currency]"})
}

func paused(d Definition) Definition {
	d.Paused = true
	return d
}

func joining(j Join) Definition {
	j.Name, j.Key = "row", "value.id"
	return Definition{Input: "in", Output: "out", Joins: []Join{j}}
}

func (f *fixture) ask(ids ...string) {
	f.Helper()
	var events []broker.Event
	for _, id := range ids {
		events = append(events, event("k", `{"id":`+id+`}`))
	}
	f.publish(events...)
}
