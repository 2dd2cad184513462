package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

// job is the part of a job's description that the tests look at.
type job struct {
	State, Since string
	Events       int64
}

// describeJob takes a path such as "sources/bank".
func describeJob(t *testing.T, weir *testweir.Server, path string) (j job) {
	t.Helper()
	check(t, weir.Call(http.MethodGet, "/v1/"+path, nil, &j))
	return j
}

func awaitJob(t *testing.T, weir *testweir.Server, path, state string) (j job) {
	t.Helper()
	waitFor(t, path+" to be "+state, func() bool {
		j = describeJob(t, weir, path)
		return j.State == state
	})
	return j
}

func writeConfig(t *testing.T, dir, format string, args ...any) string {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(dir, "weir.yaml"), fmt.Appendf(nil, format, args...), 0o600))
	return dir
}

func newShop(t *testing.T) (dsn string) {
	dsn = testpg.Shared(t).NewDatabase(t)
	testpg.Exec(t, dsn, `CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL); INSERT INTO b VALUES (1)`)
	return dsn
}

func TestOneLineCapturesTables(t *testing.T) {
	t.Parallel()
	dsn := newShop(t)
	weir := testweir.Start(t, "--postgres", dsn, "--tables", "a,b")
	awaitJob(t, weir, "sources/postgres", "streaming")
	testpg.Exec(t, dsn, `INSERT INTO a VALUES (7)`)
	var polled struct {
		Events []struct{ Key, Type string }
	}
	check(t, weir.Call(http.MethodPost, "/v1/groups/g/poll?topics=postgres.public.a", nil, &polled))
	if got := fmt.Sprint(polled.Events); got != "[{7 create}]" {
		t.Fatalf("polled %s", got)
	}
	check(t, weir.Process().Stop())
}

func TestHangupAppliesChangedDeclarationsOnly(t *testing.T) {
	t.Parallel()
	const first, second = "sources:\n  first: {postgres: %[1]q, tables: [a]}\n", "  second: {postgres: %[1]q, tables: [b]}\n"
	dsn := newShop(t)
	weir, err := testweir.StartIn(t, writeConfig(t, t.TempDir(), first, dsn))
	check(t, err)
	before := awaitJob(t, weir, "sources/first", "streaming")
	reload := func(file, logged string) {
		t.Helper()
		writeConfig(t, weir.Dir, file, dsn)
		weir.Process().Signal(syscall.SIGHUP)
		check(t, weir.Process().AwaitLog(logged))
	}

	reload(first+second, "applied the declared jobs")
	awaitJob(t, weir, "sources/second", "streaming")
	reload(first+"  second: {postgres: %[1]q, tabels: [b]}", "line 3: sources.second: unknown key")
	reload("sources:\n"+second, "no longer declared")
	if after := awaitJob(t, weir, "sources/first", "streaming"); after.Since != before.Since {
		t.Errorf("the unchanged source was restarted at %s", after.Since)
	}

	writeConfig(t, weir.Dir, "sources:\n  first: {postgres: %q, tables: [a], paused: true}\n", dsn)
	weir.Process().Signal(syscall.SIGHUP)
	awaitJob(t, weir, "sources/first", "paused")
}

func TestMistakeInADeclarationStopsTheStart(t *testing.T) {
	t.Parallel()
	_, err := testweir.StartIn(t, writeConfig(t, t.TempDir(), "sources:\n  shop:\n    postgres: %s\n    tables:\n      - a\n      - a.b.c.d\n", newShop(t)))
	if want := "weir.yaml: line 6: sources.shop.tables[1]: "; err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v; want %q", err, want)
	}
}

func TestSilentDatabaseKeepsWeirNeitherFromStartingNorFromStopping(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	weir := testweir.Start(t, "--postgres", "postgres://weir:hunter2@"+silent.Addr().String()+"/shop", "--tables", "a")
	_, err = weir.Publish("orders", testweir.Event{Value: "served"})
	check(t, err)
	check(t, weir.Process().Stop())
	if log := weir.Process().Stderr(); strings.Contains(log, "hunter2") {
		t.Errorf("the log shows the password:\n%s", log)
	}
}
