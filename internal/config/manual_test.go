package config

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func readManual(t *testing.T) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(manual)
}

func TestManualDescribesEverySettingAndNoOther(t *testing.T) {
	var want []string
	for _, s := range Defaults().settings() {
		initial := "none"
		if s.value.initial != "" {
			initial = "`" + s.value.initial + "`"
		}
		want = append(want, fmt.Sprintf("| `--%s` | %s | %s |", s.flag, initial, s.usage))
	}
	got := regexp.MustCompile("(?m)^\\| `--.*$").FindAllString(readManual(t), -1)
	if !slices.Equal(got, want) {
		t.Fatalf("the rows of docs/configuration.md should be:\n%s", strings.Join(want, "\n"))
	}
}

func TestManualsExampleLoads(t *testing.T) {
	_, example, _ := strings.Cut(readManual(t), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	c := given{file: example, env: []string{"REDIS_PASSWORD=pw"}}.mustLoad(t)
	if c.Redis != "redis://:pw@127.0.0.1:6379/0" {
		t.Fatalf("got %+v", c)
	}
}
