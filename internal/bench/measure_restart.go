package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/internal/testweir"
)

// measureRestart fills a Weir that has its default settings, and then kills it
// again and again while it is being published to. The page cache is left as it is.
func measureRestart(ctx context.Context, r *rig) ([]row, error) {
	dir, err := os.MkdirTemp(r.root, "restart-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	v := &victim{binary: r.weir, dir: dir}
	if err := v.start(); err != nil {
		return nil, err
	}
	defer func() { v.Kill() }()
	if err := createTopic(v.Addr); err != nil {
		return nil, err
	}
	if _, err := publishWithID(ctx, v.Addr); err != nil {
		return nil, err
	}
	if err := fillTo(ctx, v.Addr, r.storedBytes); err != nil {
		return nil, err
	}

	var untilReady []float64
	for range r.rounds {
		ready, err := v.crashAndRecover(ctx, r.round/2)
		if err != nil {
			return nil, err
		}
		untilReady = append(untilReady, inMilliseconds(ready))
	}
	duplicate, err := publishWithID(ctx, v.Addr)
	if err != nil {
		return nil, err
	}
	untilIDs := inMilliseconds(time.Since(v.started))
	if !duplicate {
		return nil, fmt.Errorf("the id %q was stored again after the restart", restartID)
	}
	what := fmt.Sprintf("restart after kill -9 with %d MB stored, until ", r.storedBytes/1e6)
	return []row{
		{what + "ready", median(untilReady), 2000, milliseconds, "budget", under(1)},
		{what + "an id is accepted", untilIDs, median(untilReady), milliseconds, "until ready", target{}},
	}, nil
}

// fillTo publishes until the topic takes size bytes on disk.
func fillTo(ctx context.Context, addr string, size int64) error {
	for {
		topic, err := call[topicDescription](addr, http.MethodGet, topicPath, "")
		if err != nil || topic.Bytes >= size {
			return err
		}
		// An event takes more room than its value, but not twice as much.
		if _, err := publishTo(addr, batch).fill(ctx, moving(1+(size-topic.Bytes)/(2*valueBytes))); err != nil {
			return err
		}
	}
}

const restartID = "older than every other event"

// publishWithID tries for as long as Weir says that it is rebuilding its cache of ids.
func publishWithID(ctx context.Context, addr string) (duplicate bool, _ error) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		reply, err := call[struct{ Results [1]struct{ Duplicate bool } }](addr, http.MethodPost, topicPath+"/events",
			fmt.Sprintf(`{"id": %q, "value": 1}`, restartID))
		if !refusedWith(err, http.StatusServiceUnavailable) {
			return reply.Results[0].Duplicate, err
		}
	}
	return false, ctx.Err()
}

// victim is the latest run of Weir on one directory.
type victim struct {
	*testweir.Process
	binary, dir string
	started     time.Time
}

// start returns once Weir says that it is ready.
func (v *victim) start() error {
	v.started = time.Now()
	process, err := testweir.Launch(testweir.Command(v.binary, v.dir))
	if err != nil {
		return err
	}
	v.Process = process
	probe, err := dial(v.Addr)
	if err != nil {
		return err
	}
	defer probe.Close()
	_, err = probe.roundTrip(newRequest(http.MethodGet, "/readyz", nil))
	return err
}

// crashAndRecover kills Weir after it has been under load for a while, and
// returns how long the next run takes to be ready with all that was acknowledged.
func (v *victim) crashAndRecover(ctx context.Context, after time.Duration) (time.Duration, error) {
	before, err := storedEvents(v.Addr)
	if err != nil {
		return 0, err
	}
	var kill sync.Once
	var killed atomic.Bool
	acknowledged, err := drive(ctx, batch.connections, publishTo(v.Addr, batch).connect, func(t tally) bool {
		if lasting(after)(t) { // one connection kills while the others have requests under way
			killed.Store(true)
			kill.Do(v.Kill)
		}
		return killed.Load()
	})
	if !killed.Load() {
		return 0, err
	}
	if err := v.start(); err != nil {
		return 0, err
	}
	ready := time.Since(v.started)
	stored, err := storedEvents(v.Addr)
	if err == nil && stored-before < acknowledged.events {
		err = fmt.Errorf("%d events were acknowledged before the kill, but %d recovered", acknowledged.events, stored-before)
	}
	return ready, err
}
