package testweir

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
)

// binary is built by Main, before any test runs.
var binary string

// Main builds weir, runs the tests, and returns their exit code.
func Main(m *testing.M) int {
	dir, err := os.MkdirTemp("", "testweir-")
	if err == nil {
		defer os.RemoveAll(dir)
		binary, err = Build(dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

// Binary returns the path of the weir that Main built.
func Binary(t testing.TB) string {
	t.Helper()
	if binary == "" {
		t.Fatal("call testweir.Main from TestMain")
	}
	return binary
}

// Server is `weir serve` on one data directory, across restarts. Its requests
// may be made from any goroutine, and its other methods from the test's own.
type Server struct {
	// Dir is the server's working directory.
	Dir string

	t       testing.TB
	flags   []string
	client  *http.Client
	process atomic.Pointer[Process] // nil from Kill to Restart
	token   atomic.Pointer[string]

	// See StartGateways.
	behind []*Server
	turn   atomic.Uint64
}

// SetToken makes every later request carry a bearer token.
func (s *Server) SetToken(secret string) { s.token.Store(&secret) }

// Start runs a server in a new directory. It is killed when the test ends,
// which fails if any of its runs had a data race or a panic.
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	s, err := StartIn(t, t.TempDir(), flags...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// StartIn is Start in a given directory, with a refusal to start returned.
func StartIn(t testing.TB, dir string, flags ...string) (*Server, error) {
	t.Helper()
	client := &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
	s := &Server{Dir: dir, t: t, flags: flags, client: client}
	t.Cleanup(s.Kill)
	return s, s.launch()
}

func (s *Server) launch() error {
	p, err := Launch(Command(Binary(s.t), s.Dir, s.flags...))
	s.process.Store(p)
	return err
}

// Process returns the latest run, or nil while it is killed or paused.
func (s *Server) Process() *Process {
	if s.behind != nil {
		return s.nextBehind()
	}
	return s.process.Load()
}

// Kill is kill -9. Requests fail from then until Restart.
func (s *Server) Kill() {
	s.t.Helper()
	p := s.process.Swap(nil)
	if p == nil {
		return
	}
	p.Kill()
	s.client.CloseIdleConnections()
	log := p.Stderr()
	for _, sign := range []string{"DATA RACE", "panic", "fatal error:"} {
		if strings.Contains(log, sign) {
			s.t.Errorf("weir's log mentions %q", sign)
		}
	}
	if s.t.Failed() {
		s.t.Logf("weir's log:\n%s", log)
	}
}

// Restart kills the server if it is running and starts it again. The port is a
// new one, since another test may have taken the old.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if err := s.launch(); err != nil {
		s.t.Fatalf("restart: %v", err)
	}
}
