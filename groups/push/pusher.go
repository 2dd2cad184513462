package push

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

const (
	// leaseMargin is how much a lease outlasts its request's timeout, so that the
	// slowest target cannot lose it.
	leaseMargin = 30 * time.Second
	// warningInterval spaces a group's log lines about its target.
	warningInterval = 10 * time.Second
)

// pusher delivers one group. It has one poll waiting at most, and a goroutine
// for each request in flight.
type pusher struct {
	*Service
	group  string
	logger *slog.Logger

	// These are run's. A request counts as in flight until its event is settled.
	inFlight, concurrency int
	finished              chan struct{}

	warnedAtMs atomic.Int64
	throttle   atomic.Pointer[throttle]
}

// throttle is a target's request to be left alone for a while.
type throttle struct {
	url   string
	until time.Time
}

// throttled reports whether a URL has asked for a pause that is not over.
func (p *pusher) throttled(url string) bool {
	t := p.throttle.Load()
	return t != nil && t.url == url && time.Now().Before(t.until)
}

func newPusher(s *Service, group string) *pusher {
	return &pusher{
		Service: s, group: group, logger: s.opts.Logger.With("group", group),
		concurrency: 1, finished: make(chan struct{}, maxConcurrency),
	}
}

// run pushes until ctx ends, and returns once its requests have too.
func (p *pusher) run(ctx context.Context) {
	requests, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()

	var idle backoff
	for p.awaitRoom(ctx) {
		if p.dispatch(ctx, requests) {
			idle = backoff{}
		} else {
			idle.wait(ctx)
		}
	}

	defer time.AfterFunc(p.opts.Grace, cutOff).Stop()
	for range p.inFlight {
		<-p.finished
	}
}

func (p *pusher) awaitRoom(ctx context.Context) bool {
	for !p.hasRoom() {
		select {
		case <-p.finished:
			p.inFlight--
		case <-ctx.Done():
			return false
		}
	}
	return ctx.Err() == nil
}

func (p *pusher) hasRoom() bool {
	for ; len(p.finished) > 0; p.inFlight-- {
		<-p.finished
	}
	return p.inFlight < p.concurrency
}

// dispatch waits for an event and starts its request. It returns false if trying
// again at once could spin: polls fail, or no longer wait because Weir is stopping.
func (p *pusher) dispatch(ctx, requests context.Context) bool {
	poll := groups.Poll{ForPush: true, Max: 1, Wait: groups.MaxWait, Lease: p.opts.Timeout + leaseMargin}
	deadline := time.Now().Add(poll.Wait)
	delivery, err := p.groups.Poll(ctx, p.group, poll)
	if err != nil && ctx.Err() == nil && !stoppedPushing(err) {
		p.logger.Error("cannot read events to push; retrying", "error", err)
	}
	if len(delivery.Events) == 0 {
		return time.Now().After(deadline)
	}

	setting := p.settingOf(ctx, p.group)
	p.concurrency = min(max(1, cmp.Or(setting.Concurrency, defaultConcurrency)), maxConcurrency)
	if setting.URL == "" || !p.hasRoom() || p.throttled(setting.URL) { // things changed while the poll waited
		p.release(ctx, delivery.Receipt)
		return false
	}
	if err := p.groups.DecodeEvent(ctx, &delivery.Events[0]); err != nil {
		p.logger.Warn("cannot read the schema of an event to push; retrying", "error", err)
		p.release(ctx, delivery.Receipt)
		return false
	}
	p.inFlight++
	go func() {
		p.deliver(requests, setting, delivery)
		p.finished <- struct{}{}
	}()
	return true
}

func stoppedPushing(err error) bool {
	code := broker.CodeOf(err)
	return code == groups.CodeGroupNotFound || code == groups.CodePushGroup || code == broker.CodeNotOwner
}

// deliver sends a lease's event and settles it.
func (p *pusher) deliver(ctx context.Context, setting groups.Push, delivery groups.Delivery) {
	e := &delivery.Events[0]
	ack := groups.Ack{Receipt: delivery.Receipt}
	switch failed := p.send(ctx, setting, e); {
	case failed == nil:
	case failed.unanswered && ctx.Err() != nil: // cut off, through no fault of the target's
		p.release(ctx, delivery.Receipt)
		return
	default:
		ack.Retry = []groups.Position{{Topic: e.Topic, Partition: e.Partition, Offset: e.Offset}}
		ack.Reason, ack.Delay = failed.reason, failed.retryAfter
		if p.warn(e, failed.reason); failed.throttled {
			p.throttle.Store(&throttle{url: setting.URL, until: time.Now().Add(*failed.retryAfter)})
		}
	}
	p.settle(ctx, ack, delivery.LeaseExpires)
}

// settle stores an outcome. It persists while the lease lasts, because giving up
// means sending the event again.
func (p *pusher) settle(ctx context.Context, ack groups.Ack, expires time.Time) {
	var failures backoff
	for {
		err := p.groups.Ack(context.WithoutCancel(ctx), p.group, ack)
		if err == nil || stoppedPushing(err) || broker.CodeOf(err) == groups.CodeLeaseLost {
			return // a lease is lost to a seek or a change of settings, which then decides what is sent
		}
		if time.Now().After(expires) || !failures.wait(ctx) {
			p.logger.Error("cannot store the outcome of a push, so its event will be sent again", "error", err)
			return
		}
	}
}

func (p *pusher) release(ctx context.Context, receipt string) {
	_ = p.groups.Release(ctx, p.group, receipt) // or else the lease has ended, or will expire
}

// warn logs a failed request, unless it has lately logged another.
func (p *pusher) warn(e *groups.Event, reason string) {
	last, now := p.warnedAtMs.Load(), time.Now().UnixMilli()
	if now-last >= warningInterval.Milliseconds() && p.warnedAtMs.CompareAndSwap(last, now) {
		p.logger.Warn("a push failed", "topic", e.Topic, "partition", e.Partition, "offset", e.Offset, "attempt", e.Attempt, "reason", reason)
	}
}
