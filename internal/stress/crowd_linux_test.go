package stress

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/expect"
)

// nuisance is a kind of request that costs the server much and its sender little.
type nuisance struct {
	name  string
	count int
	// stalls has the client neither send more nor read, and never hang up.
	stalls  bool
	request func(n int) []byte
	answers tally
}

func nuisances() []*nuisance {
	const publish, ack = "POST /v1/topics/big/events", "POST /v1/groups/work/ack"
	always := func(request []byte) func(int) []byte { return func(int) []byte { return request } }
	large := strings.Repeat(`{"text": "`+strings.Repeat("x", 500_000)+`"}`, 8)
	var bomb bytes.Buffer
	packer := gzip.NewWriter(&bomb)
	_, _ = packer.Write(make([]byte, 16<<20))
	_ = packer.Close()
	var lines []string
	for i := range 5000 {
		lines = append(lines, fmt.Sprintf("H%d: 1", i))
	}
	return []*nuisance{
		{name: "slow headers", count: 500, stalls: true, request: always(wire(publish, "", lines...)[:40_000])},
		{name: "slow publishes", count: 1000, stalls: true, request: always(wire(publish, large)[:100_000])},
		{name: "slow acknowledgements", count: 300, stalls: true, request: always(wire(ack, large[:1_000_000])[:900_000])},
		{name: "slow reads", count: 500, stalls: true, request: always(wire("GET /v1/topics/shelf/partitions/0/events?offset=0&max_bytes=8MiB", ""))},
		{name: "slow polls", count: 500, stalls: true, request: func(n int) []byte {
			return wire(fmt.Sprintf("POST /v1/groups/g%d/poll?topics=shelf&max_bytes=8MiB", n), "")
		}},
		{name: "large bodies", count: 100, request: always(wire(publish, large))},
		{name: "bodies of tiny events", count: 200, request: always(wire(publish, strings.Repeat(`{"value":1}`, 30_000)))},
		{name: "compression bombs", count: 1000, request: always(wire(publish, bomb.String(), "Content-Encoding: gzip"))},
	}
}

func TestThousandsOfSlowAndLargeRequests(t *testing.T) {
	o := startOverloaded(t)
	expect.NoError(t, o.do(`PUT /v1/topics/shelf {"partitions": 1}`))
	for range 20 {
		expect.NoError(t, o.do("POST /v1/topics/shelf/raw "+strings.Repeat("x", 400_000)))
	}
	crowd := nuisances()
	var bystanders tally
	var resumed time.Duration
	o.during(func() {
		var wg sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		wg.Go(func() {
			_ = repeat(ctx, 25*time.Millisecond, -1, func(int) error {
				wg.Go(func() { bystanders.callOnce(o.addr, o.batch) })
				return nil
			})
		})
		began := time.Now()
		o.unleash(crowd)
		t.Logf("the large requests were all answered after %.1f s", time.Since(began).Seconds())
		o.awaitService()
		resumed = time.Since(began)
		stop()
		wg.Wait()
	})
	for _, n := range crowd {
		if !n.stalls {
			t.Logf("%s: %s", n.name, &n.answers)
		}
		if n.answers.count(http.StatusInternalServerError) > 0 {
			t.Errorf("%s caused an internal error", n.name)
		}
	}
	t.Logf("ordinary publishes meanwhile: %s", &bystanders)
	t.Logf("service had resumed %.1f s after the crowd began; the server's timeouts are %s", resumed.Seconds(), patience)
	o.require(bystanders.percentile(http.StatusTooManyRequests, 99) < quick, "refusals were not quick")
	o.require(bystanders.count(noReply) <= bystanders.total()/100, "over 1% of ordinary publishes got no reply")
	o.require(resumed < 4*patience, "service was slow to resume")
}

// unleash starts the whole crowd, mixed, within a second, and waits for those that do not stall.
func (o *overloaded) unleash(crowd []*nuisance) {
	const steps = 100
	var wg sync.WaitGroup
	for step := range steps {
		for _, n := range crowd {
			for count, i := n.count/o.scale, step; i < count; i += steps {
				wg.Go(func() {
					if n.stalls {
						o.stall(n.request(i))
					} else {
						n.answers.callOnce(o.addr, n.request(i))
					}
				})
			}
		}
		time.Sleep(time.Second / steps / time.Duration(o.scale))
	}
	wg.Wait()
}

func (o *overloaded) stall(request []byte) {
	conn, err := net.DialTimeout("tcp", o.addr, 2*patience)
	if err != nil {
		o.require(false, err.Error())
		return
	}
	o.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.(*net.TCPConn).SetReadBuffer(4096)
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = conn.Write(request) // the server may have refused it already
}

// awaitService returns once a large publish and a large read succeed, which
// they can only when the budgets have been given back.
func (o *overloaded) awaitService() {
	publish := wire("POST /v1/topics/big/events", strings.Repeat(`{"text": "`+strings.Repeat("x", 500_000)+`"}`, 8))
	read := wire("GET /v1/topics/shelf/partitions/0/events?offset=0", "")
	c := &caller{addr: o.addr}
	defer c.close()
	for deadline := time.Now().Add(time.Minute); c.call(publish) != http.StatusOK || c.call(read) != http.StatusOK; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			o.t.Error("service did not resume")
			return
		}
	}
}
