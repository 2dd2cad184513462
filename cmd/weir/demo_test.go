package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

// demoRun is `weir demo` outside the checkout, with a temporary directory of its own.
type demoRun struct {
	*testweir.Process
	t   *testing.T
	tmp string
}

func startDemo(t *testing.T, flags ...string) (*demoRun, error) {
	t.Helper()
	tmp := sharedTempDir(t)
	cmd := exec.Command(testweir.Binary(t), append([]string{"demo"}, flags...)...)
	cmd.Dir, cmd.Env = tmp, append(os.Environ(), "TMPDIR="+tmp, "GORACE=atexit_sleep_ms=0")
	process, err := testweir.LaunchUntil(cmd, regexp.MustCompile("Ctrl-C"))
	if err == nil {
		t.Cleanup(process.Kill)
	}
	return &demoRun{process, t, tmp}, err
}

// try pastes into a shell the hinted command that holds text, and returns its output.
func (d *demoRun) try(text string) string {
	d.t.Helper()
	hint := regexp.MustCompile(`(?m)^  .*` + regexp.QuoteMeta(text) + `.*$`).FindString(d.Stdout())
	output, err := exec.Command("sh", "-c", hint).CombinedOutput()
	if hint == "" || err != nil {
		d.t.Fatalf("the hint with %q, %q: %v\n%s", text, hint, err, output)
	}
	return string(output)
}

func (d *demoRun) endWith(signal os.Signal) {
	d.t.Helper()
	d.Signal(signal)
	check(d.t, d.Wait())
	if log := d.Stderr(); log != "" {
		d.t.Errorf("the demo complained:\n%s", log)
	}
	d.requireNoFiles()
}

func (d *demoRun) requireNoFiles() {
	d.t.Helper()
	if left, _ := filepath.Glob(filepath.Join(d.tmp, "*")); len(left) > 0 {
		d.t.Errorf("the demo left %v", left)
	}
}

func TestTheDemosHintsWorkAndItLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	d, err := startDemo(t, "--rate=0")
	check(t, err)
	d.try("INSERT")
	check(t, d.AwaitOutput(`ALERT +Alice Example +-900.00 EUR +\(threshold 500.00, transaction 1\)`))
	if history := d.try("/alerts"); !strings.Contains(history, `"-900.0000"`) {
		t.Errorf("the customer's alerts: %s", history)
	}
	if source := d.try("/sources/"); !strings.Contains(source, "lag") {
		t.Errorf("the source: %s", source)
	}

	d.try("/thresholds/")
	d.try("INSERT")
	larger := strings.Replace(regexp.MustCompile(`.*INSERT.*`).FindString(d.Stdout()), "-900", "-1000", 1)
	check(t, exec.Command("sh", "-c", larger).Run())
	check(t, d.AwaitOutput(`-1000.00 EUR +\(threshold 1000.00, transaction 3\)`))
	if n := strings.Count(d.Stdout(), "ALERT"); n != 2 {
		t.Errorf("%d alerts, though the second payment was under the new threshold:\n%s", n, d.Stdout())
	}

	d.try("daily-spend")
	for range 3 {
		d.try("INSERT")
	}
	check(t, d.AwaitOutput(`LIMIT +Alice Example +\d+.00 EUR spent today +\(threshold 2000.00, `))
	check(t, d.AwaitOutput(`BURST +Alice Example +6 transactions in 10 minutes +\(threshold 5, transaction 6\)`))

	d.endWith(os.Interrupt)
	port := regexp.MustCompile(` -p (\d+) `).FindStringSubmatch(d.Stdout())[1]
	if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
		conn.Close()
		t.Error("the demo's Postgres is still running")
	}
}

func TestTheDemoLeavesAUsersServerAsItWas(t *testing.T) {
	t.Parallel()
	server := testpg.Start(t)
	dsn := server.NewDatabase(t)
	testpg.Exec(t, dsn, "CREATE ROLE guest LOGIN CREATEDB REPLICATION; CREATE TABLE customers (real boolean)")
	testpg.Exec(t, dsn, "SELECT pg_create_logical_replication_slot('weir_bank', 'pgoutput')")
	before := inventory(t, dsn)

	d, err := startDemo(t, "--rate=200", "--postgres", strings.Replace(dsn, "//postgres@", "//guest:hunter2@", 1))
	check(t, err)
	check(t, d.AwaitOutput(`(?s)(ALERT.*){3}`))
	d.try("INSERT")
	check(t, d.AwaitOutput(`ALERT +Alice Example`))
	if strings.Contains(d.Stdout()+d.try("/sources/"), "hunter2") {
		t.Error("the demo showed the password")
	}
	d.endWith(syscall.SIGHUP)
	if after := inventory(t, dsn); after != before {
		t.Errorf("the server had %s and now has %s", before, after)
	}
}

func TestADemoThatCannotStartSaysWhyAndCleansUp(t *testing.T) {
	t.Parallel()
	dsn := testpg.Start(t, "wal_level=replica").NewDatabase(t)
	before := inventory(t, dsn)
	d, err := startDemo(t, "--postgres", dsn)
	if err == nil || !strings.Contains(err.Error(), "wal_level") {
		t.Errorf("got %v", err)
	}
	d.requireNoFiles()
	if after := inventory(t, dsn); after != before {
		t.Errorf("the server had %s and now has %s", before, after)
	}
}

// inventory lists a server's databases and slots, and one database's tables.
func inventory(t *testing.T, dsn string) string {
	t.Helper()
	return testpg.Value[string](t, dsn, `SELECT string_agg(name, ' ' ORDER BY name) FROM (
		SELECT datname FROM pg_database UNION ALL
		SELECT slot_name FROM pg_replication_slots UNION ALL
		SELECT tablename FROM pg_tables WHERE schemaname = 'public') AS objects (name)`)
}
