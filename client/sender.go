package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// run is the producer's one goroutine.
func (p *Producer) run(ctx context.Context) {
	defer close(p.stopped)
	for batch := p.nextBatch(); len(batch) > 0; batch = p.nextBatch() {
		p.deliver(ctx, batch)
	}
}

// nextBatch waits until the head of the queue is due, and returns it. It returns
// nothing once the producer is closed and empty.
func (p *Producer) nextBatch() []outgoing {
	for {
		p.mu.Lock()
		queue := p.queue
		due := p.closed || p.urgent > p.finished || len(queue) >= p.opts.BatchEvents || p.bufferedBytes >= p.opts.BatchBytes
		p.mu.Unlock()
		var lingered <-chan time.Time
		if len(queue) > 0 {
			left := p.opts.Linger - time.Since(queue[0].accepted)
			due, lingered = due || left <= 0, time.After(left)
		}
		if due {
			return p.head(queue)
		}
		select {
		case <-p.wake:
		case <-lingered:
		}
	}
}

// head returns as much of queue as one request may carry.
func (p *Producer) head(queue []outgoing) []outgoing {
	size := 0
	for n, e := range queue {
		if size += len(e.line); n > 0 && (n == p.opts.BatchEvents || size > p.opts.BatchBytes) {
			return queue[:n]
		}
	}
	return queue
}

// deliver finishes every event of batch. The server refuses a request whole, so
// a refusal that one event may have caused is narrowed down by halving.
func (p *Producer) deliver(ctx context.Context, batch []outgoing) {
	unknown := false // whether a lost attempt may have stored the rest of batch
	for n := len(batch); len(batch) > 0; n = min(n, len(batch)) {
		lines := make([][]byte, n)
		for i := range lines {
			lines[i] = batch[i].line
		}
		results, err := p.client.publishLines(ctx, p.topic, nil, lines)
		switch {
		case err != nil && !blamesAnEvent(err):
			p.giveUp(batch, err, unknown)
			return
		case err != nil && n > 1:
			unknown, n = unknown || errors.Is(err, ErrOutcomeUnknown), n/2
		default:
			p.finish(batch[:n], results, err)
			batch, n = batch[n:], 2*n
		}
	}
}

func blamesAnEvent(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Code == CodeInvalidEvent || e.Code == CodeIDConflict || e.Code == CodeIDPending || e.Status == http.StatusRequestEntityTooLarge)
}

// giveUp fails batch and all that waits behind it.
func (p *Producer) giveUp(batch []outgoing, err error, unknown bool) {
	if unknown {
		err = unknownOutcome(err)
	}
	p.mu.Lock()
	behind := p.queue[len(batch):]
	p.halts, p.halt = p.halts+1, unsentError{err}
	p.haltUnheard = slices.ContainsFunc(p.queue, func(e outgoing) bool { return !e.awaited })
	p.mu.Unlock()
	p.finish(batch, nil, err)
	p.finish(behind, nil, unsentError{err})
}

// unsentError is the failure of an event that waited behind one that failed. It
// matches whatever its cause does, except ErrOutcomeUnknown.
type unsentError struct{ cause error }

func (e unsentError) Error() string {
	return fmt.Sprintf("not sent, because an earlier event failed (%v)", e.cause)
}
func (e unsentError) As(target any) bool { return errors.As(e.cause, target) }
func (e unsentError) Is(target error) bool {
	return !errors.Is(target, ErrOutcomeUnknown) && errors.Is(e.cause, target)
}

// finish reports the outcome of the events at the head of the queue, and removes them.
func (p *Producer) finish(events []outgoing, results []Result, err error) {
	size, unreported := 0, 0
	for i, e := range events {
		size += len(e.line)
		switch {
		case e.done != nil && err == nil:
			e.done(results[i], nil)
		case e.done != nil:
			e.done(Result{ID: e.id}, err)
		case err != nil:
			unreported++
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// Of several failures, the one to keep is one that may have stored something.
	if p.unreported += unreported; unreported > 0 && (p.failure == nil || errors.Is(err, ErrOutcomeUnknown)) {
		p.failure = err
	}
	clear(p.queue[:len(events)])
	p.queue = p.queue[len(events):]
	p.bufferedBytes -= size
	p.finished += int64(len(events))
	p.announceProgress()
}
