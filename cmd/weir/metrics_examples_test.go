package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	dashboardFile  = "../../examples/grafana-dashboard.json"
	alertRulesFile = "../../examples/prometheus-rules.yml"
	alertTestsFile = "../../examples/prometheus-rules_test.yml"
	monitoringPage = "../../docs/monitoring.md"
)

// promtool runs the one on the PATH, or else the one that the installer unpacks.
func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	path, err := exec.LookPath("promtool")
	if err != nil {
		path = filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), os.Getenv("HOME")+"/.cache"), "weir/bin/promtool")
	}
	cmd := exec.Command(path, args...)
	cmd.Stdin = strings.NewReader(stdin)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v (scripts/install-test-tools.sh installs it)\n%s", args, err, output)
	}
}

// findIn returns the first group of each match in a file, which must have some.
func findIn(t *testing.T, file, pattern string) map[string]bool {
	t.Helper()
	text, err := os.ReadFile(file)
	check(t, err)
	found := map[string]bool{}
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found[string(match[1])] = true
	}
	if len(found) == 0 {
		t.Fatalf("%s has no match for %s", file, pattern)
	}
	return found
}

// checkMetricNames holds the files to scrapes that have every metric between them.
func checkMetricNames(t *testing.T, scrapes ...string) {
	const name = `\b((?:weir|go|process)_[a-z_]+)\b`
	for _, scrape := range scrapes {
		promtool(t, scrape, "check", "metrics")
	}
	all := strings.Join(scrapes, "")
	for _, file := range []string{dashboardFile, alertRulesFile, monitoringPage} {
		for metric := range findIn(t, file, name) {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + metric + `[ {]`).MatchString(all) {
				t.Errorf("%s names %s, which no scrape has", file, metric)
			}
		}
	}
	documented := findIn(t, monitoringPage, name)
	for _, match := range regexp.MustCompile(`# TYPE (weir_\w+)`).FindAllStringSubmatch(all, -1) {
		if !documented[match[1]] {
			t.Errorf("%s omits %s", monitoringPage, match[1])
		}
	}
}

func TestEachAlertRuleFiresWhenItShould(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "config", "../../examples/prometheus.yml")
	promtool(t, "", "test", "rules", alertTestsFile)
	tested := findIn(t, alertTestsFile, `alertname: (\w+)`)
	for alert := range findIn(t, alertRulesFile, `alert: (\w+)`) {
		if !tested[alert] {
			t.Errorf("%s has no test", alert)
		}
	}
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(dashboardFile)
	check(t, err)
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	check(t, json.Unmarshal(text, &dashboard))
	variables := strings.NewReplacer("$__rate_interval", "1m", "$instance", ".+")
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("panel %q has no query", panel.Title)
		}
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, variables.Replace(target.Expr))
		}
	}
	if !strings.Contains(rules, "weir_") {
		t.Fatal("found no queries")
	}
	file := filepath.Join(t.TempDir(), "rules.yml")
	check(t, os.WriteFile(file, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", file)
}
