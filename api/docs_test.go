package api

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestSpecAndRoutesAgree(t *testing.T) {
	w := start(t)
	var spec struct {
		Paths map[string]map[string]struct {
			Parameters []struct {
				Name string `json:"name"`
				In   string `json:"in"`
			} `json:"parameters"`
		} `json:"paths"`
	}
	if err := json.Unmarshal([]byte(w.do("GET /openapi.json", "").is(200).body), &spec); err != nil {
		t.Fatal(err)
	}
	described := map[string][]string{}
	for path, operations := range spec.Paths {
		for method, operation := range operations {
			var params []string
			for _, p := range operation.Parameters {
				if p.In == "query" {
					params = append(params, p.Name)
				}
			}
			described[strings.ToUpper(method)+" "+strings.NewReplacer("{", ":", "}", "").Replace(path)] = params
		}
	}

	for _, r := range w.server.routes() {
		if r.traits&foreign != 0 || r.path == "/openapi.json" || strings.HasPrefix(r.path, "/docs") {
			continue
		}
		name := r.method + " " + r.path
		params, ok := described[name]
		if !ok {
			t.Errorf("%s is missing from the spec; annotate its handler and run go generate ./openapi", name)
		} else if want := strings.Fields(r.params); !slices.Equal(slices.Sorted(slices.Values(params)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s takes %v, but the spec says %v", name, want, params)
		}
		delete(described, name)
	}
	for name := range described {
		t.Errorf("%s is in the spec, but is not served", name)
	}
}

func TestDocsPageLoadsOnlyFromThisServer(t *testing.T) {
	w := start(t)
	links := regexp.MustCompile(`(?:src|href)="([^"]*)"`).FindAllStringSubmatch(w.do("GET /docs", "").is(200).body, -1)
	equal(t, len(links) > 0, true)
	for _, link := range links {
		if target := link[1]; strings.HasPrefix(target, "/docs/") {
			w.do("GET "+target, "").is(200)
		} else if !strings.HasPrefix(target, "data:") {
			t.Errorf("the page loads %s", target)
		}
	}
}

func TestManualListsEveryErrorCode(t *testing.T) {
	manual := string(must(os.ReadFile("../docs/http-api.md")))
	for code, status := range statusOf {
		if row := fmt.Sprintf("| %d | `%s` |", status, code); !strings.Contains(manual, row) {
			t.Errorf("docs/http-api.md lacks the row %s", row)
		}
	}
}
