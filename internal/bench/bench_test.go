package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestMain(m *testing.M) {
	runPeerIfAsked()
	os.Exit(m.Run())
}

// tiny turns say nothing about speed, so no test judges a target.
func tiny(t *testing.T) options {
	return options{
		rounds: 1, round: 20 * time.Millisecond, segmentBytes: 32 << 10, backlogBytes: 2e6, storedBytes: 2e6,
		tableRows: 2000, waitingPolls: 20, usual: 1, dir: t.TempDir(),
	}
}

func TestEveryMeasureRunsAndCleansUp(t *testing.T) {
	kafka, flushedTopics := startFakeKafka(t)
	opts := tiny(t)
	opts.kafka = kafka
	rows, err := runMeasures(t.Context(), opts, measures)
	if err != nil || len(rows) < len(measures) {
		t.Fatalf("got %d rows and %v", len(rows), err)
	}
	for _, r := range rows {
		// The temporary directory may be in memory, where nothing is read from a disk.
		if measured := r.weir > 0 || r.what == coldReadsRow; !measured || !(r.baseline > 0) {
			t.Errorf("%s: %v against %v", r.what, r.weir, r.baseline)
		}
	}
	if n := flushedTopics.Load(); n != 2 {
		t.Errorf("%d topics were created with flush.messages=1; want one for each shape", n)
	}
	if left, err := os.ReadDir(opts.dir); err != nil || len(left) > 0 {
		t.Errorf("left behind %v, %v", left, err)
	}
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(kafka))
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	if left, err := admin.ListTopics(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("left behind in Kafka %v, %v", left.Names(), err)
	}
}

// startFakeKafka counts the topics that ask to be synced, a setting that kfake does not know.
func startFakeKafka(t *testing.T) (addr string, flushedTopics *atomic.Int64) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	flushedTopics = new(atomic.Int64)
	cluster.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		topic := &request.(*kmsg.CreateTopicsRequest).Topics[0]
		if c := topic.Configs; len(c) == 1 && c[0].Name == "flush.messages" && *c[0].Value == "1" {
			flushedTopics.Add(1)
			topic.Configs = nil
		}
		return nil, nil, false
	})
	return cluster.ListenAddrs()[0], flushedTopics
}

func TestWithoutKafkaItsRowsSaySoAndDoNotPass(t *testing.T) {
	r := &rig{options: tiny(t)}
	if err := r.race(t.Context(), []measure{{entrants: []*entrant{syncedKafkaBatch}}}); err != nil {
		t.Fatal(err)
	}
	r.rates[weirBatch] = 1e9
	var table strings.Builder
	err := report(&table, []row{r.versus("publish", weirBatch, syncedKafkaBatch, atLeast(10))})
	if err == nil || !strings.Contains(err.Error(), "-kafka") || !strings.Contains(table.String(), "NOT MEASURED") {
		t.Fatalf("got %v and\n%s", err, &table)
	}
}

func TestTooSmallADiskIsRefusedBeforeAnyTurn(t *testing.T) {
	r := &rig{options: options{storedBytes: 1 << 60}, root: t.TempDir()}
	if err := r.preflight(t.Context(), measures); err == nil || !strings.Contains(err.Error(), "lower -stored") {
		t.Fatalf("got %v", err)
	}
}

func TestAStallIsChargedToEveryRequestThatItHoldsUp(t *testing.T) {
	const requests, stall = 10, 200 * time.Millisecond
	var stored atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && stored.Add(1) == 1 {
			time.Sleep(stall)
		}
		fmt.Fprintf(w, `{"results":[{"offset":0}],"offsets":[{"end":%d}]}`, stored.Load())
	}))
	defer server.Close()
	latencies, err := newPace(shape{connections: 1, events: 1}, 1000).publish(t.Context(), server.Listener.Addr().String(), requests)
	if err != nil || len(latencies) != requests || slices.Min(latencies) < inMilliseconds(stall)-requests {
		t.Fatalf("got %v, %v", latencies, err)
	}
}

func TestStampsComeBackAsTheyWereWritten(t *testing.T) {
	p := newPublication(shape{events: 2, stamped: true})
	p.stamp(time.Hour)
	if stamps, err := stampsIn(nil, p.request); err != nil || !slices.Equal(stamps, []time.Duration{time.Hour, time.Hour}) {
		t.Fatalf("got %v, %v", stamps, err)
	}
}

func TestAServerThatCheatsGetsNoFigure(t *testing.T) {
	for want, cheat := range map[string]struct {
		status int
		reply  string
	}{
		"503":                       {http.StatusServiceUnavailable, `{"results":[{"offset":0}]}`},
		"expected 1 results, got 0": {http.StatusOK, `{"results":[]}`},
		"but 0 stored":              {http.StatusOK, `{"results":[{"offset":0}]}` + strings.Repeat(" ", 100_000)}, // chunked
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				w.WriteHeader(cheat.status)
			}
			_, _ = io.WriteString(w, cheat.reply)
		}))
		_, err := publishTo(server.Listener.Addr().String(), shape{connections: 1, events: 1}).fill(t.Context(), moving(3))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
		server.Close()
	}
}

func TestAMissFailsTheReport(t *testing.T) {
	for _, c := range []struct {
		weir, baseline float64
		target         target
		met            bool
	}{
		{2, 1, atLeast(2), true}, {1.99, 1, atLeast(2), false}, {1, 0, atLeast(2), false},
		{39, 40, under(1), true}, {40, 40, under(1), false}, {math.NaN(), 1, under(1), false},
		{1, 1, atMost(1), true}, {1.01, 1, atMost(1), false},
		{0, 1, target{}, true}, {1, withoutKafka, target{}, true}, {1, withoutKafka, atMost(1), false},
	} {
		if err := report(io.Discard, []row{{weir: c.weir, baseline: c.baseline, target: c.target}}); (err == nil) != c.met {
			t.Errorf("%v against %v, %s: got %v", c.weir, c.baseline, c.target.text, err)
		}
	}
}

func TestValuesAreJSONOfTheStatedSize(t *testing.T) {
	if value := newValue(); len(value) != valueBytes || !json.Valid(value) {
		t.Fatalf("%d bytes: %s", len(value), value)
	}
}

func TestQuantilesInterpolate(t *testing.T) {
	samples := []float64{40, 10, 20, 30}
	if mid, top := median(samples), quantile(samples, 1); mid != 25 || top != 40 {
		t.Fatalf("median %v, maximum %v", mid, top)
	}
}
