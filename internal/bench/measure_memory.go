package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/internal/testweir"
)

// measureMemory checks that memory does not follow the size of the log. It
// watches anonymous memory, since mapped segments are the kernel's to reclaim.
func measureMemory(ctx context.Context, r *rig) ([]row, error) {
	tenth := max(1, r.backlogBytes/valueBytes/10)
	var first, last, draining []float64
	err := r.withWeir("memory", func(weir *testweir.Process) (err error) {
		publish := func(tenths int64) func() (tally, error) {
			return func() (tally, error) { return publishTo(weir.Addr, batch)(ctx, moving(tenths*tenth)) }
		}
		if first, err = watchMemory(weir, publish(1)); err != nil {
			return err
		}
		if _, err = publish(8)(); err != nil {
			return err
		}
		if last, err = watchMemory(weir, publish(1)); err != nil {
			return err
		}
		draining, err = watchMemory(weir, func() (tally, error) { return drain(ctx, weir.Addr, "memory", "") })
		return err
	})
	if err != nil {
		return nil, err
	}
	const against = "publishing the first tenth"
	baseline, size := slices.Max(first), fmt.Sprintf("%d MB", r.backlogBytes/1e6)
	return []row{
		{"peak memory, publishing the last tenth of " + size, slices.Max(last), baseline, megabytes, against, under(1.5)},
		{"peak memory, draining all " + size, slices.Max(draining), baseline, megabytes, against, under(1.5)},
	}, nil
}

// watchMemory samples a process's anonymous memory, at least once, while work runs.
func watchMemory(p *testweir.Process, work func() (tally, error)) (samples []float64, _ error) {
	done := make(chan error, 1)
	go func() {
		_, err := work()
		done <- err
	}()
	for {
		sample, err := memoryOf(p, "RssAnon")
		if err != nil {
			<-done
			return nil, err
		}
		samples = append(samples, sample)
		select {
		case err := <-done:
			return samples, err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// memoryOf returns a field of Linux's /proc/PID/status, in megabytes.
func memoryOf(p *testweir.Process, field string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, fmt.Errorf("measuring memory needs Linux: %w", err)
	}
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0, fmt.Errorf("read %s of process %d: %w", field, p.PID(), err)
	}
	return kibibytes * 1024 / 1e6, nil
}
