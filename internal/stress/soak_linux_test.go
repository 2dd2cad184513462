package stress

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testweir"
)

var soakFor = flag.Duration("soak", 0, "how long to soak, 10m or more; by default each activity is only tried")

const (
	// shortestSoak has several checkpoints and rounds of retention in each fifth.
	shortestSoak = 10 * time.Minute
	sampleEvery  = 5 * time.Second
)

func TestSoakLeaksNothing(t *testing.T) {
	if *soakFor != 0 && *soakFor < shortestSoak {
		t.Fatalf("a soak of less than %s has no plateau to compare with", shortestSoak)
	}
	c := startChurn(t)
	if *soakFor == 0 {
		expect.NoError(t, c.run(t.Context(), 3))
		c.checkJobsKeptUp(t)
		return
	}
	expect.NoError(t, fillMemories(c.weir))

	ctx, stop := context.WithTimeout(t.Context(), *soakFor)
	defer stop()
	var samples []sample
	began := time.Now()
	work, ctx := errgroup.WithContext(ctx)
	work.Go(func() error { return c.run(ctx, -1) })
	work.Go(func() error {
		return repeat(ctx, sampleEvery, -1, func(n int) error {
			s, err := c.sample()
			if samples = append(samples, s); n%12 == 0 {
				t.Logf("%6s %v", time.Since(began).Round(time.Second), s)
			}
			return err
		})
	})
	expect.NoError(t, work.Wait())
	c.checkJobsKeptUp(t)

	fifth := len(samples) / 5
	early, late := floor(samples[fifth:2*fifth]), floor(samples[len(samples)-fifth:])
	t.Logf("%-14s %14s %14s %10s", "floor of", "second fifth", "last fifth", "slack")
	for i, g := range gauges {
		t.Logf("%-14s %14d %14d %10d", g.name, early[i], late[i], g.slack)
	}
	if names := leaked(early, late); len(names) > 0 {
		heap, _ := c.text("GET /debug/pprof/heap?gc=1&debug=1", "")
		t.Errorf("these grew: %s. The largest holders of heap:\n%.20000s", strings.Join(names, ", "), heap)
	}
}

// fillMemories takes what Weir remembers of ended transactions, settled receipts
// and audited requests to its bounds, which a light load would take too long to reach.
// Its entries must be as large as the churn's, or their replacement would look like a leak.
func fillMemories(w *weir) error {
	const workers, transactions, receipts, audited = 32, 10_000, 32_768, 2_500
	if err := w.do(`PUT /v1/topics/fill {"retention": "1h"}`, `PUT /v1/groups/fill {"topics": ["fill"], "order": "none"}`,
		"POST /v1/topics/fill/events "+strings.Repeat(`{"value": "1"}`+"\n", receipts+workers)); err != nil {
		return err
	}
	var work errgroup.Group
	for worker := range workers {
		work.Go(func() error {
			for n := range transactions/workers + 1 {
				txn, err := w.Begin(testweir.TransactionSpec{Producer: fmt.Sprint("producer-", n*workers+worker)})
				if err == nil {
					err = w.Call(http.MethodPost, "/v1/transactions/"+txn.ID+"/abort", nil, nil)
				}
				if err != nil {
					return err
				}
			}
			for range audited/workers + 1 {
				if err := w.do("PUT /v1/topics/fill {}"); err != nil {
					return err
				}
			}
			for receipt := ""; ; {
				d, err := w.Poll("fill", "max=1&wait=0s&ack="+receipt)
				if receipt = d.Receipt; receipt == "" {
					return err
				}
			}
		})
	}
	if err := work.Wait(); err != nil {
		return err
	}
	return w.do("DELETE /v1/groups/fill", "DELETE /v1/topics/fill")
}

// repeat calls step at each interval until ctx ends or, unless that is
// negative, until it has run the given number of times.
func repeat(ctx context.Context, every time.Duration, times int, step func(n int) error) error {
	tick := time.NewTicker(every)
	defer tick.Stop()
	for n := 0; n != times; n++ {
		if err := step(n); err != nil {
			return err
		}
		if times < 0 {
			select {
			case <-ctx.Done():
				return nil
			case <-tick.C:
			}
		}
	}
	return nil
}

// A client that never closes its streams or deletes its topics looks, from
// outside, just like a server that forgets to.
func TestEveryGaugeNoticesALeak(t *testing.T) {
	w := startWeir(t, "--partitions=1")
	early, err := w.sample()
	expect.NoError(t, err)
	var wg sync.WaitGroup
	for i := range 150 {
		wg.Go(func() {
			topic := fmt.Sprintf("/v1/topics/kept-%d", i)
			err := w.do("POST " + topic + "/raw " + strings.Repeat("x", 10_000))
			if err == nil {
				_, err = w.open(t.Context(), adminToken, "GET "+topic+"/stream?start=earliest", "")
			}
			if err == nil {
				err = w.do("GET " + topic + "/partitions/0/events?offset=0")
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	late, err := w.sample()
	expect.NoError(t, err)
	if names := leaked(early, late); len(names) != len(gauges) {
		t.Errorf("only these noticed: %v, from %v to %v", names, early, late)
	}
}
