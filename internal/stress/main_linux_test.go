package stress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

func TestMain(m *testing.M) { os.Exit(testweir.Main(m)) }

const adminToken = "a-token-for-stress-tests"

// weir is a server with authentication on.
type weir struct {
	*testweir.Server
	client *http.Client
}

func startWeir(t *testing.T, flags ...string) *weir {
	t.Helper()
	w := &weir{
		Server: testweir.Start(t, append(flags, "--log-level=warn", "--admin-token", adminToken)...),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}},
	}
	w.SetToken(adminToken)
	t.Cleanup(w.client.CloseIdleConnections)
	return w
}

// open sends a request, written as "METHOD /path", and returns the body of its 2xx reply.
func (w *weir) open(ctx context.Context, token, request, body string) (io.ReadCloser, error) {
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(ctx, method, "http://"+w.Process().Addr+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", "Bearer "+token)
	reply, err := w.client.Do(r)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode/100 == 2 {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	detail, _ := io.ReadAll(reply.Body)
	return nil, fmt.Errorf("%s: %w", request, &testweir.Problem{Status: reply.StatusCode, Detail: string(detail)})
}

// text returns the whole reply to an administrator's request.
func (w *weir) text(request, body string) (string, error) {
	reply, err := w.open(context.Background(), adminToken, request, body)
	if err != nil {
		return "", err
	}
	defer reply.Close()
	text, err := io.ReadAll(reply)
	return string(text), err
}

// do sends requests, each written as "METHOD /path BODY", until one fails.
func (w *weir) do(requests ...string) error {
	for _, request := range requests {
		method, rest, _ := strings.Cut(request, " ")
		path, body, _ := strings.Cut(rest, " ")
		if _, err := w.text(method+" "+path, body); err != nil {
			return err
		}
	}
	return nil
}

func (w *weir) proc(file string) (string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", w.Process().PID(), file))
	return string(text), err
}

// numberAfter returns the number that follows label in text.
func numberAfter(text, label string) (n int64, err error) {
	_, rest, _ := strings.Cut(text, label)
	if _, err := fmt.Sscan(rest, &n); err != nil {
		return 0, fmt.Errorf("find %q: %w", label, err)
	}
	return n, nil
}

func statusOf(err error) int {
	if problem, ok := errors.AsType[*testweir.Problem](err); ok {
		return problem.Status
	}
	return 0
}
