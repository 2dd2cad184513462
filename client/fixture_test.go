package client_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testweir"
)

func TestMain(m *testing.M) { os.Exit(testweir.Main(m)) }

var check = expect.NoError

func must[T any](value T, err error) T { return expect.Value(value, err) }

// network follows a server across restarts, and can lose its replies.
type network struct {
	server *testweir.Server
	// loseEvery, unless 0, drops the reply to every nth request once it has been served.
	loseEvery, requests atomic.Int64
}

func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	process := n.server.Process()
	if process == nil {
		return nil, errors.New("the server is down")
	}
	r = r.Clone(r.Context())
	r.URL.Host, r.Host = process.Addr, process.Addr
	response, err := http.DefaultTransport.RoundTrip(r)
	if count, every := n.requests.Add(1), n.loseEvery.Load(); err == nil && every > 0 && count%every == 0 {
		response.Body.Close()
		return nil, io.ErrUnexpectedEOF
	}
	return response, err
}

func start(t *testing.T, opts client.Options) (context.Context, *client.Client, *network) {
	t.Parallel()
	n := &network{server: testweir.Start(t)}
	opts.HTTPClient = &http.Client{Transport: n}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx, must(client.New("http://"+n.server.Process().Addr, opts)), n
}
