package stress

import (
	"context"
	"encoding/hex"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/expect"
)

var inFull = flag.Bool("overload", false, "overload in full, and judge memory and times; by default a small load has only its answers judged")

const (
	memoryBytes = 256 << 20
	// quick is the limit on the p99 of refusals. An acknowledgement, which also waits for the disk, has twice that.
	quick = time.Second
	// patience is the server's --read-timeout and --write-timeout.
	patience    = 3 * time.Second
	batchEvents = 200
)

// overloaded is a server that a generator on the same machine can outrun ten
// times over: it has one core, and spreads each request over many
// partitions that it stores with gzip.
type overloaded struct {
	*weir
	t     *testing.T
	addr  string
	batch []byte
	// scale divides every count and length of time.
	scale int
}

func startOverloaded(t *testing.T) *overloaded {
	o := &overloaded{t: t, scale: 1}
	timeout := patience
	if !*inFull {
		o.scale, timeout = 100, time.Minute
	}
	t.Setenv("GOMAXPROCS", "1")
	o.weir = startWeir(t, fmt.Sprint("--max-memory=", memoryBytes), fmt.Sprint("--read-timeout=", timeout), fmt.Sprint("--write-timeout=", timeout))
	o.addr = o.Process().Addr
	if *inFull {
		separateCores(t, o.Process().PID())
	}
	var body strings.Builder
	random, value := rand.NewChaCha8([32]byte{}), make([]byte, 16)
	for i := range batchEvents {
		_, _ = random.Read(value)
		fmt.Fprintf(&body, `{"key": "%d", "value": "%s"}`+"\n", i, hex.EncodeToString(value))
	}
	o.batch = wire("POST /v1/topics/load/events", body.String())
	expect.NoError(t, o.do(`PUT /v1/topics/load {"partitions": 512, "compression": "gzip"}`,
		`PUT /v1/groups/work {"topics": ["work"], "order": "none", "lease": "10m"}`,
		"POST /v1/topics/work/events "+strings.Repeat(`{"value": "1"}`, 1000)))
	return o
}

func TestTenTimesTheSustainableLoad(t *testing.T) {
	o := startOverloaded(t)
	before, rate := o.saturate()
	var flood *tally
	var offered float64
	o.during(func() { flood, offered = o.flood(10*rate, 4*time.Second/time.Duration(o.scale)) })
	time.Sleep(1500 * time.Millisecond) // the server stays wary for a second
	after, rateAfter := o.saturate()
	t.Logf("sustained %.0f requests a second before and %.0f after; offered %.1f times that", rate, rateAfter, offered/rate)
	t.Logf("publishes: %s", flood)

	stored, accepted := o.stored(), before.count(http.StatusOK)+flood.count(http.StatusOK)+after.count(http.StatusOK)
	if stored < accepted*batchEvents || stored > (accepted+flood.count(noReply))*batchEvents {
		t.Errorf("%d events are stored, from %d accepted requests and %d unanswered", stored, accepted, flood.count(noReply))
	}
	if flood.count(http.StatusOK)+flood.count(http.StatusTooManyRequests)+flood.count(noReply) != flood.total() {
		t.Error("a publish got something other than 200 or 429")
	}
	o.require(offered > 9*rate, "the generator fell behind")
	o.require(flood.count(http.StatusTooManyRequests) > 0 && flood.percentile(http.StatusTooManyRequests, 99) < quick, "refusals were not quick")
	o.require(flood.count(noReply) <= flood.total()/100, "over 1% of publishes got no reply")
	o.require(rateAfter > rate/2, "the rate did not recover")
}

// require judges what depends on the machine, and so only a full run.
func (o *overloaded) require(met bool, miss string) {
	o.t.Helper()
	if *inFull && !met {
		o.t.Error(miss)
	}
}

// saturate publishes as fast as answers come, and returns the requests accepted in a second.
func (o *overloaded) saturate() (*tally, float64) {
	var answers tally
	var wg sync.WaitGroup
	began := time.Now()
	for range 8 {
		wg.Go(func() {
			c := &caller{addr: o.addr}
			defer c.close()
			for more := true; more; more = time.Since(began) < 2*time.Second/time.Duration(o.scale) {
				answers.call(c, o.batch)
			}
		})
	}
	wg.Wait()
	if answers.count(http.StatusOK) != answers.total() {
		o.t.Errorf("eight publishers alone got %s", &answers)
	}
	return &answers, float64(answers.count(http.StatusOK)) / time.Since(began).Seconds()
}

// flood starts publishes on a schedule, however many are unanswered, and returns
// the rate that it kept. Each takes an idle connection, or else opens one.
func (o *overloaded) flood(rate float64, length time.Duration) (*tally, float64) {
	var answers tally
	var wg sync.WaitGroup
	total := int(rate*length.Seconds()) + 1
	idle := make(chan *caller, total)
	began := time.Now()
	for n := range total {
		time.Sleep(time.Until(began.Add(time.Duration(float64(n) / rate * float64(time.Second)))))
		c := &caller{addr: o.addr}
		select {
		case c = <-idle:
		default:
		}
		wg.Go(func() {
			if answers.call(c, o.batch); c.conn != nil {
				idle <- c
			}
		})
	}
	offered := float64(total) / time.Since(began).Seconds()
	wg.Wait()
	for close(idle); len(idle) > 0; {
		(<-idle).close()
	}
	return &answers, offered
}

func (o *overloaded) stored() (events int) {
	var topic struct{ Offsets []struct{ End int } }
	expect.NoError(o.t, o.Call(http.MethodGet, "/v1/topics/load", nil, &topic))
	for _, partition := range topic.Offsets {
		events += partition.End
	}
	return events
}

// during runs load while it watches memory and acknowledges events, each on a
// new connection, which is the harder case.
func (o *overloaded) during(load func()) {
	var requests [][]byte
	for range 200 / o.scale {
		d, err := o.Poll("work", "max=1")
		expect.NoError(o.t, err)
		requests = append(requests, wire("POST /v1/groups/work/ack", fmt.Sprintf(`{"receipt": %q}`, d.Receipt)))
	}
	var acks tally
	var peak int64
	var wg sync.WaitGroup
	ctx, stop := context.WithCancel(o.t.Context())
	wg.Go(func() {
		_ = repeat(ctx, 25*time.Millisecond, -1, func(n int) error {
			if n < len(requests) {
				wg.Go(func() { acks.callOnce(o.addr, requests[n]) })
			}
			return nil
		})
	})
	wg.Go(func() {
		if err := repeat(ctx, 5*time.Millisecond, -1, func(int) error {
			status, _ := o.proc("status")
			kibibytes, err := numberAfter(status, "RssAnon:")
			peak = max(peak, kibibytes<<10)
			return err
		}); err != nil {
			o.t.Error(err)
		}
	})
	load()
	stop()
	wg.Wait()
	o.t.Logf("peak anonymous memory: %d MiB of %d", peak>>20, memoryBytes>>20)
	o.t.Logf("acknowledgements: %s", &acks)
	if acks.count(http.StatusNoContent) != acks.total() {
		o.t.Error("an acknowledgement failed")
	}
	o.require(peak < memoryBytes, "memory passed --max-memory")
	o.require(acks.percentile(http.StatusNoContent, 99) < 2*quick, "acknowledgements were slow")
}
