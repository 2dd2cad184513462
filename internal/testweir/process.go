// Package testweir builds the real weir binary and runs it as a child process,
// for tests and benchmarks that treat it as a black box.
//
// A test package calls Main from its TestMain, and then Start. A program
// that is not a test uses Build, Command and Launch.
package testweir

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/eventweir/weir/internal/watch"
)

// patience bounds each wait for a process, generously enough for a busy machine.
const patience = time.Minute

// Build compiles weir into dir, with the race detector if this program has it,
// and returns the binary's path. The working directory must be in the repository.
func Build(dir string) (string, error) {
	binary, err := filepath.Abs(filepath.Join(dir, "weir"))
	if err != nil {
		return "", err
	}
	// Building in the product's own module keeps a caller's dependencies out of it.
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/eventweir/weir").Output()
	if err != nil {
		return "", fmt.Errorf("find Weir's source from the working directory: %w", err)
	}
	build := exec.Command("go", "build", fmt.Sprintf("-race=%t", raceEnabled), "-ldflags=-w", "-o", binary, "./cmd/weir")
	build.Dir = strings.TrimSpace(string(root))
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build weir: %w\n%s", err, output)
	}
	return binary, nil
}

// Command prepares `weir serve` on a free loopback port, with dir as its
// working directory and so as the home of its data. It inherits no WEIR_* variable.
func Command(binary, dir string, flags ...string) *exec.Cmd {
	cmd := exec.Command(binary, append([]string{"serve", "--listen=127.0.0.1:0"}, flags...)...)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Process is a server that has been launched.
type Process struct {
	// Addr is the host and port that the server announced.
	Addr string

	cmd            *exec.Cmd
	stdout, stderr Output
	exited         chan struct{}
	exitErr        error // set before exited is closed
	paused         watch.Set
}

var announcement = regexp.MustCompile(`listening on \w+://(\S+)\s`)

// Launch starts cmd and waits until its standard output says "listening on"
// and a URL. If it exits instead, the error holds all that it printed.
func Launch(cmd *exec.Cmd) (*Process, error) {
	p, err := LaunchUntil(cmd, announcement)
	if err == nil {
		p.Addr = announcement.FindStringSubmatch(p.Stdout())[1]
	}
	return p, err
}

// LaunchUntil is Launch for a server that says something else when it is ready.
// It leaves Addr empty.
func LaunchUntil(cmd *exec.Cmd, ready *regexp.Regexp) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &p.stdout, &p.stderr, dieWithParent()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.exitErr = cmd.Wait()
		close(p.exited)
	}()
	if err := p.await(&p.stdout, ready); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// AwaitLog waits until the process's standard error holds text.
func (p *Process) AwaitLog(text string) error {
	return p.await(&p.stderr, regexp.MustCompile(regexp.QuoteMeta(text)))
}

// AwaitOutput waits until the process's standard output matches pattern.
func (p *Process) AwaitOutput(pattern string) error {
	return p.await(&p.stdout, regexp.MustCompile(pattern))
}

func (p *Process) await(stream *Output, pattern *regexp.Regexp) error {
	timeout := time.After(patience)
	for exited := false; ; {
		if pattern.MatchString(stream.String()) {
			return nil
		}
		if exited {
			return p.failure(errors.Join(fmt.Errorf("exited before it printed %q", pattern), p.exitErr))
		}
		select {
		case <-p.exited:
			exited = true
		case <-timeout:
			return p.failure(fmt.Errorf("has not printed %q after %s", pattern, patience))
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written to standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written to standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Signal sends a signal to the process, unless it has exited.
func (p *Process) Signal(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal) // an exit is for Wait to report
}

// Wait waits for the process to exit, and returns an error unless its status
// is 0. A process that takes too long is killed.
func (p *Process) Wait() error {
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Kill()
		return p.failure(fmt.Errorf("did not exit within %s", patience))
	}
	if p.exitErr != nil {
		return p.failure(p.exitErr)
	}
	return nil
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

func (p *Process) failure(err error) error {
	return fmt.Errorf("%s: %w\n%s%s", filepath.Base(p.cmd.Path), err, p.Stdout(), p.Stderr())
}

// Output is a buffer that may be read while it is written.
type Output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}
