package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// minExtendInterval spaces the extensions of a lease that is very short or of unknown length.
const minExtendInterval = 50 * time.Millisecond

// ConsumeOptions configure [Client.Consume].
type ConsumeOptions struct {
	PollOptions
	// StopTimeout is how long the batch in hand has to be finished and
	// acknowledged once Consume's context ends. The default is 30 seconds.
	StopTimeout time.Duration
	// OnError hears of each failure that the loop survives, on Consume's
	// goroutine. By default they are logged with [slog.Warn].
	OnError func(error)
}

// Consume hands a group's batches to handle, one at a time, until ctx ends. For
// more workers, call it from more goroutines or processes.
//
// The lease is extended while handle runs. If handle returns nil the batch is
// acknowledged, with its marks; if it returns an error, the whole batch comes
// again after the group's backoff. A handler may instead settle the batch
// itself, as with [Client.Commit]. Delivery is at least once: what was handled
// but not acknowledged, because of a crash or a lost lease, comes again.
//
// The handler's context ends when the lease is lost, or StopTimeout after ctx.
//
// Consume waits out restarts and overload. It returns nil after a clean stop,
// and an error if the server refuses it for good or the last batch could not be settled.
func (c *Client) Consume(ctx context.Context, group string, opts ConsumeOptions, handle func(context.Context, *Batch) error) error {
	report := opts.OnError
	if report == nil {
		report = func(err error) { slog.Warn("weir consumer", "group", group, "error", err) }
	}
	var pauses backoff
	for ctx.Err() == nil {
		batch, err := c.Poll(ctx, group, opts.PollOptions)
		switch {
		case err == nil && len(batch.Records) > 0:
			pauses = backoff{}
			handleErr, settleErr := batch.process(ctx, cmp.Or(opts.StopTimeout, 30*time.Second), handle)
			if handleErr != nil {
				report(fmt.Errorf("handle a batch: %w", handleErr))
			}
			if settleErr == nil {
				continue
			}
			settleErr = fmt.Errorf("settle a batch, which may come again: %w", settleErr)
			if ctx.Err() != nil || !leaseIsOver(settleErr) && !transient(settleErr) {
				return settleErr
			}
			report(settleErr)
		case ctx.Err() != nil:
		case err == nil:
			pauses = backoff{}
			sleep(ctx, minBackoff) // a server that is stopping answers at once
		case transient(err):
			report(fmt.Errorf("poll: %w", err))
			sleep(ctx, pauses.after(err))
		default:
			return err
		}
	}
	return nil
}

// process runs handle under a lease that is kept alive, and then settles the batch.
func (b *Batch) process(running context.Context, stopTimeout time.Duration, handle func(context.Context, *Batch) error) (handleErr, settleErr error) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(running))
	defer cancel(nil)
	helpers.Go(func() {
		select {
		case <-running.Done():
			sleep(ctx, stopTimeout)
			cancel(errors.New("the consumer is stopping"))
		case <-ctx.Done():
		}
	})
	helpers.Go(func() {
		for sleep(ctx, max(b.lease/3, minExtendInterval)) && !b.is(batchSettled) {
			// A settlement in flight ends the lease too, and must be left to hear its reply.
			if err := b.Extend(ctx); leaseIsOver(err) && b.is(batchHeld) {
				cancel(err)
			}
		}
	})
	switch handleErr = handle(ctx, b); {
	case b.is(batchSettled):
		return handleErr, nil
	case ctx.Err() != nil:
		return handleErr, context.Cause(ctx)
	case handleErr != nil:
		return handleErr, b.Nack(ctx)
	}
	return nil, b.Ack(ctx)
}
