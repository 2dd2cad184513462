package client

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
)

// Result says where an event is stored.
type Result struct {
	ID        string `json:"id"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Duplicate means that the id was already stored, at this position. An
	// attempt of the same call, whose reply was lost, may have stored it.
	Duplicate bool `json:"duplicate,omitempty"`
}

type publishReply struct {
	Results []Result `json:"results"`
}

// Publish stores all of the events or none, and returns once they are synced to
// disk. Result i belongs to event i.
//
// It writes the ids that it assigns into events, so after [ErrOutcomeUnknown] it
// is safe to pass the same slice again. To publish a slice's events anew, clear their ids.
func (c *Client) Publish(ctx context.Context, topic string, events []Event) ([]Result, error) {
	return c.publish(ctx, topic, nil, events)
}

func (c *Client) publish(ctx context.Context, topic string, query url.Values, events []Event) ([]Result, error) {
	if len(events) == 0 {
		return nil, nil
	}
	lines := make([][]byte, len(events))
	for i := range events {
		var err error
		if lines[i], err = encode(&events[i], ""); err != nil {
			return nil, fmt.Errorf("event %d: %w", i, err)
		}
	}
	return c.publishLines(ctx, topic, query, lines)
}

// encode gives e an id if it has none, and returns it as JSON.
func encode(e *Event, topic string) ([]byte, error) {
	if e.ID == "" {
		e.ID = newID()
	}
	w, err := e.wire()
	if err != nil {
		return nil, err
	}
	w.Topic = topic
	return marshal(w)
}

func (c *Client) publishLines(ctx context.Context, topic string, query url.Values, lines [][]byte) ([]Result, error) {
	r := request{method: http.MethodPost, path: route("/v1/topics/%s/events", topic), query: query, body: bytes.Join(lines, []byte("\n"))}
	return c.store(ctx, r, len(lines))
}

// store sends a request that stores n events.
func (c *Client) store(ctx context.Context, r request, n int) ([]Result, error) {
	var reply publishReply
	if err := c.insist(ctx, r, &reply); err != nil {
		return nil, err
	}
	if len(reply.Results) != n {
		return nil, unknownOutcome(fmt.Errorf("the reply from %s has %d results for %d events", c.url, len(reply.Results), n))
	}
	return reply.Results, nil
}
