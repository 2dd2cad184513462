package interop

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/testweir"
)

const patience = time.Minute

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // clients mostly wait; the command line can still say otherwise
	os.Exit(testweir.Main(m))
}

// record is an event in the terms that every client has. A nil Key or Value is null.
type record struct {
	Partition int32    `json:"partition"`
	Key       *string  `json:"key"`
	Value     *string  `json:"value"`
	Headers   []header `json:"headers,omitempty"`
	TimeMs    int64    `json:"time_ms,omitempty"`
}

type header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (r record) String() string {
	return fmt.Sprintf("{%d %q/%t=%q/%t %v @%d}", r.Partition, bytesOf(r.Key), r.Key != nil, bytesOf(r.Value), r.Value != nil, r.Headers, r.TimeMs)
}

func bytesOf(s *string) []byte {
	if s == nil {
		return nil
	}
	return append([]byte{}, *s...)
}

func textOf(b []byte) *string {
	if b == nil {
		return nil
	}
	return new(string(b))
}

// target is how a client reaches Weir.
type target struct {
	Address string `json:"address"`
	// CAFile turns TLS on, and Token SASL.
	CAFile string `json:"ca_file,omitempty"`
	Token  string `json:"token,omitempty"`
}

// sending is one run of a producer.
type sending struct {
	Topic   string   `json:"topic"`
	Records []record `json:"records"`
	Codec   string   `json:"codec,omitempty"`
	// TransactionalID puts the records in a transaction, which is aborted if Abort is set.
	TransactionalID string `json:"transactional_id,omitempty"`
	Abort           bool   `json:"abort,omitempty"`
	// Group, in a transaction, is given the offset Offset in partition 0.
	Group  string `json:"group,omitempty"`
	Offset int64  `json:"offset,omitempty"`
}

// client is one library, and what it is able to do.
type client struct {
	name    string
	produce func(*testing.T, target, sending) error
	// consume reads committed records in a group from the earliest, and commits soon after each.
	// It carries on through failures until stop, which leaves the group.
	consume func(t *testing.T, to target, group, topic string, got func(record)) (stop func())

	codecs                         []string
	setsTime, aborts, sendsOffsets bool
}

var allCodecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

func withEachClient(t *testing.T, test func(*testing.T, client)) {
	for _, c := range []client{franzGo, saramaClient, kcat, kafkaJS} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

type weir struct {
	*testweir.Server
	target
}

// start serves Kafka clients on a port that stays the same through restarts.
func start(t *testing.T, flags ...string) *weir {
	for {
		// These are below the ports that the kernel hands out, so none is taken during a restart.
		address := fmt.Sprintf("127.0.0.1:%d", 10_000+rand.IntN(10_000))
		if probe, err := net.Listen("tcp", address); err == nil {
			must(t, probe.Close())
			return &weir{testweir.Start(t, append(flags, "--kafka-listen="+address)...), target{Address: address}}
		}
	}
}

func (w *weir) createTopic(t *testing.T, name, compression string) {
	t.Helper()
	must(t, w.Call(http.MethodPut, "/v1/topics/"+name, struct {
		Compression string `json:"compression"`
	}{compression}, nil))
}

type groupState struct {
	Kafka   bool
	Lag     int64
	Members []struct{ Partitions []struct{ Partition int32 } }
	Offsets []struct{ Committed int64 }
}

func (w *weir) awaitGroup(t *testing.T, group, what string, holds func(groupState) bool) {
	t.Helper()
	eventually(t, what, func() bool {
		var g groupState
		return w.Call(http.MethodGet, "/v1/groups/"+group, nil, &g) == nil && holds(g)
	})
}

// inbox collects what consumers get.
type inbox struct {
	mu      sync.Mutex
	records []record
}

func (i *inbox) add(r record) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.records = append(i.records, r)
}

// all returns the records by partition, and within one as they came.
func (i *inbox) all() []record {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(i.records), func(a, b record) int { return cmp.Compare(a.Partition, b.Partition) })
}

// read returns the first n records that a new group gets.
func (c client) read(t *testing.T, to target, topic string, n int) []record {
	t.Helper()
	var got inbox
	defer c.consume(t, to, "reader-of-"+topic, topic, got.add)()
	eventually(t, fmt.Sprintf("%s has read %d records of %s", c.name, n, topic), func() bool { return len(got.all()) >= n })
	return got.all()
}

func valuesOf(records []record) (values []string) {
	for _, r := range records {
		values = append(values, string(bytesOf(r.Value)))
	}
	return values
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
