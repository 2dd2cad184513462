package main

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/testweir"
)

func TestTheCommandsAsAShellUsesThem(t *testing.T) {
	t.Parallel()
	const admin = "an-admin-token-that-is-long-enough-0123"
	server, dir := testweir.Start(t, "--admin-token", admin), t.TempDir()
	shell := func(script string, code int, want string) {
		t.Helper()
		cmd := exec.Command("sh", "-c", `weir() { "$BINARY" "$@"; }; `+script)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "BINARY="+testweir.Binary(t), "WEIR_URL=http://"+server.Process().Addr, "WEIR_TOKEN="+admin, "GORACE=atexit_sleep_ms=0")
		out, _ := cmd.CombinedOutput()
		if got := cmd.ProcessState.ExitCode(); got != code || !strings.Contains(string(out), want) {
			t.Errorf("%s\nexit %d, want %d and %q in:\n%s", script, got, code, want, out)
		}
	}
	shell(`weir topics create t --partitions 1 --max-event-bytes 1KiB --retention 36h`, 0, "36h")
	shell(`printf 'a,b\n1,2\n3\n' > x.csv; weir publish t x.csv`, 1, "stored nothing")
	shell(`printf 'a\nb\n%02000d\nd\n' 1 | weir publish t --id-prefix p`, 1, "on line 2; nothing later is.\nTo go on, run it again on the same input with: --skip 2 --id-prefix p")
	shell(`printf 'a\nb\n\033[2J\nd\n' | weir publish t --id-prefix p`, 0, "Published 2 events to t; 2 more")
	shell(`weir tail t --start earliest -n 3`, 0, `\x1b[2J`)
	if runtime.GOOS == "linux" {
		shell(`weir consume t -g g | true`, 0, "will come again")
	}
	shell(`weir consume t -g g -n 1 --json`, 0, `"text":"a"`)
	shell(`weir groups describe g --json`, 0, `"lag":3`)
	shell(`weir groups seek g --to earliest && weir groups list && weir consume -g g -n 2 --values`, 0, "a\nb\n")
	shell(`weir __complete groups pause ''`, 0, "g\n")
	shell(`weir sources list --json`, 0, "[]")
	shell(`weir groups pause typo`, 6, "group_not_found")
	shell(`weir topics lst`, 2, `"list"`)
	shell(`weir topics delete t`, 2, "--yes")
	shell(`weir topics list --token wrong`, 5, "WEIR_TOKEN")
	shell(`WEIR_TOKEN=$(weir tokens create ci --publish 'o*' --expires 1d); echo 1 | weir publish orders && echo 1 | weir publish t`, 5, "Published 1 event")
	shell(`weir tokens list`, 0, "o*")
	shell(`weir topics delete t -y && weir topics describe t`, 6, "topic_not_found")
}
