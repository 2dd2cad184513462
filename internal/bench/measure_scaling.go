package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// Work that is exactly linear would miss a bound of ten every other run, so time
// is allowed the noise between two medians.
const (
	growth      = 10
	timingNoise = 1.2
)

// dimension is something that a server can have many of.
type dimension struct {
	name     string
	perUsual int // how many of it there are for each of -usual
	// work gives a new Weir n of it, and uses each.
	work func(ctx context.Context, addr string, n int) error
}

var dimensions = []dimension{
	{"events", 1000, withEvents},
	{"topics", 1, withTopics},
	{"partitions", 1, withPartitions},
	{"groups", 1, withGroups},
	{"keys", 200, withKeys},
	{"ids", 1000, withIDs},
}

// measureScaling checks that time and memory grow no faster than the work.
func measureScaling(ctx context.Context, r *rig) ([]row, error) {
	var rows []row
	for _, d := range dimensions {
		usual := r.usual * d.perUsual
		var peaks, usualPeaks []float64
		times, err := r.compare(ctx, r.working(d, growth*usual, &peaks), r.working(d, usual, &usualPeaks))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.name, err)
		}
		many, against := fmt.Sprintf("%d %s", growth*usual, d.name), fmt.Sprintf("%d %s", usual, d.name)
		rows = append(rows,
			row{"time for " + many, times[0], times[1], milliseconds, against, atMost(growth * timingNoise)},
			row{"memory taken by " + many, median(peaks), median(usualPeaks), megabytes, against, atMost(growth)})
	}
	return rows, nil
}

// working is Weir as a contender, with the milliseconds that it takes over n of
// d. Each turn adds to peaks how far its anonymous memory rose, as at least 1 MB.
func (r *rig) working(d dimension, n int, peaks *[]float64) contender {
	return func(ctx context.Context) (float64, error) {
		var elapsed time.Duration
		err := r.withEmptyWeir(fmt.Sprintf("scaling-%s-%d", d.name, n), func(weir server) error {
			resting, err := memoryOf(weir, "RssAnon")
			if err != nil {
				return err
			}
			samples, err := watchMemory(weir, func() (tally, error) {
				start := time.Now()
				err := d.work(ctx, weir.Addr, n)
				elapsed = time.Since(start)
				return tally{}, err
			})
			if err == nil {
				*peaks = append(*peaks, max(slices.Max(samples)-resting, 1))
			}
			return err
		})
		return inMilliseconds(elapsed), err
	}
}

// passThrough publishes events to a new topic, and has a group in the given order drain it.
func passThrough(ctx context.Context, addr string, partitions int, s shape, events int, order string) error {
	if err := setPartitions(addr, partitions); err != nil {
		return err
	}
	// With few connections, little of the time goes to preparing their requests.
	s.connections = 4
	if _, err := publishTo(addr, s).fill(ctx, moving(int64(events))); err != nil {
		return err
	}
	if _, err := call[struct{}](addr, http.MethodPut, "/v1/groups/scaling", fmt.Sprintf(`{"topics": ["bench"], "order": %q}`, order)); err != nil {
		return err
	}
	_, err := drain(ctx, addr, "scaling", "&max=1000")
	return err
}

func withEvents(ctx context.Context, addr string, n int) error {
	return passThrough(ctx, addr, partitions, batch, n, "partition")
}

func withIDs(ctx context.Context, addr string, n int) error {
	return passThrough(ctx, addr, partitions, batch.withIDs(), n, "partition")
}

func withKeys(ctx context.Context, addr string, n int) error {
	return passThrough(ctx, addr, partitions, batch.withKeys(0), n, "key")
}

func withPartitions(ctx context.Context, addr string, n int) error {
	return passThrough(ctx, addr, n, batch.withKeys(0), n*batch.events, "partition")
}

// withTopics creates each topic by publishing to it, and has one group drain them all.
func withTopics(ctx context.Context, addr string, n int) error {
	var group struct {
		Topics []string `json:"topics"`
	}
	event := fmt.Sprintf(`{"value":%s}`, newValue())
	for i := range n {
		group.Topics = append(group.Topics, fmt.Sprint("topic-", i))
		if _, err := call[struct{}](addr, http.MethodPost, "/v1/topics/"+group.Topics[i]+"/events", event); err != nil {
			return err
		}
	}
	settings, err := json.Marshal(group)
	if err != nil {
		return err
	}
	if _, err := call[struct{}](addr, http.MethodPut, "/v1/groups/scaling", string(settings)); err != nil {
		return err
	}
	_, err = drainGroup(ctx, addr, "scaling", "", int64(n))
	return err
}

// withGroups has each group poll and acknowledge the same batch.
func withGroups(ctx context.Context, addr string, n int) error {
	if err := setPartitions(addr, 1); err != nil {
		return err
	}
	one := batch
	one.connections = 1
	if _, err := publishTo(addr, one).fill(ctx, moving(1)); err != nil {
		return err
	}
	c, err := dial(addr)
	if err != nil {
		return err
	}
	defer c.Close()
	for i := range n {
		member := consumer{conn: c, poll: fmt.Sprintf("/v1/groups/g%d/poll?topics=bench&wait=0s&ack=", i)}
		for _, want := range []int{batch.events, 0} {
			got, err := member.step()
			if err != nil {
				return err
			}
			if got != want {
				return fmt.Errorf("group %d got %d events, not %d", i, got, want)
			}
		}
	}
	return ctx.Err()
}
