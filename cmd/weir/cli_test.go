package main

import (
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

// newShell returns a function that runs a script in a directory of its own, and
// checks its exit code and that its output holds a text.
func newShell(t *testing.T, env ...string) func(script string, code int, want string) {
	dir := t.TempDir()
	return func(script string, code int, want string) {
		t.Helper()
		cmd := exec.Command("sh", "-c", `weir() { "$BINARY" "$@"; }; `+script)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "BINARY="+testweir.Binary(t), "GORACE=atexit_sleep_ms=0")
		cmd.Env = append(cmd.Env, env...)
		out, _ := cmd.CombinedOutput()
		if got := cmd.ProcessState.ExitCode(); got != code || !strings.Contains(string(out), want) {
			t.Errorf("%s\nexit %d, want %d and %q in:\n%s", script, got, code, want, out)
		}
	}
}

func TestTheCommandsAsAShellUsesThem(t *testing.T) {
	t.Parallel()
	const admin = "an-admin-token-that-is-long-enough-0123"
	server, hook := testweir.Start(t, "--admin-token", admin, "--push-allow", "127.0.0.1/32"), httptest.NewServer(http.NotFoundHandler())
	defer hook.Close()
	shell := newShell(t, "WEIR_URL=http://"+server.Process().Addr, "WEIR_TOKEN="+admin)
	shell(`weir topics create t --partitions 1 --max-event-bytes 1KiB --retention 36h`, 0, "36h")
	shell(`printf 'a,b\n1,2\n3\n' > x.csv; weir publish t x.csv`, 1, "stored nothing")
	shell(`printf 'a\nb\n%02000d\nd\n' 1 | weir publish t --id-prefix p`, 1, "on line 2; nothing later is.\nTo go on, run it again on the same input with: --skip 2 --id-prefix p")
	shell(`printf 'a\nb\n\033[2J\nd\n' | weir publish t --id-prefix p`, 0, "Published 2 events to t; 2 more")
	shell(`weir tail t --start earliest -n 3`, 0, `\x1b[2J`)
	if runtime.GOOS == "linux" {
		shell(`weir consume t -g g | true`, 0, "will come again")
	}
	shell(`weir consume t -g g -n 1 --json`, 0, `"text":"a"`)
	shell(`weir groups describe g --json`, 0, `"lag":3`)
	shell(`weir groups seek g --to earliest && weir groups list && weir consume -g g -n 2 --values`, 0, "a\nb\n")
	shell(`weir __complete groups pause ''`, 0, "g\n")
	shell(`weir sources list --json`, 0, "[]")
	shell(`weir groups pause typo`, 6, "group_not_found")
	shell(`weir topics lst`, 2, `"list"`)
	shell(`weir topics delete t`, 2, "--yes")
	shell(`weir topics list --token wrong`, 5, "WEIR_TOKEN")
	shell(`WEIR_TOKEN=$(weir tokens create ci --publish 'o*' --expires 1d); echo 1 | weir publish orders && echo 1 | weir publish t`, 5, "Published 1 event")
	shell(`weir tokens list`, 0, "o*")
	shell(`WEIR_TOKEN=$(weir tokens create slow --publish o --requests-per-second 1); echo 1 | weir publish o && echo 2 | weir publish o`, 0, "o.\nPublished")
	shell(`echo 1 | weir publish o --skip 2`, 1, "only 1 event")
	shell(`echo 1 | weir publish o --format xml`, 2, "unknown format")
	shell(`echo 1 | weir publish p --key a --partition 3 && weir tail p --start earliest -n 1`, 0, "p/3@0")
	shell(`weir groups pause g && weir consume -g g --idle 10ms`, 0, "still has a lag of 2")
	shell(`weir groups set h --topics none --backoff-max 5s --push-url `+hook.URL, 0, hook.URL)
	shell(`weir groups set h --no-push > out; cat out; grep Push out`, 1, "100ms to 5s")
	shell(`weir topics truncate t --before 0s -y --json`, 0, `"start":4`)
	shell(`weir topics delete t -y && weir topics describe t`, 6, "topic_not_found")
}

func TestTheCommandsTrustOnlyTheAuthorityThatTheyAreGiven(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeNumberedCertificate(t, dir, 1, x509.NewCertPool())
	certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	addr := testweir.Start(t, "--tls-cert", certFile, "--tls-key", keyFile).Process().Addr

	shell := newShell(t, "WEIR_URL=https://"+addr, "CERT="+certFile)
	shell(`echo a | weir publish t`, 4, "--ca-file")
	shell(`weir topics list --url http://`+addr, 4, "http or https")
	shell(`echo b | weir publish t --ca-file "$CERT" && export WEIR_CA_FILE="$CERT" && weir consume t -g g -n 1 --values`, 0, "\nb\n")
}

func TestPublishCountsAsItsOwnWhatALostReplyStored(t *testing.T) {
	t.Parallel()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: testweir.Start(t).Process().Addr})
	var publishes atomic.Int64
	proxy.ModifyResponse = func(r *http.Response) error {
		if r.Request.Method == http.MethodPost && publishes.Add(1)%2 == 1 {
			r.StatusCode = http.StatusBadGateway
		}
		return nil
	}
	lossy := httptest.NewServer(proxy)
	defer lossy.Close()
	shell := newShell(t, "WEIR_URL="+lossy.URL)
	shell(`echo a | weir publish t`, 0, "Published 1 event to t.")
	shell(`echo b | weir publish t --retry-for 0s`, 7, "the next 1 may be")
}
