package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// ProducerOptions configure a [Producer]. A field that is not positive takes its default.
type ProducerOptions struct {
	// Linger is how long an event may wait for others. By default it does not:
	// a batch is whatever gathered while the previous one was being stored.
	Linger time.Duration
	// BatchEvents and BatchBytes bound a request: by default 5,000 events and
	// 1 MiB of JSON. A larger event travels alone.
	BatchEvents, BatchBytes int
	// BufferBytes bounds the JSON of the events that await their outcome, by
	// default to 32 MiB. At the bound, Send waits.
	BufferBytes int
}

// Producer publishes to one topic in batches. It is safe for concurrent use.
//
// It has one request in flight, so events are stored in the order in which they
// were accepted, through any retries. An event that the server refuses fails
// alone. When a batch fails for another reason, such as an outage that outlasts
// [Options.RetryFor], all that is buffered behind it fails too, unsent. So does
// every Send that is waiting for room, and the next one unless a Flush comes
// first: a loop that stops at Send's first error leaves no hole. The producer
// stays usable.
type Producer struct {
	client *Client
	topic  string
	opts   ProducerOptions
	abort  context.CancelFunc
	// wake tells the sender to look at the queue again.
	wake    chan struct{}
	stopped chan struct{}

	mu sync.Mutex
	// queue holds the events that have no outcome yet. Only the sender removes any.
	queue         []outgoing
	bufferedBytes int
	// accepted and finished count events from the start. Those up to urgent do not linger.
	accepted, finished, urgent int64
	// progress is closed and replaced when events finish or the producer closes.
	progress chan struct{}
	closed   bool
	// unreported counts the failures that no callback heard of, since the last Flush.
	unreported int
	failure    error
	// halts counts the times that the buffer was given up, last for the reason
	// halt. haltUnheard lasts until a Send or a Flush has returned since.
	halts       int
	halt        error
	haltUnheard bool
}

type outgoing struct {
	id       string
	line     []byte
	accepted time.Time
	done     func(Result, error)
	// awaited means that a SendSync is there to hear the outcome.
	awaited bool
}

// NewProducer starts a producer, which the caller must close.
func (c *Client) NewProducer(topic string, opts ProducerOptions) *Producer {
	opts.BatchEvents = cmp.Or(max(opts.BatchEvents, 0), 5000)
	opts.BatchBytes = cmp.Or(max(opts.BatchBytes, 0), 1<<20)
	opts.BufferBytes = cmp.Or(max(opts.BufferBytes, 0), 32<<20)
	ctx, abort := context.WithCancel(context.Background())
	p := &Producer{
		client: c, topic: topic, opts: opts, abort: abort,
		wake: make(chan struct{}, 1), stopped: make(chan struct{}), progress: make(chan struct{}),
	}
	go p.run(ctx)
	return p
}

// Send accepts a copy of event, waiting for room in the buffer until ctx ends.
// If it returns an error, the event is not sent. Otherwise ctx has no further
// say, and done is called exactly once; its Result has the ID even on failure.
//
// Callbacks run one at a time, in order, on the goroutine that sends, so they
// must not wait for this producer. If done is nil, Flush or Close reports a failure.
func (p *Producer) Send(ctx context.Context, event Event, done func(Result, error)) error {
	return p.accept(ctx, &event, done, false)
}

// SendSync sends event without lingering, and waits for its outcome. Concurrent
// calls share batches. If ctx ends after the event was accepted, the error
// matches [ErrOutcomeUnknown], and the Result has the ID to send it again with.
func (p *Producer) SendSync(ctx context.Context, event Event) (Result, error) {
	var (
		result  Result
		failure error
	)
	finished := make(chan struct{})
	if err := p.accept(ctx, &event, func(r Result, err error) { result, failure = r, err; close(finished) }, true); err != nil {
		return Result{}, err
	}
	select {
	case <-finished:
		return result, failure
	case <-ctx.Done():
		return Result{ID: event.ID}, unknownOutcome(ctx.Err())
	}
}

func (p *Producer) accept(ctx context.Context, event *Event, done func(Result, error), awaited bool) error {
	line, err := encode(event, "")
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	halts := p.halts
	for !p.closed && p.halts == halts && len(p.queue) > 0 && p.bufferedBytes+len(line) > p.opts.BufferBytes {
		if err := p.awaitProgress(ctx); err != nil {
			return fmt.Errorf("the producer's buffer is full: %w", err)
		}
	}
	if p.closed {
		return ErrClosed
	}
	if p.halts != halts || p.haltUnheard {
		p.haltUnheard = false
		return p.halt
	}
	p.queue = append(p.queue, outgoing{event.ID, line, time.Now(), done, awaited})
	p.bufferedBytes += len(line)
	if p.accepted++; awaited {
		p.urgent = p.accepted
	}
	p.wakeSender()
	return nil
}

func (p *Producer) wakeSender() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// awaitProgress hurries what is queued and waits, without the lock, for a change.
func (p *Producer) awaitProgress(ctx context.Context) error {
	p.urgent = p.accepted
	p.wakeSender()
	progress := p.progress
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-progress:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Producer) announceProgress() {
	close(p.progress)
	p.progress = make(chan struct{})
}

// Flush waits until every event accepted before it has its outcome. It reports
// the failures, since the last Flush, of events that had no callback.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for target := p.accepted; p.finished < target; {
		if err := p.awaitProgress(ctx); err != nil && p.finished < target {
			return unknownOutcome(fmt.Errorf("%d events are still being sent: %w", target-p.finished, err))
		}
	}
	n, err := p.unreported, p.failure
	if p.unreported, p.failure, p.haltUnheard = 0, nil, false; n == 0 {
		return nil
	}
	return fmt.Errorf("%d events failed, among them: %w", n, err)
}

// Close refuses further events and flushes. If ctx ends first, what is left
// fails. Either way every callback has run when it returns.
func (p *Producer) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed, p.urgent = true, p.accepted
	p.announceProgress()
	p.mu.Unlock()
	p.wakeSender()
	var cut error
	select {
	case <-p.stopped:
	case <-ctx.Done():
		p.mu.Lock()
		if len(p.queue) > 0 {
			cut = unknownOutcome(fmt.Errorf("closed with %d events unfinished: %w", len(p.queue), ctx.Err()))
		}
		p.mu.Unlock()
	}
	p.abort()
	<-p.stopped
	return errors.Join(cut, p.Flush(ctx))
}
