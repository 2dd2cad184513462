package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

// runIn runs a command that must succeed, and returns its output. Leading words
// such as NAME=value set variables.
func runIn(t *testing.T, dir string, command ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("env", command...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") || strings.HasPrefix(v, "GIT_") })
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, output, &stderr)
	}
	return string(output)
}

func TestAnArchiveAndAFreshCloneEachGiveAWholeWeir(t *testing.T) {
	t.Parallel()
	// The origin holds the work tree as Git would commit it, so what is ignored is missed.
	origin := t.TempDir()
	runIn(t, origin, "git", "init", "--bare")
	git := []string{"git", "--git-dir", origin, "--work-tree", ".", "-c", "core.compression=0", "-c", "user.name=test", "-c", "user.email=test@example.com"}
	runIn(t, "../..", append(git, "add", "--all")...)
	runIn(t, "../..", append(git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Release")...)
	runIn(t, origin, "git", "update-ref", "refs/tags/v0.9.8", "HEAD")

	const name = "weir-v0.9.8-" + runtime.GOOS + "-" + runtime.GOARCH
	release := func() (clone, sums string) {
		clone = t.TempDir()
		runIn(t, clone, "git", "clone", origin, ".")
		runIn(t, clone, "make", "release", "VERSION=", "TARGETS="+runtime.GOOS+"/"+runtime.GOARCH)
		return clone, runIn(t, clone, "cat", "dist/SHA256SUMS")
	}
	clone, sums := release()
	archive := filepath.Join(clone, "dist", name+".tar.gz")
	contents, err := os.ReadFile(archive)
	check(t, err)
	if want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(contents), name); sums != want {
		t.Errorf("SHA256SUMS holds %q, want %q", sums, want)
	}
	if _, again := release(); again != sums {
		t.Errorf("two clones gave different archives:\n%s%s", sums, again)
	}

	unpacked, installed := t.TempDir(), t.TempDir()
	runIn(t, unpacked, "tar", "-xzf", archive)
	runIn(t, filepath.Join(unpacked, name), "ls", "LICENSE", "THIRD-PARTY-NOTICES", "README.md", "docs/monitoring.md", "examples/mybank.yaml", "examples/weir.service")
	// A release's flags let this reuse its compiled packages.
	runIn(t, clone, "GOBIN="+installed, "CGO_ENABLED=0", "GOFLAGS="+runIn(t, clone, "cat", "scripts/goflags"), "go", "install", "./cmd/weir")
	check(t, os.RemoveAll(clone))

	t.Run("archive", func(t *testing.T) { tryBinary(t, filepath.Join(unpacked, name, "weir")) })
	t.Run("go install", func(t *testing.T) { tryBinary(t, filepath.Join(installed, "weir")) })
}

func tryBinary(t *testing.T, binary string) {
	dir := t.TempDir()
	if version := runIn(t, dir, binary, "version"); !strings.Contains(version, "v0.9.8") {
		t.Errorf("weir version: %s", version)
	}

	server, err := testweir.Launch(testweir.Command(binary, dir))
	check(t, err)
	t.Cleanup(server.Kill)
	url := "http://" + server.Addr
	check(t, os.WriteFile(filepath.Join(dir, "orders.json"), []byte(`{"total": 10.50}`), 0o600))
	runIn(t, dir, "WEIR_URL="+url, binary, "publish", "orders", "orders.json")
	if got := runIn(t, dir, "WEIR_URL="+url, binary, "consume", "orders", "--group", "g", "--max", "1"); !strings.Contains(got, "10.50") {
		t.Errorf("weir consume: %s", got)
	}
	page := download(t, url+"/")
	files := regexp.MustCompile(`(?:src|href)="/?(console/[^"]+)"`).FindAllStringSubmatch(page, -1)
	if len(files) == 0 {
		t.Errorf("the console loads no files:\n%s", page)
	}
	for _, file := range files {
		download(t, url+"/"+file[1])
	}
	check(t, server.Stop())

	cmd := exec.Command(binary, "demo", "--rate=100", "--postgres", testpg.Shared(t).DSN("postgres"))
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "TMPDIR="+dir)
	demo, err := testweir.LaunchUntil(cmd, regexp.MustCompile("ALERT "))
	check(t, err)
	check(t, demo.Stop())
}

func download(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK || len(body) == 0 {
		t.Fatalf("GET %s: %s, %d bytes, %v", url, response.Status, len(body), err)
	}
	return string(body)
}
