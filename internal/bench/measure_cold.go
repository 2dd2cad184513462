package main

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// measureCold sets the publishers' p99, at half of their peak rate, beside a
// reader that takes old events from the disk as fast as it can, against their
// p99 alone.
func measureCold(ctx context.Context, r *rig) (rows []row, _ error) {
	defer collectSeldom()()
	err := r.withWeir("cold", func(weir server) error {
		if _, err := publishTo(weir.Addr, batch).fill(ctx, moving(max(1, r.backlogBytes/valueBytes))); err != nil {
			return err
		}
		reader, err := newColdReader(weir)
		if err != nil {
			return err
		}
		defer reader.Close()

		alone := func(ctx context.Context) (float64, error) {
			p := newPace(single, r.rates[weirSingle]/2)
			return p99(p.publish(ctx, weir.Addr, p.eventsIn(r.round)))
		}
		var eventsRead int64
		disturbed := func(ctx context.Context) (tail float64, _ error) {
			var finished atomic.Bool
			group, ctx := errgroup.WithContext(ctx)
			group.Go(func() error {
				t, err := stepUntil(ctx, []client{reader}, func(t tally) bool { return t.events > 0 && finished.Load() })
				eventsRead += t.events
				return err
			})
			group.Go(func() (err error) {
				defer finished.Store(true)
				tail, err = alone(ctx)
				return err
			})
			err := group.Wait()
			return tail, err
		}
		before, err := diskReadsOf(weir)
		if err != nil {
			return err
		}
		tails, err := r.compare(ctx, disturbed, alone)
		if err != nil {
			return err
		}
		after, err := diskReadsOf(weir)
		rows = []row{
			{"publishers' p99 beside a cold reader", tails[0], tails[1], milliseconds, "without it", atMost(2)},
			// A reader that the page cache served would prove nothing.
			{coldReadsRow, after - before, float64(eventsRead) * valueBytes / 1e6, megabytes, "values that it got", atLeast(0.8)},
		}
		return err
	})
	return rows, err
}

const coldReadsRow = "read from disk for the cold reader"

// coldReader goes round and round the events that were stored before it began,
// and evicts their segments before each lap.
type coldReader struct {
	*conn
	old       topicDescription
	segments  []string
	partition int
	offset    int64
}

func newColdReader(weir server) (_ *coldReader, err error) {
	c := &coldReader{}
	if c.old, err = call[topicDescription](weir.Addr, http.MethodGet, topicPath, ""); err != nil {
		return nil, err
	}
	if c.segments, err = weir.segments(); err != nil {
		return nil, err
	}
	if err := c.beginLap(); err != nil {
		return nil, err
	}
	c.conn, err = dial(weir.Addr)
	return c, err
}

func (c *coldReader) beginLap() error {
	c.partition, c.offset = 0, 0
	for _, path := range c.segments {
		if err := evict(path); err != nil {
			return err
		}
	}
	return nil
}

func (c *coldReader) step() (int, error) {
	if c.partition == len(c.old.Offsets) {
		return 0, c.beginLap()
	}
	want := min(1000, c.old.Offsets[c.partition].End-c.offset)
	if want == 0 {
		c.partition, c.offset = c.partition+1, 0
		return 0, nil
	}
	path := fmt.Sprintf("%s/partitions/%d/events?offset=%d&max=%d", topicPath, c.partition, c.offset, want)
	reply, err := c.roundTrip(newRequest(http.MethodGet, path, nil))
	if err != nil {
		return 0, err
	}
	if got := countEvents(reply); int64(got) != want {
		return 0, fmt.Errorf("%s returned %d events", path, got)
	}
	c.offset += want
	return int(want), nil
}
