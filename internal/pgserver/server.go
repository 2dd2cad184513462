// Package pgserver runs a private, temporary Postgres from the installed programs.
//
// The server listens on a free loopback port only, is ready for logical
// replication, and does not sync its files. Neither it nor its directory
// outlives the process that started it, however that process ends.
package pgserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	superuser     = "postgres"
	startAttempts = 3
	patience      = time.Minute
)

var defaultSettings = []string{
	"listen_addresses=127.0.0.1",
	"unix_socket_directories=",
	"wal_level=logical",
	"max_replication_slots=100",
	"max_wal_senders=100",
	"max_connections=200",
	"shared_buffers=32MB",
	"fsync=off",
}

// Options configures a Server.
type Options struct {
	// Settings, each "name=value", override the defaults.
	Settings []string
	// Password is the superuser's. With none, every local user is trusted.
	Password string
}

// Mode is one of Postgres's ways to shut down.
type Mode string

const (
	// Smart waits for clients to disconnect.
	Smart Mode = "smart"
	// Fast disconnects clients and writes a checkpoint.
	Fast Mode = "fast"
	// Immediate is a crash: the next start recovers from the WAL.
	Immediate Mode = "immediate"
)

// Server is one Postgres cluster. Stop, Restart and Close must not run concurrently.
type Server struct {
	options  Options
	programs string
	owner    *syscall.Credential
	dir      string
	port     int
	janitor  *janitor

	process *os.Process // nil while stopped
	exited  chan struct{}
}

// Start creates a cluster and returns once it accepts connections. The context
// bounds only that wait.
func Start(ctx context.Context, options Options) (*Server, error) {
	s := &Server{options: options}
	var err error
	if s.programs, err = findPrograms(); err != nil {
		return nil, err
	}
	if s.owner, err = findOwner(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "weir-postgres-"); err != nil {
		return nil, err
	}
	if s.janitor, err = startJanitor(s.dir); err != nil {
		return nil, errors.Join(err, os.Remove(s.dir))
	}
	if err = s.initialize(); err == nil {
		err = s.launchOnFreePort(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// DSN returns the URL with which the superuser connects to a database.
func (s *Server) DSN(database string) string {
	dsn := url.URL{Scheme: "postgres", User: url.User(superuser), Host: s.Addr(), Path: "/" + database, RawQuery: "sslmode=disable"}
	if s.options.Password != "" {
		dsn.User = url.UserPassword(superuser, s.options.Password)
	}
	return dsn.String()
}

// Bin returns the path of one of Postgres's programs, such as psql.
func (s *Server) Bin(name string) string { return filepath.Join(s.programs, name) }

// Log returns what the server has logged since it last started.
func (s *Server) Log() string {
	log, err := os.ReadFile(s.logFile())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// Stop shuts the server down, if it is running, and waits until it has exited.
func (s *Server) Stop(mode Mode) error {
	signal, ok := map[Mode]os.Signal{Smart: syscall.SIGTERM, Fast: syscall.SIGINT, Immediate: syscall.SIGQUIT}[mode]
	if !ok {
		return fmt.Errorf("unknown shutdown mode %q", mode)
	}
	if s.process == nil {
		return nil
	}
	_ = s.process.Signal(signal) // fails only if it has exited already
	select {
	case <-s.exited:
		s.process = nil
		return nil
	case <-time.After(patience):
		return fmt.Errorf("postgres has not finished a %s shutdown after %s:\n%s", mode, patience, s.Log())
	}
}

// Restart stops the server in Fast mode, if it is running, and starts it again
// on the same port with the same data.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(Fast); err != nil {
		return err
	}
	return s.launch(ctx)
}

// Close stops the server and deletes its data.
func (s *Server) Close() error {
	return errors.Join(s.Stop(Immediate), s.janitor.finish())
}

func (s *Server) dataDir() string { return filepath.Join(s.dir, "data") }
func (s *Server) logFile() string { return filepath.Join(s.dir, "postgres.log") }

// command has a process group of its own, so that Ctrl-C reaches only this
// process, which then stops its clients before their server.
func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(s.Bin(name), args...)
	cmd.Dir = "/"
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	cmd.Env = append(cmd.Env, "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner, Setpgid: true}
	return cmd
}

func (s *Server) initialize() error {
	args := []string{"--pgdata", s.dataDir(), "--username", superuser, "--encoding=UTF8", "--locale=C", "--no-sync"}
	owned := []string{s.dir}
	if s.options.Password == "" {
		args = append(args, "--auth=trust")
	} else {
		file := filepath.Join(s.dir, "password")
		if err := os.WriteFile(file, []byte(s.options.Password), 0o600); err != nil {
			return err
		}
		args, owned = append(args, "--auth=scram-sha-256", "--pwfile", file), []string{file, s.dir}
	}
	if s.owner != nil {
		for _, path := range owned {
			if err := os.Chown(path, int(s.owner.Uid), int(s.owner.Gid)); err != nil {
				return err
			}
		}
	}
	if output, err := s.command("initdb", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return nil
}

// launchOnFreePort retries because another process may take a free port before Postgres binds it.
func (s *Server) launchOnFreePort(ctx context.Context) (err error) {
	for range startAttempts {
		if s.port, err = freePort(); err != nil {
			return err
		}
		if err = s.launch(ctx); err == nil || ctx.Err() != nil {
			break
		}
	}
	return err
}

func (s *Server) launch(ctx context.Context) error {
	log, err := os.Create(s.logFile())
	if err != nil {
		return err
	}
	defer log.Close()

	args := []string{"-D", s.dataDir(), "-p", strconv.Itoa(s.port)}
	for _, setting := range slices.Concat(defaultSettings, s.options.Settings) {
		args = append(args, "-c", setting)
	}
	cmd := s.command("postgres", args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	err = s.janitor.watch(cmd.Process.Pid)
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the log says why it ended
		s.janitor.forget()
		close(exited)
	}()
	s.process, s.exited = cmd.Process, exited

	if err == nil {
		err = s.awaitReady(ctx)
	}
	if err != nil {
		return errors.Join(err, s.Stop(Immediate))
	}
	return nil
}

// awaitReady goes by postmaster.pid, as pg_ctl does, because an answer on the
// port could come from whoever else took it.
func (s *Server) awaitReady(ctx context.Context) error {
	const pidLine, statusLine = 0, 7
	timeout := time.After(patience)
	for {
		content, _ := os.ReadFile(filepath.Join(s.dataDir(), "postmaster.pid")) // absent at first
		lines := strings.Split(string(content), "\n")
		if len(lines) > statusLine && lines[pidLine] == strconv.Itoa(s.process.Pid) && strings.TrimSpace(lines[statusLine]) == "ready" {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.exited:
			return fmt.Errorf("postgres exited:\n%s", s.Log())
		case <-timeout:
			return fmt.Errorf("postgres is not ready after %s:\n%s", patience, s.Log())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
