package testweir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ErrNoReply wraps the failure of a request that may or may not have been served.
var ErrNoReply = errors.New("no reply")

// Problem is a reply whose status is not 2xx.
type Problem struct {
	Status int    `json:"-"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return fmt.Sprintf("%d %s: %s", p.Status, p.Code, p.Detail) }

// Event is an event to publish. Its value is a JSON string.
type Event struct {
	ID    string `json:"id,omitempty"`
	Key   string `json:"key,omitempty"`
	Value string `json:"value"`
}

// Position is where in its topic an event is stored.
type Position struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

// Result is Weir's answer for one published event.
type Result struct {
	Position
	ID        string `json:"id"`
	Duplicate bool   `json:"duplicate"`
}

// Record is an event as read.
type Record struct {
	Event
	Position
}

// Delivery is the answer to a poll.
type Delivery struct {
	Events  []Record `json:"events"`
	Receipt string   `json:"receipt"`
	Reason  string   `json:"reason"`
}

// Call sends request as JSON unless it is nil, and decodes the answer into
// reply unless that is nil. It fails with ErrNoReply or a *Problem.
func (s *Server) Call(method, path string, request, reply any) error {
	p := s.Process()
	if p == nil {
		return fmt.Errorf("%w: the server is down", ErrNoReply)
	}
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return err
		}
	}
	ctx, cancel := p.untilPaused()
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+p.Addr+path, &body)
	if err != nil {
		return err
	}
	if token := s.token.Load(); token != nil {
		req.Header.Set("Authorization", "Bearer "+*token)
	}
	response, err := s.client.Do(req)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoReply, err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrNoReply, err)
	case response.StatusCode/100 != 2:
		problem := &Problem{Status: response.StatusCode}
		if json.Unmarshal(answer, problem) != nil {
			problem.Detail = string(answer)
		}
		return problem
	case reply == nil:
		return nil
	}
	return json.Unmarshal(answer, reply)
}

// Publish sends events in one request, and returns a result for each.
func (s *Server) Publish(topic string, events ...Event) ([]Result, error) {
	var reply struct {
		Results []Result `json:"results"`
	}
	if err := s.Call(http.MethodPost, "/v1/topics/"+topic+"/events", events, &reply); err != nil {
		return nil, err
	}
	if len(reply.Results) != len(events) {
		return nil, fmt.Errorf("%d results for %d events", len(reply.Results), len(events))
	}
	return reply.Results, nil
}

// Poll polls a group with the given query string.
func (s *Server) Poll(group, query string) (Delivery, error) {
	var delivery Delivery
	err := s.Call(http.MethodPost, "/v1/groups/"+group+"/poll?"+query, nil, &delivery)
	return delivery, err
}

// Ack acknowledges a delivery.
func (s *Server) Ack(group, receipt string) error {
	return s.Call(http.MethodPost, "/v1/groups/"+group+"/ack", struct {
		Receipt string `json:"receipt"`
	}{receipt}, nil)
}

// ReadAll returns a topic's records by partition and offset, using no group.
func (s *Server) ReadAll(topic string) ([]Record, error) {
	var description struct {
		Offsets []struct {
			Partition int32 `json:"partition"`
			Start     int64 `json:"start"`
			End       int64 `json:"end"`
		} `json:"offsets"`
	}
	if err := s.Call(http.MethodGet, "/v1/topics/"+topic, nil, &description); err != nil {
		return nil, err
	}
	var records []Record
	for _, p := range description.Offsets {
		for offset := p.Start; offset < p.End; {
			var page struct {
				Events []Record `json:"events"`
				Next   int64    `json:"next"`
			}
			path := fmt.Sprintf("/v1/topics/%s/partitions/%d/events?offset=%d&max=1000", topic, p.Partition, offset)
			if err := s.Call(http.MethodGet, path, nil, &page); err != nil {
				return nil, err
			}
			if page.Next <= offset {
				return nil, fmt.Errorf("partition %d ends at %d, but reading stops at %d", p.Partition, p.End, offset)
			}
			records, offset = append(records, page.Events...), page.Next
		}
	}
	return records, nil
}
