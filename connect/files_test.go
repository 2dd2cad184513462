package connect_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/client"
)

// duckDB runs a query with no way to fetch an extension, and returns its one column.
func duckDB(t *testing.T, query string) []string {
	t.Helper()
	program, err := exec.LookPath("duckdb")
	if err != nil {
		program = filepath.Join(must(os.UserCacheDir()), "weir/duckdb/bin/duckdb")
	}
	output, err := exec.Command(program, "-init", os.DevNull, "-list", "-noheader", "-c",
		"SET autoinstall_known_extensions = false; SET TimeZone = 'UTC'; "+query).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%s\n%s", query, failure.Stderr)
	} else if err != nil {
		t.Fatalf("%v; run scripts/install-test-tools.sh duckdb", err)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func (w *weir) setConnector(name, format string, args ...any) error {
	_, err := w.Connectors().Set(w.t.Context(), name, json.RawMessage(fmt.Sprintf(format, args...)))
	return err
}

func (w *weir) awaitCarried(name string, events int) {
	w.t.Helper()
	eventually(w.t, func() error {
		c, err := w.Connectors().Get(w.t.Context(), name)
		if err == nil && (c.Events != int64(events) || c.Lag != 0) {
			return fmt.Errorf("the connector is %s", must(json.Marshal(c)))
		}
		return err
	})
}

func hexOrNull(data []byte) string {
	if data == nil {
		return "null"
	}
	return fmt.Sprintf("%X", data)
}

func TestDuckDBReadsBackWhatWasArchived(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := startWeir(t, "--archive-allow", dir)
	w.create("orders", 2)
	sent := append(events("e", 0, 28, 2), client.Event{ID: "lines", Value: []byte("{\n}")}, client.Event{ID: "json", Value: []byte(`{"n":1}`)})
	for i := range sent {
		sent[i].Time = time.Now().Add(-time.Duration(i%5) * 13 * time.Hour)
	}
	check(t, w.publish("orders", sent, events("aborted", 0, 3, 2)))
	for _, format := range []string{"parquet", "ndjson"} {
		check(t, w.setConnector(format, `{"archive": {"topics": ["orders"], "directory": %q, "format": %q, "folders": "hour", "date_by": "time"}}`, dir+"/all", format))
	}
	w.awaitCarried("parquet", len(sent))
	w.awaitCarried("ndjson", len(sent))
	must(w.Connectors().SetPaused(t.Context(), "parquet", true)) // either closes the open files
	check(t, w.Connectors().Delete(t.Context(), "ndjson"))

	var wantParquet, wantNDJSON []string
	for p, records := range must(w.read("orders")) {
		for _, r := range records {
			var headers []string
			for _, h := range r.Headers {
				headers = append(headers, h.Name+"="+hexOrNull(h.Value))
			}
			row := fmt.Sprintf("orders %s %d %d %s %s %d %d %s %s", r.Time.UTC().Format("2006-01-02 15"), p, r.Offset, r.ID, r.Type,
				r.Time.UnixMilli(), r.Received.UnixMilli(), hexOrNull(r.Key), hexOrNull(r.Value))
			wantParquet = append(wantParquet, row+" ["+strings.Join(headers, ",")+"]")
			wantNDJSON = append(wantNDJSON, row+" "+map[bool]string{false: "none", true: `{"a":["1",null],"b":{"base64":"/w=="},"c":""}`}[headers != nil])
		}
	}
	const common = `topic, date, lpad(hour::text, 2, '0'), partition, "offset", id, coalesce(type, ''), epoch_ms(time), epoch_ms(received)`
	check(t, differs("Parquet", duckDB(t, `SELECT concat_ws(' ', `+common+`, coalesce(hex(key), 'null'), coalesce(hex(value), 'null'),
		'[' || coalesce(array_to_string([h.name || '=' || coalesce(hex(h.value), 'null') FOR h IN headers], ','), '') || ']')
		FROM read_parquet('`+dir+`/all/**/*.parquet') ORDER BY partition, "offset"`), wantParquet))
	check(t, differs("NDJSON", duckDB(t, `SELECT concat_ws(' ', `+common+`, coalesce(hex(key), hex(from_base64(key_base64)), 'null'),
		coalesce(hex(value::text), hex(text), hex(from_base64(base64)), 'null'), coalesce(headers::text, 'none'))
		FROM read_ndjson('`+dir+`/all/**/*.ndjson', hive_partitioning = true, columns = {partition: int, "offset": bigint, id: text, type: text,
			time: timestamptz, received: timestamptz, key: text, key_base64: text, value: json, text: text, base64: text, headers: json})
		ORDER BY partition, "offset"`), wantNDJSON))
	if described := w.run(nil, "connectors", "describe", "parquet"); !strings.Contains(described, "topic=orders/date=") {
		t.Errorf("no last file in:\n%s", described)
	}
}

func TestNoDirectoryIsAllowedByDefaultOrByALink(t *testing.T) {
	t.Parallel()
	dir, outside := t.TempDir(), t.TempDir()
	check(t, os.Symlink(outside, dir+"/link"))
	w := startWeir(t, "--archive-allow", dir)
	for want, err := range map[string]error{
		"--file-allow":    w.setConnector("a", `{"file": {"topic": "t", "paths": [%q]}}`, dir+"/*.log"),
		"--archive-allow": w.setConnector("b", `{"archive": {"topics": ["t"], "directory": %q}}`, outside),
		"escapes":         w.setConnector("c", `{"archive": {"topics": ["t"], "directory": %q}}`, dir+"/link/x"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	check(t, differs("what is outside", must(os.ReadDir(outside)), nil))
}

// relay is a log that is followed into a topic, and archived from there.
type relay struct {
	*weir
	log, out string
	written  int
}

func startRelay(w *weir, logs, out string) *relay {
	r := &relay{weir: w, log: logs + "/app.log", out: out}
	check(w.t, w.setConnector("in", `{"file": {"topic": "log", "paths": [%q], "format": "ndjson", "key": "value.n", "poll": "10ms"}}`, r.log))
	check(w.t, w.setConnector("out", `{"archive": {"topics": ["log"], "directory": %q, "max_age": "50ms"}}`, out))
	r.write(time.Millisecond)
	r.awaitLines()
	return r
}

func (r *relay) write(span time.Duration) {
	f := must(os.OpenFile(r.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer f.Close()
	for end, more := time.Now().Add(span), true; more; more = time.Now().Before(end) {
		must(fmt.Fprintf(f, "{\"n\": %d}\n{\"n\": %d}\n", r.written, r.written+1))
		r.written += 2
		time.Sleep(time.Millisecond)
	}
}

// rotate renames the log for an even n, and otherwise copies and truncates it.
func (r *relay) rotate(n int) {
	if rotated := fmt.Sprint(r.log, "-", n); n%2 == 0 {
		check(r.t, os.Rename(r.log, rotated))
	} else {
		check(r.t, errors.Join(os.WriteFile(rotated, must(os.ReadFile(r.log)), 0o600), os.Truncate(r.log, 0)))
	}
	r.write(20 * time.Millisecond)
}

func (r *relay) awaitLines() {
	r.awaitCarried("in", r.written)
	r.awaitCarried("out", r.written)
}

func (r *relay) expectEachLineOnce() {
	r.awaitLines()
	check(r.t, r.Connectors().Delete(r.t.Context(), "out"))
	check(r.t, differs("rows, distinct rows and the greatest",
		duckDB(r.t, `SELECT concat_ws(' ', count(*), count(DISTINCT n), max(n)) FROM (SELECT (decode(value)::JSON->>'n')::int AS n FROM '`+r.out+`/**/*.parquet')`),
		[]string{fmt.Sprint(r.written, r.written, r.written-1)}))
}

func TestARotatedLogReachesTheArchiveOnceThroughKills(t *testing.T) {
	t.Parallel()
	logs, out := t.TempDir(), t.TempDir()
	r := startRelay(startWeir(t, "--file-allow", logs, "--archive-allow", out), logs, out)
	for n := range 2 * *kills {
		r.write(50*time.Millisecond + rand.N(200*time.Millisecond))
		r.server.Kill()
		r.rotate(n)
		r.server.Restart()
	}
	r.expectEachLineOnce()
	check(t, differs("what is hidden", slices.Concat(must(filepath.Glob(out+"/.*")), must(filepath.Glob(out+"/*/*/.*"))), nil))
}

func TestGatewaysTakeOverAFileSourceAndAnArchive(t *testing.T) {
	t.Parallel()
	logs, out := t.TempDir(), t.TempDir()
	fleet, gateways := startGateways(t, "--file-allow", logs, "--archive-allow", out)
	r := startRelay(fleet, logs, out)
	for n, paused := range gateways { // one of them is the owner
		r.write(200 * time.Millisecond)
		resume := paused.Pause()
		r.rotate(n)
		r.weir = frontOf(t, gateways[1-n])
		r.awaitLines()
		resume()
	}
	r.write(200 * time.Millisecond)
	r.expectEachLineOnce()
}
