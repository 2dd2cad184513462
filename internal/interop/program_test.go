package interop

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// run runs a client that is a program to its end, and returns its standard output.
func run(t *testing.T, input []byte, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s (from scripts/install-test-tools.sh): %w\n%s", name, err, &stderr)
	}
	return output, nil
}

// follow gives each line that a program prints to got, until stop interrupts it.
func follow(t *testing.T, got func(line []byte) error, name string, args ...string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr, cmd.WaitDelay = &stderr, patience
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if err := got(lines.Bytes()); err != nil {
				t.Errorf("%s printed %q: %v", name, lines.Bytes(), err)
			}
		}
		if err := cmd.Wait(); ctx.Err() == nil {
			t.Errorf("%s ended by itself: %v", name, err)
		}
	}()
	return func() {
		cancel()
		if <-ended; t.Failed() {
			t.Logf("%s:\n%s", name, &stderr)
		}
	}
}
