package torture

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/eventweir/weir/internal/testweir"
	"github.com/eventweir/weir/internal/torture/history"
)

// expectedCodes are the refusals that faults and races can cause.
var expectedCodes = []string{
	"unavailable", "overloaded", "disk_full", "outcome_unknown", "id_pending",
	"lease_lost", "already_committed", "fenced", "transaction_aborted", "transaction_committed",
}

// client speaks HTTP to Weir over connections that can be cut.
type client struct {
	recorder *recorder
	address  func() string
	http     *http.Client
	// balanced says that address names each of several gateways in turn.
	balanced bool
	lossy    atomic.Bool
	conns    sync.Map // of *lossyConn
}

func newClient(recorder *recorder, address func() string) *client {
	c := &client{recorder: recorder, address: address}
	c.http = &http.Client{Timeout: patience / 2, Transport: &http.Transport{MaxIdleConnsPerHost: 32, DialContext: c.dial}}
	return c
}

// call fails with a *testweir.Problem or testweir.ErrNoReply. A string is sent as it is.
func (c *client) call(method, path string, request, reply any) error {
	address := c.address()
	if address == "" {
		return errDown
	}
	c.recorder.add(requests, 1)
	status, answer, err := c.exchange(method, "http://"+address+path, request)
	if err != nil {
		c.recorder.add(unanswered, 1)
		return fmt.Errorf("%w: %w", testweir.ErrNoReply, err)
	}
	if status/100 == 2 {
		if reply != nil {
			if err = json.Unmarshal(answer, reply); err != nil {
				c.recorder.surprise("%s %s: %v in %s", method, path, err, answer)
			}
		}
		return err
	}
	problem := &testweir.Problem{Status: status}
	_ = json.Unmarshal(answer, problem) // having no code is a surprise too
	c.recorder.add(replies(problem.Code), 1)
	// A simulated machine goes on answering for a moment after its disk has died.
	if lastWords := status == http.StatusInternalServerError && !c.balanced && c.address() != address; !lastWords && !slices.Contains(expectedCodes, problem.Code) {
		c.recorder.surprise("%s %s: %d %s", method, path, status, answer)
	}
	return problem
}

var errDown = errors.New("not sent, since Weir is down")

func (c *client) exchange(method, url string, request any) (status int, answer []byte, err error) {
	var body bytes.Buffer
	if text, ok := request.(string); ok {
		body.WriteString(text)
	} else if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return 0, nil, err
		}
	}
	req, err := http.NewRequest(method, url, &body)
	if err != nil {
		return 0, nil, err
	}
	response, err := c.http.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// outcomeOf is what docs/guarantees.md says that a reply means.
func outcomeOf(err error) history.Outcome {
	problem, answered := errors.AsType[*testweir.Problem](err)
	switch {
	case err == nil:
		return history.Acknowledged
	case errors.Is(err, errDown), answered && problem.Status != http.StatusInternalServerError:
		return history.Refused
	}
	return history.Unknown
}

func codeOf(err error) string {
	if problem, ok := errors.AsType[*testweir.Problem](err); ok {
		return problem.Code
	}
	return ""
}

// passing reports whether the same request may get another answer later.
func passing(err error) bool {
	problem, answered := errors.AsType[*testweir.Problem](err)
	return err != nil && (!answered || problem.Status >= http.StatusTooManyRequests)
}

func (c *client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	lossy := &lossyConn{conn, c}
	c.conns.Store(lossy, nil)
	return lossy, nil
}

// hangUp abandons every request to an address. Weir may still serve those that it has been sent.
func (c *client) hangUp(address string) {
	for conn := range c.conns.Range {
		if conn := conn.(*lossyConn); conn.RemoteAddr().String() == address {
			_ = conn.Close()
		}
	}
}

// lossyConn breaks now and then while its client is lossy: halfway through a
// request, while Weir works on it, or when the reply has come.
type lossyConn struct {
	net.Conn
	client *client
}

// errCut must look like a network's failure, since franz-go retries no other.
var errCut = fmt.Errorf("the connection was cut: %w", net.ErrClosed)

func (c *lossyConn) breaks() bool { return c.client.lossy.Load() && rand.IntN(8) == 0 }

func (c *lossyConn) cut(what string) error {
	c.client.recorder.add(what, 1)
	_ = c.Close()
	return errCut
}

func (c *lossyConn) Write(p []byte) (int, error) {
	if c.breaks() {
		n, _ := c.Conn.Write(p[:rand.IntN(len(p))])
		return n, c.cut(lostRequests)
	}
	n, err := c.Conn.Write(p)
	if err == nil && c.breaks() {
		err = c.cut(lostReplies)
	}
	return n, err
}

func (c *lossyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && c.breaks() {
		return 0, c.cut(lostReplies)
	}
	return n, err
}

func (c *lossyConn) Close() error {
	c.client.conns.Delete(c)
	return c.Conn.Close()
}

func (r *run) dropConnections() error {
	requestsLost, repliesLost := r.grown(lostRequests, 10), r.grown(lostReplies, 20)
	r.lossy.Store(true)
	defer r.lossy.Store(false)
	return r.await("connections to break", func() bool { return requestsLost() && repliesLost() })
}
