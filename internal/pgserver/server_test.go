package pgserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

const parentVariable = "PGSERVER_TEST_PARENT"

// TestMain doubles as the parent that TestNothingOutlivesAKilledParent kills.
func TestMain(m *testing.M) {
	if os.Getenv(parentVariable) == "" {
		os.Exit(m.Run())
	}
	s, err := Start(context.Background(), Options{})
	if err != nil {
		panic(err)
	}
	fmt.Println(s.process.Pid, s.dir)
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = s.Close()
}

func TestNothingOutlivesAKilledParent(t *testing.T) {
	parent := exec.Command(os.Args[0])
	parent.Env, parent.Stderr = append(os.Environ(), parentVariable+"=1"), os.Stderr
	_, inErr := parent.StdinPipe()
	stdout, outErr := parent.StdoutPipe()
	if err := errors.Join(inErr, outErr, parent.Start()); err != nil {
		t.Fatal(err)
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err := errors.Join(err, parent.Process.Kill()); err != nil {
		t.Fatal(err)
	}
	_ = parent.Wait()

	pid, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	for deadline := time.Now().Add(20 * time.Second); exists(dir) || isRunning(pid); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s exists: %t; Postgres runs: %t", dir, exists(dir), isRunning(pid))
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// isRunning does not count a zombie, which has no executable. Without /proc it is always false.
func isRunning(pid string) bool { return exists("/proc/" + pid + "/exe") }

func TestAPasswordKeepsOthersOutAndCloseRemovesEverything(t *testing.T) {
	s, err := Start(t.Context(), Options{Password: "p@ss word"})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := pgx.Connect(t.Context(), s.DSN("postgres"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if _, err := pgx.Connect(t.Context(), "postgres://postgres:wrong@"+s.Addr()); err == nil {
		t.Error("a wrong password was accepted")
	}
	if err := s.Close(); err != nil || exists(s.dir) {
		t.Fatalf("Close: %v; the directory exists: %t", err, exists(s.dir))
	}
}

func TestAFailureToStartSaysWhy(t *testing.T) {
	if _, err := Start(t.Context(), Options{Settings: []string{"no_such_setting=1"}}); err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("with a bad setting: %v", err)
	}
	t.Setenv("WEIR_PG_BIN", t.TempDir())
	if _, err := Start(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "WEIR_PG_BIN") {
		t.Errorf("with no programs: %v", err)
	}
}

func TestVersionsCompareAsNumbers(t *testing.T) {
	const want = "/usr/lib/postgresql/17/bin/initdb"
	if got := newest([]string{"/usr/pgsql-15/bin/initdb", want, "/usr/lib/postgresql/9.6/bin/initdb"}); got != want {
		t.Fatalf("chose %s", got)
	}
}
