// Package testredis runs a private redis-server for a test.
package testredis

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	startTimeout   = 20 * time.Second
	commandTimeout = 10 * time.Second
	startAttempts  = 3
)

// Server is a redis-server on a loopback port. Its methods fail the test, so
// call them from the test's goroutine.
type Server struct {
	t    testing.TB
	path string
	args []string
	dir  string
	port int

	process *os.Process // nil while stopped
	exited  chan struct{}
}

// Start runs a Redis that is killed when the test ends. It saves nothing unless
// told to by Save or by args, which are passed to redis-server.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	path, err := exec.LookPath("redis-server")
	if err != nil {
		t.Fatalf("%v: install it with `apt-get install redis-server` or `brew install redis`", err)
	}
	s := &Server{t: t, path: path, args: args, dir: t.TempDir()}
	t.Cleanup(s.Kill)
	// Another process may take a free port before Redis binds it.
	for range startAttempts {
		if s.port, err = freePort(); err != nil {
			break
		}
		if err = s.start(); err == nil {
			return s
		}
	}
	t.Fatalf("start Redis: %v", err)
	return nil
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// URL returns the server's redis:// URL.
func (s *Server) URL() string { return "redis://" + s.Addr() }

// Kill sends SIGKILL and waits for the server to exit, if it is running.
func (s *Server) Kill() {
	if s.process == nil {
		return
	}
	_ = s.process.Kill() // fails only if it has exited already
	<-s.exited
	s.process = nil
}

// Restart kills the server if it is running, and starts it on the same port
// with whatever it last saved.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if err := s.start(); err != nil {
		s.t.Fatalf("restart Redis: %v", err)
	}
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

func (s *Server) start() error {
	logFile := filepath.Join(s.dir, "redis.log")
	output, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer output.Close()

	args := []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(s.port), "--dir", s.dir, "--save", ""}
	cmd := exec.Command(s.path, append(args, s.args...)...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = dieWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it only ever ends by being killed or by failing to start
		close(exited)
	}()
	s.process, s.exited = cmd.Process, exited

	if err := s.awaitReady(logFile); err != nil {
		s.Kill()
		return err
	}
	return nil
}

// awaitReady goes by the server's own log, because an answer on the port could
// come from whoever else took it.
func (s *Server) awaitReady(logFile string) error {
	timeout := time.After(startTimeout)
	for {
		log, err := os.ReadFile(logFile)
		if err != nil {
			return err
		}
		if strings.Contains(string(log), "Ready to accept connections") {
			return nil
		}
		select {
		case <-s.exited:
			log, _ = os.ReadFile(logFile)
			return fmt.Errorf("redis-server exited:\n%s", log)
		case <-timeout:
			return fmt.Errorf("redis-server is not ready after %s:\n%s", startTimeout, log)
		case <-time.After(5 * time.Millisecond):
		}
	}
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

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
