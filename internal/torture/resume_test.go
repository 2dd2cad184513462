package torture

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/torture/history"
)

// awaitService returns once every part of Weir has done something that began after
// the call, and says how long after a fault that was for each.
func (f *fleet) awaitService(fault time.Time) (times string, err error) {
	var parts errgroup.Group
	var mu sync.Mutex
	var resumed []string
	await := func(part string, wait func() error) {
		parts.Go(func() error {
			err := wait()
			mu.Lock()
			defer mu.Unlock()
			resumed = append(resumed, fmt.Sprintf("%s %.1fs", part, time.Since(fault).Seconds()))
			return err
		})
	}
	since := f.tick()
	due := testpg.Value[int](f.t, f.bank.dsn, `SELECT count(*) FROM due`)
	await("publishing and reading", f.prober.publishAndRead)
	await("alerts", func() error { return f.awaitAlerts(due + 1) })
	for _, g := range consumerGroups {
		await(g.Name, func() error { return f.awaitDelivery(g.Name, since) })
	}
	err = parts.Wait()
	return strings.Join(resumed, ", "), err
}

func (r *run) awaitDelivery(group string, since history.Tick) error {
	return r.await(group+" to deliver again", func() (delivered bool) {
		r.record(func(h *history.History) {
			delivered = slices.ContainsFunc(h.Polls, func(p history.Poll) bool { return p.Began > since && p.Group == group })
		})
		return delivered
	})
}

// publishAndRead writes so many events with ids that they reach every partition of
// their topics, and waits until readers see them.
func (w *writer) publishAndRead() error {
	write, q := &history.Write{Producer: w.name, Began: w.tick()}, request{}
	for i := range 64 {
		e := w.newEvent(topicsForIDs[i%len(topicsForIDs)])
		e.Key = fmt.Sprint("k", i/len(topicsForIDs))
		write.Events, q.ids = append(write.Events, e), append(q.ids, e.Value)
	}
	q.events = write.Events
	outcome, err := w.persist(func() error { return w.send(q) })
	if w.endWrite(write, outcome); err != nil {
		return err
	}
	last := map[history.Partition]int64{}
	for _, e := range write.Events {
		last[e.Told[0].Partition] = e.Told[0].Offset
	}
	for p, offset := range last {
		if err := w.await(fmt.Sprint("an event to show in ", p), func() bool {
			reply, _ := readPage[history.Record](w.run, p, offset, 1)
			return len(reply.Events) > 0
		}); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) awaitAlerts(n int) error {
	var next int64
	return r.await("a new alert", func() bool {
		time.Sleep(r.paced(consumerPause))
		reply, _ := readPage[struct{}](r, history.Partition{Topic: "alerts"}, next, 10_000)
		next, n = max(next, reply.Next), n-len(reply.Events)
		return n <= 0
	})
}

// awaitSettled waits, while nobody writes, until what dead gateways left open has been ended.
func (r *run) awaitSettled() error {
	for name := range topics {
		if err := r.await("open transactions to end in "+name, func() bool {
			var topic struct{ Offsets []history.Extent }
			return r.call(http.MethodGet, "/v1/topics/"+name, nil, &topic) == nil && !slices.ContainsFunc(topic.Offsets, func(e history.Extent) bool {
				reply, err := readPage[struct{}](r, history.Partition{Topic: name, Index: e.Index}, max(e.End-1, 0), 1)
				return err != nil || reply.Next < e.End
			})
		}); err != nil {
			return err
		}
	}
	return nil
}
