package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// Output is an event and the topic that it goes to.
type Output struct {
	Topic string `json:"topic"`
	Event Event  `json:"event"`
}

type commitRequest struct {
	Events []json.RawMessage `json:"events,omitempty"`
	Ack    *settlement       `json:"ack,omitempty"`
}

// Commit publishes outputs and acknowledges batch, with its marks, in one atomic
// step. The batch may be nil. Ids are assigned as in [Client.Publish].
//
// After [CodeAlreadyCommitted] or [CodeLeaseLost], either the outputs are stored
// or the batch comes again: poll on, and never publish them some other way. A
// handler of [Client.Consume] can simply return Commit's error.
func (c *Client) Commit(ctx context.Context, batch *Batch, outputs []Output) (results []Result, err error) {
	var commit commitRequest
	for i := range outputs {
		line, err := encode(&outputs[i].Event, outputs[i].Topic)
		if err != nil {
			return nil, fmt.Errorf("event %d: %w", i, err)
		}
		commit.Events = append(commit.Events, line)
	}
	if len(outputs) == 0 && (batch == nil || batch.receipt == "") {
		return nil, nil
	}
	err = commit.send(batch, func(body []byte) (err error) {
		results, err = c.store(ctx, request{method: http.MethodPost, path: "/v1/commit", body: body}, len(outputs))
		return err
	})
	return results, err
}

// send posts the commit, together with the acknowledgement of batch if there is one.
func (r commitRequest) send(batch *Batch, post func(body []byte) error) error {
	send := func() error {
		body, err := marshal(r)
		if err != nil {
			return err
		}
		return post(body)
	}
	if batch == nil || batch.receipt == "" {
		return send()
	}
	return batch.settle(func(s settlement) error {
		s.Group, r.Ack = batch.group, &s
		return send()
	})
}

// TransactionOptions configure [Client.Begin]. All are optional.
type TransactionOptions struct {
	// Producer aborts and fences the earlier transaction of the same name.
	Producer string
	// Group is the one whose batch the commit may acknowledge.
	Group string
	// Timeout is when the transaction aborts by itself: by default a minute, at most 15.
	Timeout time.Duration
}

// Transaction is work that spans requests and becomes visible all at once.
// Readers wait behind it while it is open. A restart of the server aborts it.
type Transaction struct {
	client *Client
	id     string
}

// Begin opens a transaction, which the caller must commit or abort.
func (c *Client) Begin(ctx context.Context, opts TransactionOptions) (*Transaction, error) {
	begun, err := call[struct{ ID string }](ctx, c, http.MethodPost, "/v1/transactions", nil, struct {
		Producer string   `json:"producer,omitempty"`
		Group    string   `json:"group,omitempty"`
		Timeout  Duration `json:"timeout,omitempty"`
	}{opts.Producer, opts.Group, Duration(opts.Timeout)})
	if err != nil {
		return nil, err
	}
	return &Transaction{c, begun.ID}, nil
}

// ID returns the server's name for the transaction.
func (t *Transaction) ID() string { return t.id }

// Publish is [Client.Publish] within the transaction.
func (t *Transaction) Publish(ctx context.Context, topic string, events []Event) ([]Result, error) {
	return t.client.publish(ctx, topic, url.Values{"transaction": {t.id}}, events)
}

// Commit makes the events visible and acknowledges batch, which may be nil, in
// the same step. After [ErrOutcomeUnknown], calling it again finds out.
func (t *Transaction) Commit(ctx context.Context, batch *Batch) error {
	return commitRequest{}.send(batch, func(body []byte) error {
		return t.client.insist(ctx, request{method: http.MethodPost, path: route("/v1/transactions/%s/commit", t.id), body: body}, nil)
	})
}

// Abort discards the events. After a commit it fails and changes nothing, so it can be deferred.
func (t *Transaction) Abort(ctx context.Context) error {
	return t.client.insist(ctx, request{method: http.MethodPost, path: route("/v1/transactions/%s/abort", t.id)}, nil)
}
