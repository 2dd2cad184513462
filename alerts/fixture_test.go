package alerts

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/dedup"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/groups/push"
	"github.com/eventweir/weir/internal/disk/simdisk"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/supervise"
	"github.com/eventweir/weir/internal/testengine"
	"github.com/eventweir/weir/internal/testpg"
)

const (
	name, input = "high", "payments"
	patience    = time.Minute
)

func TestMain(m *testing.M) { os.Exit(testpg.Main(m)) }

// plain is a rule over events published by hand, with a default threshold of 100.
func plain() Definition {
	return Definition{
		Input: input, Customer: "value.customer", ID: "value.id", Amount: "value.amount", Currency: "value.currency", DefaultThreshold: "100",
	}
}

func payment(customer, id int, amount string) string {
	return fmt.Sprintf(`{"customer":%d,"id":%d,"amount":%q,"currency":"EUR"}`, customer, id, amount)
}

// fixture is a Service with all that it runs on.
type fixture struct {
	*testing.T
	*Service
	dir      string
	disk     *simdisk.Disk // nil for the real one, which is far quicker under the race detector
	redisURL string

	engine *dedup.Engine
	groups *groups.Coordinator
	stop   func()
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return boot(&fixture{T: t})
}

func boot(f *fixture) *fixture {
	f.dir = f.TempDir()
	f.start()
	f.Cleanup(func() { f.stop() })
	return f
}

func (f *fixture) start() {
	options := local.Options{Dir: f.dir, JournalFileBytes: 1 << 20}
	if f.disk != nil {
		options = local.Options{Dir: "/data", FS: f.disk, JournalFileBytes: 1 << 20}
	}
	var err error
	f.engine, err = dedup.New(f.Context(), testengine.Open(f.T, options), dedup.Options{RedisURL: cmp.Or(f.redisURL, testengine.RedisURL(f.T, options))})
	f.check(err)
	f.groups, err = groups.Open(f.Context(), f.engine, groups.Options{})
	f.check(err)
	pushes := push.Start(f.groups, push.Options{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
	f.Service, err = Open(f.Context(), Options{
		Engine: f.engine, Groups: f.groups, Seen: f.engine.Contains, CheckPush: pushes.Check,
		Logger: slog.New(slog.NewTextHandler(f.Output(), nil)),
	})
	f.check(err)
	f.stop = func() {
		f.Close()
		pushes.Close()
		f.groups.Close()
		_ = f.engine.Close() // it fails after a power cut
	}
}

// reboot starts again on what is stored. On a simulated disk it cuts the power first.
func (f *fixture) reboot() {
	if f.disk != nil {
		f.disk = f.disk.Reboot()
	}
	f.stop()
	f.start()
}

func (f *fixture) check(err error) { f.Helper(); expect.NoError(f.T, err) }

func (f *fixture) refused(err error, code broker.Code, text string) {
	f.Helper()
	if broker.CodeOf(err) != code || !strings.Contains(fmt.Sprint(err), text) {
		f.Errorf("got %v (%s), want %s with %q", err, broker.CodeOf(err), code, text)
	}
}

func (f *fixture) put(name string, d Definition) {
	f.Helper()
	_, err := f.Put(f.Context(), name, d)
	f.check(err)
}

func (f *fixture) tryPublish(values ...string) error {
	messages := make([]broker.Message, len(values))
	for i, value := range values {
		messages[i] = broker.Message{Topic: input, Partition: broker.AnyPartition, Event: broker.Event{Key: []byte("k"), Value: []byte(value)}}
	}
	appends, err := broker.NewRouter(f.engine, broker.DefaultTopicConfig(), true).Route(f.Context(), messages)
	if err == nil {
		_, err = f.engine.Commit(f.Context(), broker.Commit{Appends: appends})
	}
	return err
}

func (f *fixture) publish(values ...string) {
	f.Helper()
	f.check(f.tryPublish(values...))
}

// feed publishes, and waits until the rule has judged everything.
func (f *fixture) feed(values ...string) {
	f.Helper()
	f.publish(values...)
	f.drain(inputGroup(name))
}

func (f *fixture) await(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			status, _ := f.Status(name)
			f.Fatalf("gave up waiting for %s; the rule is %s: %s", what, status.State, status.LastError)
		}
	}
}

func (f *fixture) awaitWarning(text string) {
	f.Helper()
	f.await("a warning with "+text, func() bool {
		status, _ := f.Status(name)
		return status.State == supervise.Streaming && strings.Contains(status.LastError, text)
	})
}

func (f *fixture) drain(group string) {
	f.Helper()
	f.await(group+" to catch up", func() bool {
		d, err := f.groups.Describe(f.Context(), group)
		return err == nil && d.Lag == 0
	})
}

func (f *fixture) tune(group string, change func(*groups.Settings)) {
	f.Helper()
	_, _, err := f.groups.Put(f.Context(), group, change)
	f.check(err)
}

func (f *fixture) rewind(group string) {
	f.Helper()
	_, err := f.groups.Seek(f.Context(), group, groups.Seek{})
	f.check(err)
	f.drain(group)
}

func (f *fixture) records(topicName string) (records []broker.Record) {
	f.Helper()
	topic, err := f.engine.Topic(f.Context(), topicName)
	if broker.CodeOf(err) == broker.CodeTopicNotFound {
		return nil
	}
	f.check(err)
	for i := range topic.Config.Partitions {
		for next, end := int64(0), int64(1); next < end; {
			fetched, err := f.engine.Fetch(f.Context(), broker.Fetch{
				Partition: broker.Partition{Topic: topic.ID, Index: i}, Offset: next, MaxRecords: 1000, MaxBytes: 1 << 20,
			})
			f.check(err)
			records, next, end = append(records, fetched.Records...), fetched.Next, fetched.Bounds.End
		}
	}
	return records
}

func (f *fixture) transactionOf(value []byte) int {
	f.Helper()
	var alert struct {
		ID int `json:"transaction_id"`
	}
	f.check(json.Unmarshal(value, &alert))
	return alert.ID
}

// wantAlerts compares the business ids in the output, in any order.
func (f *fixture) wantAlerts(want ...int) {
	f.Helper()
	var got []int
	for _, r := range f.records(defaultOutput) {
		got = append(got, f.transactionOf(r.Value))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.Fatalf("alerts for %v, want %v", got, want)
	}
}

func (f *fixture) deadReasons(group string) (reasons []string) {
	for _, r := range f.records(group + ".dead") {
		reason, _ := r.Header("weir_dead_reason")
		reasons = append(reasons, string(reason))
	}
	return reasons
}
