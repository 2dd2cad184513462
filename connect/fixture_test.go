package connect_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testengine"
	"github.com/eventweir/weir/internal/testkafka"
	"github.com/eventweir/weir/internal/testweir"
)

func TestMain(m *testing.M) { os.Exit(testweir.Main(m)) }

const patience = 90 * time.Second

func must[T any](value T, err error) T { return expect.Value(value, err) }

var check = expect.NoError

// eventually waits until condition returns nil.
func eventually(t *testing.T, condition func() error) {
	t.Helper()
	for deadline, pause := time.Now().Add(patience), 10*time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", patience, err)
		}
		time.Sleep(pause)
	}
}

func differs[T any](what string, got, want T) error {
	if g, w := fmt.Sprint(got), fmt.Sprint(want); g != w {
		return fmt.Errorf("%s: got %.600s, want %.600s", what, g, w)
	}
	return nil
}

// end is a place that holds topics, used as its own clients would.
type end interface {
	// remote is how a mirror's definition names it.
	remote() string
	create(topic string, partitions int32)
	// publish stores events, which name their partitions, and then aborts some others.
	publish(topic string, events, aborted []client.Event) error
	// read returns each partition's committed records.
	read(topic string) ([][]client.Record, error)
	offsets(group, topic string) (map[int32]int64, error)
	seek(group, topic string, offsets map[int32]int64)
}

// weir is a real process behind an address that outlasts its restarts.
type weir struct {
	*client.Client
	t      *testing.T
	server *testweir.Server
	token  string
	front  *httptest.Server
}

// startWeir runs one server on the engine that package testengine chooses.
func startWeir(t *testing.T, flags ...string) *weir {
	if testengine.Clustered() {
		return start(t, append(flags, testengine.ClusterFlags(t, 4)...))
	}
	return startLocal(t, flags...)
}

// startLocal is for the tests of mirrors, which name the kind of each end themselves.
func startLocal(t *testing.T, flags ...string) *weir { return start(t, flags) }

func start(t *testing.T, flags []string) *weir {
	return frontOf(t, testweir.Start(t, append([]string{"--push-allow=127.0.0.1"}, flags...)...))
}

// frontOf sends each request to the next of the servers that is running.
func frontOf(t *testing.T, servers ...*testweir.Server) *weir {
	w := &weir{t: t, server: servers[0]}
	var turn atomic.Uint64
	w.front = httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			for range servers {
				if p := servers[turn.Add(1)%uint64(len(servers))].Process(); p != nil {
					r.SetURL(&url.URL{Scheme: "http", Host: p.Addr})
					return
				}
			}
		},
		Transport:    &http.Transport{MaxIdleConnsPerHost: 32},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(func() {
		w.front.CloseClientConnections()
		go w.front.Close() // it waits for the reads of mirrors that are yet to be killed
	})
	w.use("")
	return w
}

func (w *weir) use(token string) {
	w.token, w.Client = token, must(client.New(w.front.URL, client.Options{Token: token, RetryFor: -1}))
}

func (w *weir) remote() string { return fmt.Sprintf(`{"weir": %q, "token": %q}`, w.front.URL, w.token) }

func (w *weir) create(topic string, partitions int32) {
	w.t.Helper()
	_, err := w.SetTopic(w.t.Context(), topic, client.TopicSettings{Partitions: &partitions})
	check(w.t, err)
}

func (w *weir) publish(topic string, events, aborted []client.Event) error {
	ctx := context.Background()
	if _, err := w.Publish(ctx, topic, events); err != nil || len(aborted) == 0 {
		return err
	}
	txn, err := w.Begin(ctx, client.TransactionOptions{Producer: "aborter"})
	if err == nil {
		_, err = txn.Publish(ctx, topic, aborted)
	}
	if err == nil {
		err = txn.Abort(ctx)
	}
	return err
}

func (w *weir) read(topic string) ([][]client.Record, error) {
	detail, err := w.Topic(w.t.Context(), topic)
	all := make([][]client.Record, len(detail.Offsets))
	for i, b := range detail.Offsets {
		for offset := b.Start; offset < b.End; {
			page, err := w.Read(w.t.Context(), topic, b.Partition, client.ReadOptions{Offset: offset, MaxEvents: 10_000})
			if err != nil || page.Next == offset {
				return nil, fmt.Errorf("reading %s stops at offset %d: %w", topic, offset, err)
			}
			all[i], offset = append(all[i], page.Records...), page.Next
		}
	}
	return all, err
}

func (w *weir) offsets(group, topic string) (map[int32]int64, error) {
	g, err := w.Group(w.t.Context(), group)
	offsets := map[int32]int64{}
	for _, o := range g.Offsets {
		if o.Topic == topic {
			offsets[o.Partition] = o.Committed
		}
	}
	return offsets, err
}

func (w *weir) seek(group, topic string, offsets map[int32]int64) {
	w.t.Helper()
	_, err := w.SetGroup(w.t.Context(), group, client.GroupSettings{Topics: []string{topic}})
	check(w.t, err)
	var seek client.Seek
	for partition, offset := range offsets {
		seek.Offsets = append(seek.Offsets, client.Position{Topic: topic, Partition: partition, Offset: offset})
	}
	_, err = w.SeekGroup(w.t.Context(), group, seek)
	check(w.t, err)
}

// mirror sets a mirror. Direction is "from" or "to", and fields is the rest of its section.
func (w *weir) mirror(name, direction string, far end, fields string) {
	w.t.Helper()
	definition := fmt.Sprintf(`{"mirror": {%q: %s, "refresh": "100ms", %s}}`, direction, far.remote(), fields)
	_, err := w.Connectors().Set(w.t.Context(), name, json.RawMessage(definition))
	check(w.t, err)
}

// pause pauses or resumes the mirror "m".
func (w *weir) pause(paused bool) {
	w.t.Helper()
	_, err := w.Connectors().SetPaused(w.t.Context(), "m", paused)
	check(w.t, err)
}

// await waits until a connector's description satisfies condition.
func (w *weir) await(name string, condition func(client.Connector) bool) (c client.Connector) {
	w.t.Helper()
	since := time.Now()
	eventually(w.t, func() (err error) {
		if c, err = w.Connectors().Get(w.t.Context(), name); err == nil && (c.Mirror == nil || c.Mirror.MeasuredAt.Before(since) || !condition(c)) {
			return fmt.Errorf("the connector is %s", must(json.Marshal(c)))
		}
		return err
	})
	return c
}

// awaitSurveys returns once a whole survey has been made since it was called.
func (w *weir) awaitSurveys(name string) client.Connector {
	w.t.Helper()
	w.await(name, func(client.Connector) bool { return true })
	return w.await(name, func(client.Connector) bool { return true })
}

func topicOf(c client.Connector, source string) (topic client.MirroredTopic) {
	if i := slices.IndexFunc(c.Mirror.Topics, func(t client.MirroredTopic) bool { return t.Source == source }); i >= 0 {
		topic = c.Mirror.Topics[i]
	}
	return topic
}

// kafka is a cluster that is used with Kafka's own conventions.
type kafka struct {
	*testkafka.Cluster
	t                 *testing.T
	admin             *kadm.Client
	producer, aborter *kgo.Client
}

func startKafka(t *testing.T) *kafka {
	k := &kafka{Cluster: testkafka.Start(t), t: t}
	manual := kgo.RecordPartitioner(kgo.ManualPartitioner())
	k.admin, k.producer = k.Admin(t), k.Client(t, manual, kgo.ProducerLinger(0))
	k.aborter = k.Client(t, manual, kgo.ProducerLinger(0), kgo.TransactionalID("aborter"))
	return k
}

func (k *kafka) remote() string { return fmt.Sprintf(`{"kafka": %s}`, must(json.Marshal(k.Brokers))) }

func (k *kafka) create(topic string, partitions int32) {
	k.t.Helper()
	eventually(k.t, func() error {
		_, err := k.admin.CreateTopic(k.t.Context(), partitions, 1, nil, topic)
		if err != nil {
			_, _ = k.admin.UpdatePartitions(k.t.Context(), int(partitions), topic) // the count below tells
		}
		ends, err := k.admin.ListEndOffsets(k.t.Context(), topic)
		if err != nil || ends.Error() != nil {
			return fmt.Errorf("%w %w", err, ends.Error())
		}
		return differs("partitions", len(ends[topic]), int(partitions))
	})
	k.producer = k.Client(k.t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
}

func kafkaRecords(topic string, events []client.Event) (records []*kgo.Record) {
	for _, e := range events {
		r := &kgo.Record{Topic: topic, Partition: *e.ToPartition, Key: e.Key, Value: e.Value, Timestamp: e.Time}
		for name, value := range map[string]string{"ce_id": e.ID, "ce_type": e.Type} {
			if value != "" {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
			}
		}
		for _, h := range e.Headers {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name, Value: h.Value})
		}
		records = append(records, r)
	}
	return records
}

func (k *kafka) publish(topic string, events, aborted []client.Event) error {
	ctx := context.Background()
	if err := k.producer.ProduceSync(ctx, kafkaRecords(topic, events)...).FirstErr(); err != nil || len(aborted) == 0 {
		return err
	}
	if err := k.aborter.BeginTransaction(); err != nil {
		return err
	}
	if err := k.aborter.ProduceSync(ctx, kafkaRecords(topic, aborted)...).FirstErr(); err != nil {
		return err
	}
	return k.aborter.EndTransaction(ctx, kgo.TryAbort)
}

func (k *kafka) read(topic string) ([][]client.Record, error) {
	ctx, cancel := context.WithTimeout(k.t.Context(), 10*time.Second)
	defer cancel()
	ends, err := k.admin.ListEndOffsets(ctx, topic)
	if err != nil || ends.Error() != nil {
		return nil, fmt.Errorf("%w %w", err, ends.Error())
	}
	consumer := must(kgo.NewClient(kgo.SeedBrokers(k.Brokers...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond)))
	defer consumer.Close()
	all, next := make([][]client.Record, len(ends[topic])), map[int32]int64{}
	for partition, end := range ends[topic] {
		for next[partition] < end.Offset {
			fetches := consumer.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return nil, err
			}
			fetches.EachRecord(func(r *kgo.Record) {
				if next[r.Partition] = r.Offset + 1; !r.Attrs.IsControl() && int(r.Partition) < len(all) {
					all[r.Partition] = append(all[r.Partition], recordOf(r))
				}
			})
		}
	}
	return all, nil
}

func recordOf(r *kgo.Record) client.Record {
	record := client.Record{Event: client.Event{Key: r.Key, Value: r.Value, Time: r.Timestamp}, Position: client.Position{Offset: r.Offset}}
	for _, h := range r.Headers {
		switch h.Key {
		case "ce_id":
			record.ID = string(h.Value)
		case "ce_type":
			record.Type = string(h.Value)
		case "__weir":
		default:
			record.Headers = append(record.Headers, client.Header{Name: h.Key, Value: h.Value})
		}
	}
	return record
}

func (k *kafka) offsets(group, topic string) (map[int32]int64, error) {
	fetched, err := k.admin.FetchOffsets(k.t.Context(), group)
	offsets := map[int32]int64{}
	for partition, o := range fetched[topic] {
		offsets[partition] = o.At
	}
	return offsets, err
}

func (k *kafka) seek(group, topic string, offsets map[int32]int64) {
	k.t.Helper()
	var to kadm.Offsets
	for partition, offset := range offsets {
		to.AddOffset(topic, partition, offset, -1)
	}
	eventually(k.t, func() error { return k.admin.CommitAllOffsets(k.t.Context(), group, to) })
}

// link is a mirror's two ends, one of which is the Weir that runs it.
type link struct {
	host                *weir
	far                 end
	direction           string
	source, destination end
}

func (l link) mirror(fields string) { l.host.mirror("m", l.direction, l.far, fields) }

// inEachDirection runs a test on all four kinds of mirror.
func inEachDirection(t *testing.T, test func(*testing.T, link)) {
	t.Parallel()
	for _, name := range []string{"from Weir", "to Weir", "from Kafka", "to Kafka"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direction, kind, _ := strings.Cut(name, " ")
			l := link{direction: direction}
			if kind == "Weir" {
				l.far = startLocal(t)
			} else {
				l.far = startKafka(t)
			}
			l.host = startLocal(t)
			if l.source, l.destination = l.far, l.host; direction == "to" {
				l.source, l.destination = l.host, l.far
			}
			test(t, l)
		})
	}
}

// events returns events of every shape, numbered from first, for the partitions in turn.
func events(label string, first, count int, partitions int32) (all []client.Event) {
	for n := first; n < first+count; n++ {
		id := fmt.Sprintf("%s-%d", label, n)
		e := client.Event{
			ID: id, Key: []byte(id), ToPartition: new(int32(n) % partitions),
			Value: fmt.Appendf(nil, ` {"n": %d.10} `, n), Time: time.Now().Add(-time.Duration(n%100) * time.Minute),
		}
		switch n % 7 {
		case 1:
			e.Key, e.Type = nil, "keyless"
		case 2:
			e.Value = nil
		case 3:
			e.Key, e.Value = []byte{}, []byte{}
		case 4:
			e.Key, e.Value = []byte{0xff, 0}, []byte{0, 0xfe, '\n'}
		case 5:
			e.Headers = []client.Header{{Name: "a", Value: []byte("1")}, {Name: "a"}, {Name: "b", Value: []byte{0xff}}, {Name: "c", Value: []byte{}}}
		}
		all = append(all, e)
	}
	return all
}

// fingerprint is all of a record that a copy must keep.
func fingerprint(r client.Record) string {
	text := fmt.Sprintf("%s %q %d %#v %#v", r.ID, r.Type, r.Time.UnixMilli(), r.Key, r.Value)
	for _, h := range r.Headers {
		if h.Name != "weir_mirror" {
			text += fmt.Sprintf(" %s=%#v", h.Name, h.Value)
		}
	}
	return text
}

// awaitCopy waits until a topic's copy has its records and no others, and returns both.
func awaitCopy(t *testing.T, source end, topic string, destination end, name string) (originals, copies [][]client.Record) {
	t.Helper()
	eventually(t, func() (err error) {
		if originals, err = source.read(topic); err != nil {
			return err
		}
		if copies, err = destination.read(name); err != nil {
			return err
		}
		if err := differs("partitions", len(copies), len(originals)); err != nil {
			return err
		}
		for p := range originals {
			for i := range min(len(originals[p]), len(copies[p])) {
				check(t, differs(fmt.Sprintf("partition %d, record %d", p, i), fingerprint(copies[p][i]), fingerprint(originals[p][i])))
			}
			if err := differs(fmt.Sprintf("records in partition %d", p), len(copies[p]), len(originals[p])); err != nil {
				return err
			}
		}
		return nil
	})
	return originals, copies
}

// awaitIDs waits until a topic holds events with exactly these ids, in any order.
func awaitIDs(t *testing.T, at end, topic string, batches ...[]client.Event) {
	t.Helper()
	var want []string
	for _, e := range slices.Concat(batches...) {
		want = append(want, e.ID)
	}
	slices.Sort(want)
	eventually(t, func() error {
		partitions, err := at.read(topic)
		if err != nil {
			return err
		}
		var got []string
		for _, r := range slices.Concat(partitions...) {
			got = append(got, r.ID)
		}
		slices.Sort(got)
		return differs(topic, got, want)
	})
}

// run runs a command of weir's in the server's directory.
func (w *weir) run(input io.Reader, args ...string) string {
	w.t.Helper()
	cmd := exec.Command(testweir.Binary(w.t), args...)
	cmd.Dir, cmd.Stdin, cmd.Env = w.server.Dir, input, []string{"WEIR_URL=" + w.front.URL}
	output, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("weir %v: %v\n%s", args, err, output)
	}
	return string(output)
}
