package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

// The loops are taken from the page itself, so that what is read is what is tested.
func TestDocumentedLoopsSurviveARestartAndKeepEveryDigit(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/consuming.md")
	check(t, err)
	for _, loop := range []struct{ language, file, interpreter string }{
		{"sh", "loop.sh", "sh"}, {"js", "loop.mjs", "node"}, {"python", "loop.py", "python3"}, {"go", "loop.go", ""},
	} {
		t.Run(loop.language, func(t *testing.T) {
			t.Parallel()
			blocks := regexp.MustCompile("(?s)```"+loop.language+"\n(.*?)```").FindAllSubmatch(page, -1)
			if len(blocks) != 1 {
				t.Fatalf("the page has %d blocks in this language, want 1", len(blocks))
			}
			source := filepath.Join(t.TempDir(), loop.file)
			check(t, os.WriteFile(source, blocks[0][1], 0o600))
			if loop.interpreter != "" {
				testLoop(t, exec.Command(loop.interpreter, source))
				return
			}
			if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", source+".bin", source).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			testLoop(t, exec.Command(source+".bin"))
		})
	}
}

func testLoop(t *testing.T, cmd *exec.Cmd) {
	const events, amount = 250, "12345678901234567890.10"
	s := testweir.Start(t)
	type payment struct {
		ID    string      `json:"id"`
		Value json.Number `json:"value"`
	}
	payments := make([]payment, events)
	for i := range payments {
		payments[i] = payment{fmt.Sprint("payment-", i), amount}
	}
	check(t, s.Call(http.MethodPost, "/v1/topics/payments/events", payments, nil))
	front := startFront(t, s)
	cmd.Env = append(os.Environ(), "WEIR_URL="+front.URL, "TMPDIR="+t.TempDir(), "no_proxy=127.0.0.1")
	loop, err := testweir.LaunchUntil(cmd, regexp.MustCompile("payment-"))
	check(t, err)
	defer func() {
		s.Kill() // ends the poll under way, which a child of the loop may be waiting for
		loop.Kill()
		if t.Failed() {
			t.Logf("the loop's errors:\n%s", loop.Stderr())
		}
	}()

	waitFor(t, "the first acknowledgement", func() bool { return front.acks.Load() > 0 })
	s.Restart()
	front.restarted.Store(true)
	waitFor(t, "the loop to acknowledge everything", func() bool { return lag(t, s, "billing") == 0 })

	if !front.sawConflict.Load() {
		t.Error("the loop never sent its void receipt")
	}
	for i := range events {
		want := fmt.Sprintf("payment-%d %s\n", i, amount)
		waitFor(t, "the loop to print "+want, func() bool { return strings.Contains(loop.Stdout(), want) })
	}
}

// front gives a server one address across restarts. It drops the connection of
// the first acknowledgement, and answers 503 to the next and to any before the restart.
type front struct {
	*httptest.Server
	acks                   atomic.Int64
	restarted, sawConflict atomic.Bool
}

func startFront(t *testing.T, s *testweir.Server) *front {
	f := &front{}
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var nth int64
		if r.URL.Query().Get("ack") != "" {
			nth = f.acks.Add(1)
		}
		restarted, process := f.restarted.Load(), s.Process()
		switch {
		case nth == 1 || process == nil:
			panic(http.ErrAbortHandler)
		case nth == 2 || nth > 0 && !restarted:
			http.Error(w, "<html>no healthy upstream</html>", http.StatusServiceUnavailable)
		default:
			proxy := httputil.ReverseProxy{
				Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: process.Addr}) },
				ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
				ModifyResponse: func(response *http.Response) error {
					f.sawConflict.CompareAndSwap(false, response.StatusCode == http.StatusConflict)
					return nil
				},
			}
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(f.Close)
	return f
}
