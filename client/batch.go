package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

// PollOptions say what a poll asks for. A zero field takes the server's default.
type PollOptions struct {
	// Topics are required for a new group, and must match those of an existing one.
	Topics []string
	// Start is where a new group begins; by default [Earliest].
	Start Start
	// Consumer names a member, which keeps its partitions between polls. Under a
	// name, a batch whose reply was lost comes again at once, and not only when
	// its lease ends. No two consumers may run under one name.
	Consumer string
	// MaxEvents and MaxBytes bound a batch, by default to 100 events and 4 MiB.
	MaxEvents, MaxBytes int
	// Wait is how long to wait for events: by default 20 seconds, and if negative not at all.
	Wait time.Duration
	// Lease is how long until unacknowledged events are delivered again.
	Lease time.Duration
}

// Batch is a group's lease on some events. Mark the records that did not
// succeed, if any, and settle it once: with Ack, Nack, [Client.Commit] or
// [Transaction.Commit]. Its methods are safe for concurrent use.
type Batch struct {
	Records []Record
	// Gaps are offsets that were removed before the group read them.
	Gaps []Gap
	// Reason says why there are no records, as in "caught_up" or "paused".
	Reason string

	client         *Client
	group, receipt string
	// lease is no longer than the server's.
	lease time.Duration
	// positions outlive whatever the caller does to Records.
	positions []Position

	mu    sync.Mutex
	marks map[Position]mark
	state batchState
}

type batchState int

const (
	batchHeld batchState = iota
	batchSettling
	batchSettled
)

type mark struct {
	verdict verdict
	reason  string
}

type verdict int

const (
	verdictDone verdict = iota
	verdictRetry
	verdictReject
	verdictRelease
)

// Poll leases the next events of a group, which it creates if need be. Most
// programs want [Client.Consume], which is the loop around it.
func (c *Client) Poll(ctx context.Context, group string, opts PollOptions) (*Batch, error) {
	if opts.Wait == 0 {
		opts.Wait = 20 * time.Second
	}
	wait := max(opts.Wait, 0)
	// The server takes an empty parameter as absent.
	query := url.Values{
		"topics": {strings.Join(opts.Topics, ",")}, "start": {string(opts.Start)}, "consumer": {opts.Consumer},
		"max": {unlessZero(opts.MaxEvents)}, "max_bytes": {unlessZero(opts.MaxBytes)}, "wait": {wait.String()}, "encoding": {"text"},
	}
	if opts.Lease != 0 {
		query.Set("lease", opts.Lease.String())
	}
	var reply struct {
		Events       []Record
		Gaps         []Gap
		Reason       string
		Receipt      string
		LeaseExpires time.Time `json:"lease_expires"`
	}
	header, err := c.do(ctx, request{method: http.MethodPost, path: route("/v1/groups/%s/poll", group), query: query, wait: wait}, &reply)
	if err != nil {
		return nil, err
	}
	b := &Batch{
		Records: reply.Events, Gaps: reply.Gaps, Reason: reply.Reason,
		client: c, group: group, receipt: reply.Receipt, lease: opts.Lease, marks: map[Position]mark{},
	}
	for _, r := range b.Records {
		b.positions = append(b.positions, r.Position)
	}
	// Both times are the server's, so the two clocks need not agree. Date drops the fraction of a second.
	if now, err := http.ParseTime(header.Get("Date")); b.lease == 0 && err == nil {
		b.lease = reply.LeaseExpires.Sub(now) - time.Second
	}
	return b, nil
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// Retry marks r to be delivered again, counting an attempt. Under an order, what
// follows it in its partition or key comes again too.
func (b *Batch) Retry(r Record, reason string) { b.mark(r, verdictRetry, reason) }

// Reject marks r to go to the group's dead-letter topic.
func (b *Batch) Reject(r Record, reason string) { b.mark(r, verdictReject, reason) }

// Release marks r as not looked at: it comes again at no cost in attempts.
func (b *Batch) Release(r Record) { b.mark(r, verdictRelease, "") }

func (b *Batch) mark(r Record, v verdict, reason string) {
	const maxReasonBytes = 1024 // the server's limit
	b.mu.Lock()
	defer b.mu.Unlock()
	b.marks[r.Position] = mark{v, strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "")}
}

// settlement is the body of the requests that take a receipt.
type settlement struct {
	Group   string        `json:"group,omitempty"`
	Receipt string        `json:"receipt"`
	Retry   []failedEvent `json:"retry,omitempty"`
	Reject  []failedEvent `json:"reject,omitempty"`
	// Only differs when it is empty, which releases everything, and when it is nil.
	Only []Position `json:"only,omitzero"`
}

type failedEvent struct {
	Position
	Reason string `json:"reason,omitempty"`
}

// acknowledgement turns the marks into a request. The caller holds the lock.
func (b *Batch) acknowledgement() (settlement, error) {
	s := settlement{Receipt: b.receipt}
	done, released, marked := []Position{}, false, 0
	for _, at := range b.positions {
		m, ok := b.marks[at]
		if ok {
			marked++
		}
		switch m.verdict {
		case verdictDone:
			done = append(done, at)
		case verdictRetry:
			s.Retry = append(s.Retry, failedEvent{at, m.reason})
		case verdictReject:
			s.Reject = append(s.Reject, failedEvent{at, m.reason})
		case verdictRelease:
			released = true
		}
	}
	if released {
		s.Only = done
	}
	if marked < len(b.marks) {
		return s, errors.New("a record that was marked is not of this batch")
	}
	return s, nil
}

// settle calls send with the batch's acknowledgement, and notes whether the lease is over.
func (b *Batch) settle(send func(settlement) error) error {
	b.mu.Lock()
	before := b.state
	s, err := b.acknowledgement()
	b.state = max(before, batchSettling)
	b.mu.Unlock()
	if err == nil {
		err = send(s)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state = before; err == nil || leaseIsOver(err) {
		b.state = batchSettled
	}
	return err
}

func (b *Batch) is(state batchState) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state == state
}

func leaseIsOver(err error) bool {
	return CodeOf(err) == CodeLeaseLost || CodeOf(err) == CodeAlreadyCommitted
}

func (b *Batch) post(ctx context.Context, action string, s settlement) error {
	if b.receipt == "" {
		return nil // an empty batch holds nothing
	}
	body, err := marshal(s)
	if err != nil {
		return err
	}
	return b.client.insist(ctx, request{method: http.MethodPost, path: route("/v1/groups/%s/%s", b.group, action), body: body}, nil)
}

// Ack applies the marks and acknowledges every other record. [CodeLeaseLost]
// means that the events are no longer this batch's to settle: poll again.
func (b *Batch) Ack(ctx context.Context) error {
	return b.settle(func(s settlement) error { return b.post(ctx, "ack", s) })
}

// Nack drops the marks and hands the whole batch back, counting an attempt.
func (b *Batch) Nack(ctx context.Context) error {
	b.mu.Lock()
	clear(b.marks)
	b.mu.Unlock()
	return b.settle(func(settlement) error { return b.post(ctx, "nack", settlement{Receipt: b.receipt}) })
}

// Extend starts the lease afresh.
func (b *Batch) Extend(ctx context.Context) error {
	return b.post(ctx, "extend", settlement{Receipt: b.receipt})
}
