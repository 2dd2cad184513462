package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

func TestMigrateCanBeRunAgainAndNeedsADatabase(t *testing.T) {
	t.Parallel()
	migrate := func(args ...string) (string, error) {
		cmd := exec.Command(testweir.Binary(t), append([]string{"migrate"}, args...)...)
		cmd.Env = []string{}
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	dsn := testpg.Shared(t).NewDatabase(t)
	for _, want := range []string{"Applied 00001_mybank.sql\n", "The database is up to date.\n"} {
		if output, err := migrate("--postgres", dsn); err != nil || !strings.HasPrefix(output, want) {
			t.Fatalf("got %q, %v; want %q", output, err, want)
		}
	}
	if output, err := migrate(); err == nil || !strings.Contains(output, "--postgres") {
		t.Fatalf("with no database: %q, %v", output, err)
	}
}
