package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"time"
)

// syncAtPace is the plainest durable log under a load: it appends the
// values that are due to one growing file and syncs it, again and again, with no network
// and no reader. It returns how late each request became durable, in milliseconds.
func (r *rig) syncAtPace(ctx context.Context, p *pace, events int64) (latencies []float64, err error) {
	file, err := os.CreateTemp(r.root, "disk-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	requestBytes := p.shape.events * valueBytes
	values := make([]byte, p.shape.connections*requestBytes)
	_, _ = rand.Read(values) // documented never to fail

	for first := p.now(); int64(len(latencies)*p.shape.events) < events && ctx.Err() == nil; {
		due := first + time.Duration(len(latencies))*p.interval
		time.Sleep(due - p.now())
		requests := min(1+int((p.now()-due)/p.interval), p.shape.connections)
		if _, err := file.Write(values[:requests*requestBytes]); err != nil {
			return nil, err
		}
		if err := file.Sync(); err != nil {
			return nil, err
		}
		for i := range requests {
			latencies = append(latencies, inMilliseconds(p.now()-due-time.Duration(i)*p.interval))
		}
	}
	return latencies, ctx.Err()
}
