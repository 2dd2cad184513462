package main

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

// followGreeting runs the greeting's curl lines, and returns the answer to the last.
func followGreeting(t *testing.T, p *testweir.Process, env ...string) (answer []byte) {
	t.Helper()
	check(t, p.AwaitOutput("/docs\n"))
	for _, line := range regexp.MustCompile(`curl .*`).FindAllString(p.Stdout(), -1) {
		curl := exec.Command("sh", "-c", line+" --silent --show-error --fail --noproxy '*'")
		curl.Env = append(os.Environ(), env...)
		var err error
		if answer, err = curl.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", line, err, answer)
		}
	}
	return answer
}

func TestTheGreetingsCurlLinesWork(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--auto-create=true", "--auto-create=false"} {
		s := testweir.Start(t, flag)
		answer := followGreeting(t, s.Process())
		var delivery testweir.Delivery
		if err := json.Unmarshal(answer, &delivery); err != nil || len(delivery.Events) != 1 || delivery.Events[0].Value != "world" {
			t.Errorf("%s: the last line answered %s", flag, answer)
		}
		check(t, s.Call(http.MethodGet, "/docs", nil, nil))
	}
}

func TestTheGreetingNamesAnAddressThatCanBeDialled(t *testing.T) {
	t.Parallel()
	for bound, want := range map[string]string{
		"[::]:80": "http://127.0.0.1:80", "0.0.0.0:80": "http://127.0.0.1:80",
		"[::1]:80": "http://[::1]:80", "[::ffff:127.0.0.2]:80": "http://127.0.0.2:80",
	} {
		if got := greeting(netip.MustParseAddrPort(bound), &config.Config{AutoCreate: true}); !strings.Contains(got, "curl "+want+"/v1") {
			t.Errorf("bound to %s:\n%s", bound, got)
		}
	}
}

func TestSettingsReachTheServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "weir.yaml"), []byte("partitions: 3\nmax_topics: 1\nmax_groups: 1\ndata: store"), 0o600))
	s, err := testweir.StartIn(t, dir, "--max-request-events=1", "--cpu-profile=cpu.pprof")
	check(t, err)

	event := testweir.Event{Value: "v"}
	_, err = s.Publish("first", event)
	check(t, err)
	var topic struct {
		Partitions int `json:"partitions"`
	}
	check(t, s.Call(http.MethodGet, "/v1/topics/first", nil, &topic))
	if topic.Partitions != 3 {
		t.Errorf("the topic has %d partitions", topic.Partitions)
	}
	_, err = s.Publish("first", event, event)
	wantError(t, err, "too_large")
	_, err = s.Publish("second", event)
	wantError(t, err, "limit_reached")
	_, err = s.Poll("first", "topics=first")
	check(t, err)
	_, err = s.Poll("second", "topics=first")
	wantError(t, err, "limit_reached")

	check(t, s.Process().Stop())
	for _, name := range []string{"store", "cpu.pprof"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() == 0 {
			t.Errorf("%s was not written: %v", name, err)
		}
	}
}

func TestASecondServerIsRefusedTheDirectoryAndThePort(t *testing.T) {
	t.Parallel()
	first := testweir.Start(t)
	_, err := testweir.StartIn(t, first.Dir)
	wantError(t, err, "exit status 1", "weir-data", "another Weir", "--data")
	_, err = testweir.StartIn(t, t.TempDir(), "--listen", first.Process().Addr)
	wantError(t, err, "exit status 1", first.Process().Addr+" is in use", "--listen")

	_, err = first.Publish("t", testweir.Event{Value: "unharmed"})
	check(t, err)
}

func TestLogsAreStructuredAndHoldNoPassword(t *testing.T) {
	t.Parallel()
	const password = "hunter2"
	redis := testredis.Start(t, "--requirepass", password)
	s := testweir.Start(t, "--redis=redis://:"+password+"@"+redis.Addr(), "--log-format=json", "--log-level=debug")
	_, err := s.Publish("t", testweir.Event{ID: "1", Value: "v"})
	check(t, err)
	redis.Kill()
	_, err = s.Publish("t", testweir.Event{ID: "2", Value: "v"})
	wantError(t, err, "503")
	check(t, s.Process().Stop())

	log := s.Process().Stderr()
	if all := log + s.Process().Stdout() + err.Error(); strings.Contains(all, password) || !strings.Contains(log, s.Process().Addr) {
		t.Errorf("want the address and no password in:\n%s", all)
	}
	for line := range strings.Lines(log) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v; want an error with %q", err, part)
		}
	}
}
