package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

// The first version of Weir wrote this data directory, and was then killed with
// the topic "late" and its last events only in the journal. Every later version
// must open it, so it is never written again.
const (
	format1       = "testdata/format1.tar.gz"
	format1SHA256 = "89ba084d7230a8759f923f9c4f21de05bf9301fc9fcdff6dbfbb7da2d0519079"
	// format1Token was issued there, and is good nowhere else.
	format1Token = "weir_V2IDDV3SNF2YZN7JTQWP5TJCOK"
)

func TestADirectoryOfTheFirstFormatOpensWhole(t *testing.T) {
	t.Parallel()
	archive, err := os.ReadFile(format1)
	check(t, err)
	if sum := fmt.Sprintf("%x", sha256.Sum256(archive)); sum != format1SHA256 {
		t.Fatalf("%s has changed; restore it, and add another beside it for a new format", format1)
	}
	dir := t.TempDir()
	check(t, exec.Command("tar", "-xzf", format1, "-C", dir).Run())
	wantExit(t, dir, 0, "No damage", "verify")

	const adminToken = "a-later-administrator"
	weir, err := testweir.StartIn(t, dir, "--admin-token", adminToken)
	check(t, err)
	weir.SetToken(adminToken)
	checkFormat1Events(t, weir)
	checkFormat1State(t, weir)
	check(t, weir.Process().Stop())
	wantExit(t, dir, 0, "No damage", "verify")
}

func series(name string, from, to int) (values []string) {
	for i := from; i < to; i++ {
		values = append(values, fmt.Sprint(name, " ", i))
	}
	return values
}

func wantValues(t *testing.T, what string, records []testweir.Record, want []string) {
	t.Helper()
	var got []string
	for _, r := range records {
		got = append(got, r.Value)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s has %q, want %q", what, got, want)
	}
}

func checkFormat1Events(t *testing.T, weir *testweir.Server) {
	for topic, want := range map[string][]string{
		"plain": series("plain", 0, 20), "late": {"late 0"}, "compacted": series("compacted", 27, 30),
		"gzip": series("gzip", 0, 20), "snappy": series("snappy", 0, 20), "lz4": series("lz4", 0, 20), "zstd": series("zstd", 0, 20),
		"ledger":       {"committed", "after"}, // between them are an aborted transaction and an open one
		"workers.dead": {"plain 0"},
	} {
		records, err := weir.ReadAll(topic)
		check(t, err)
		wantValues(t, topic, records, want)
	}
	var page struct {
		Events []struct {
			ID, Key, Type, Time string
			Headers             struct{ Origin string }
		}
	}
	check(t, weir.Call(http.MethodGet, "/v1/topics/plain/partitions/0/events?offset=7&max=1", nil, &page))
	if got, want := fmt.Sprint(page.Events), "[{id-7 key-7 sample 2026-03-01T09:30:00.250Z {fixture}}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func checkFormat1State(t *testing.T, weir *testweir.Server) {
	delivery, err := weir.Poll("workers", "wait=30s")
	check(t, err)
	wantValues(t, "the group", delivery.Events, append([]string{"plain 2"}, series("plain", 4, 20)...))

	if state := describeJob(t, weir, "alerts/large").State; state != "paused" {
		t.Errorf("the rule is %s", state)
	}
	var hooks struct{ Webhook struct{ Verify string } }
	if check(t, weir.Call(http.MethodGet, "/v1/topics/hooks", nil, &hooks)); hooks.Webhook.Verify != "github" {
		t.Errorf("the webhook is %+v", hooks.Webhook)
	}

	weir.SetToken(format1Token)
	results, err := weir.Publish("plain", testweir.Event{ID: "id-3", Key: "key-3", Value: "plain 3"},
		testweir.Event{ID: "id-19", Key: "key-19", Value: "plain 19"}, testweir.Event{ID: "id-20", Value: "plain 20"})
	check(t, err)
	if got, want := fmt.Sprint(results), "[{{0 3} id-3 true} {{0 19} id-19 true} {{0 20} id-20 false}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	_, err = weir.Publish("late", testweir.Event{Value: "out of scope"})
	wantError(t, err, "403")
}
