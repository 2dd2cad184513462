package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// maxProblemBytes bounds what is read of an error's body.
const maxProblemBytes = 64 << 10

// request is one call of the HTTP API.
type request struct {
	method string
	path   string
	query  url.Values
	body   []byte
	// wait is how long the server may hold the reply back on purpose.
	wait        time.Duration
	lastEventID string
}

// route fills each %s of pattern with a name.
func route(pattern string, names ...string) string {
	for _, name := range names {
		pattern = strings.Replace(pattern, "%s", url.PathEscape(name), 1)
	}
	return pattern
}

// open makes one attempt and returns a successful response, its body unread.
func (c *Client) open(ctx context.Context, r request) (*http.Response, error) {
	if strings.Contains(r.path+"/", "//") {
		return nil, fmt.Errorf("a name is empty in %s", r.path)
	}
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(traced, r.method, c.url+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	if r.lastEventID != "" {
		req.Header.Set("Last-Event-ID", r.lastEventID)
	}
	response, err := c.http.Do(req)
	if err != nil {
		// Only net/http's own transport is known to report its connections.
		_, reports := c.http.Transport.(*http.Transport)
		if err = c.noReply(ctx, err); reports && !connected.Load() {
			return nil, err
		}
		return nil, r.mayHaveHappened(err)
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	problem := problemOf(response)
	// Weir's 503 and 507 promise that nothing was stored. A proxy's promise nothing.
	refused := problem.Code != "" && (problem.Status == http.StatusServiceUnavailable || problem.Status == http.StatusInsufficientStorage)
	if problem.Status >= 500 && !refused {
		return nil, r.mayHaveHappened(problem)
	}
	return nil, problem
}

func (r request) mayHaveHappened(err error) error {
	if r.method == http.MethodGet {
		return err
	}
	return unknownOutcome(err)
}

// errTimeout is the cause of an attempt that used up [Options.Timeout].
var errTimeout = errors.New("timed out")

// noReply describes a failed connection, unless the caller gave up first.
func (c *Client) noReply(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), errTimeout) {
		err = errTimeout
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	return fmt.Errorf("%w from %s: %w", ErrUnreachable, c.url, err)
}

func problemOf(response *http.Response) *Error {
	problem := new(Error)
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxProblemBytes)) // the status says enough without it
	if json.Unmarshal(body, problem) != nil || problem.Code == "" {
		*problem = Error{Detail: "the reply is not Weir's"}
		if to := response.Header.Get("Location"); to != "" {
			problem.Detail = fmt.Sprintf("the server redirects to %.200q; use that address", to)
		} else if line, _, _ := bytes.Cut(bytes.TrimSpace(body), []byte("\n")); len(line) > 0 {
			problem.Detail += fmt.Sprintf(": %.100q", line)
		}
	}
	problem.Status = response.StatusCode
	after := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		problem.RetryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		problem.RetryAfter = max(time.Until(at), 0)
	}
	return problem
}

// do makes one attempt, and decodes the answer into reply, or expects none if that is nil.
func (c *Client) do(ctx context.Context, r request, reply any) (http.Header, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout+r.wait, errTimeout)
	defer cancel()
	response, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, r.mayHaveHappened(c.noReply(ctx, err))
	}
	if reply != nil {
		err = json.Unmarshal(body, reply)
	} else if response.StatusCode != http.StatusNoContent { // a sign-in page answers 200 to anything
		err = errors.New("it should have no content")
	}
	if err != nil {
		return nil, r.mayHaveHappened(c.foreign(response.StatusCode, err))
	}
	return response.Header, nil
}

// foreign describes a success that Weir would not have worded so.
func (c *Client) foreign(status int, why error) error {
	return &Error{Status: status, Detail: fmt.Sprintf("the reply from %s is not Weir's: %v", c.url, why)}
}

// call makes one attempt, with body as JSON unless it is nil.
func call[Reply any](ctx context.Context, c *Client, method, path string, query url.Values, body any) (reply Reply, err error) {
	r := request{method: method, path: path, query: query}
	if body != nil {
		if r.body, err = marshal(body); err != nil {
			return reply, err
		}
	}
	_, err = c.do(ctx, r, &reply)
	return reply, err
}

func (c *Client) remove(ctx context.Context, path string, query url.Values) error {
	_, err := c.do(ctx, request{method: http.MethodDelete, path: path, query: query}, nil)
	return err
}

// list gathers every page of /v1/{collection}.
func list[Item any](ctx context.Context, c *Client, collection string) ([]Item, error) {
	all := []Item{}
	for after := ""; ; {
		page, err := call[map[string]json.RawMessage](ctx, c, http.MethodGet, "/v1/"+collection, url.Values{"after": {after}}, nil)
		if err != nil {
			return nil, err
		}
		var items []Item
		err = json.Unmarshal(page[collection], &items)
		if after = ""; err == nil && page["next"] != nil {
			err = json.Unmarshal(page["next"], &after)
		}
		if err != nil {
			return nil, c.foreign(http.StatusOK, err)
		}
		if all = append(all, items...); after == "" {
			return all, nil
		}
	}
}

// withNulls returns the JSON members of settings, with null in place of a zero
// value in the named ones. That is how the server is told to clear a setting.
func withNulls(settings any, names ...string) (map[string]json.RawMessage, error) {
	var members map[string]json.RawMessage
	data, err := marshal(settings)
	if err == nil {
		err = json.Unmarshal(data, &members)
	}
	for _, name := range names {
		switch string(members[name]) {
		case `""`, `0`, `"0s"`, `{}`:
			members[name] = json.RawMessage("null")
		}
	}
	return members, err
}
