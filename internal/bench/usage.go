package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// watchMemory samples a process's anonymous memory, at least once, while work runs.
func watchMemory(p server, work func() (tally, error)) (samples []float64, _ error) {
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
func memoryOf(p server, field string) (float64, error) {
	kibibytes, err := procField(p, "status", field)
	return kibibytes * 1024 / 1e6, err
}

// diskReadsOf returns the megabytes that a process has had fetched from storage.
func diskReadsOf(p server) (float64, error) {
	bytes, err := procField(p, "io", "read_bytes")
	return bytes / 1e6, err
}

func procField(p server, file, field string) (value float64, _ error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file))
	if err != nil {
		return 0, fmt.Errorf("measuring a process needs Linux: %w", err)
	}
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return 0, fmt.Errorf("read %s of process %d: %w", field, p.PID(), err)
	}
	return value, nil
}
