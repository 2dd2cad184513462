// Package testredis runs a private redis-server for a test.
package testredis

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testweir"
)

const commandTimeout = 10 * time.Second

var ready = regexp.MustCompile("Ready to accept connections")

// Server is a redis-server on a loopback port. Its methods fail the test, so
// call them from the test's goroutine.
type Server struct {
	t       testing.TB
	args    []string
	port    string
	process *testweir.Process // nil while stopped
}

// Start runs a Redis that is killed when the test ends. It saves nothing unless
// told to by Save or by args, which are passed to redis-server.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		t.Fatalf("%v: install it with `apt-get install redis-server` or `brew install redis`", err)
	}
	s := &Server{t: t, port: reservePort(t)}
	s.args = append([]string{"--bind", "127.0.0.1", "--port", s.port, "--dir", t.TempDir(), "--save", ""}, args...)
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// reservePort returns a port that the system gives to no other socket until the
// test ends, even while the server is down, because a connection to it stays open.
func reservePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	expect.NoError(t, err)
	t.Cleanup(func() { _ = near.Close() })
	far, err := listener.Accept()
	expect.NoError(t, err)
	t.Cleanup(func() { _ = far.Close() })
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", s.port) }

// URL returns the server's redis:// URL.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// Kill sends SIGKILL and waits for the server to exit, if it is running.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.Kill()
		s.process = nil
	}
}

// Restart kills the server if it is running, and starts it on the same port
// with whatever it last saved.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	var err error
	s.process, err = testweir.LaunchUntil(exec.Command("redis-server", s.args...), ready)
	expect.NoError(s.t, err)
}

// FlushAll deletes every key, and breaks no connection.
func (s *Server) FlushAll() {
	s.t.Helper()
	s.Do("FLUSHALL")
}

// Save writes the snapshot that the next Restart loads.
func (s *Server) Save() {
	s.t.Helper()
	s.Do("SAVE")
}

// Do runs a command whose reply is a string or a number, and returns the reply.
func (s *Server) Do(command ...string) string {
	s.t.Helper()
	reply, err := s.call(command...)
	if err != nil {
		s.t.Fatalf("Redis %s: %v", strings.Join(command, " "), err)
	}
	return reply
}

func (s *Server) call(command ...string) (string, error) {
	conn, err := net.DialTimeout("tcp", s.Addr(), commandTimeout)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(commandTimeout)); err != nil {
		return "", err
	}
	request := fmt.Appendf(nil, "*%d\r\n", len(command))
	for _, word := range command {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	if _, err := conn.Write(request); err != nil {
		return "", err
	}
	return readReply(bufio.NewReader(conn))
}

func readReply(r *bufio.Reader) (string, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return "", err
	}
	kind, text := line[0], strings.TrimSpace(line[1:])
	switch kind {
	case '+', ':':
		return text, nil
	case '-':
		return "", errors.New(text)
	case '$':
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 {
			return "", err
		}
		bulk := make([]byte, n)
		_, err = io.ReadFull(r, bulk)
		return string(bulk), err
	}
	return "", fmt.Errorf("reply %q is neither a string nor a number", line)
}
