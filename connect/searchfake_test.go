package connect_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// fakeSearch is the bulk API of an index in which "n" is an integer. A request that
// strays from the published format fails the test.
type fakeSearch struct {
	t             *testing.T
	authorization string

	mu        sync.Mutex
	documents map[string]versioned // a deleted one keeps its version
	// maxBytes bounds a request, if it is set. fault may fail an operation before it is made.
	maxBytes int
	fault    func(id string) (status int, kind string)
}

type versioned struct {
	version int64
	source  json.RawMessage
}

type bulkAction struct {
	ID          string `json:"_id"`
	Version     *int64 `json:"version"`
	VersionType string `json:"version_type"`
}

// failure takes a type of error, which a colon and a reason may follow.
func failure(status int, kind string) string {
	kind, reason, _ := strings.Cut(kind, ": ")
	return fmt.Sprintf(`{"status": %d, "error": {"type": %q, "reason": %q}}`, status, kind, reason)
}

func (f *fakeSearch) set(maxBytes int, fault func(string) (int, string)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.maxBytes, f.fault = maxBytes, fault
}

func (f *fakeSearch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	f.mu.Lock()
	defer f.mu.Unlock()
	_, path, _ := strings.Cut(r.URL.Path[1:], "/")
	switch id, isGet := strings.CutPrefix(path, "_doc/"); {
	case err != nil:
	case r.Header.Get("Authorization") != f.authorization:
		http.Error(w, failure(401, "security_exception"), http.StatusUnauthorized)
	case r.URL.Path == "/":
		fmt.Fprint(w, `{"version": {"number": "8.15.0"}}`)
	case path == "": // the index is created or deleted
		f.documents = map[string]versioned{}
	case isGet && f.documents[id].source == nil:
		http.Error(w, `{"found": false}`, 404)
	case isGet:
		fmt.Fprintf(w, `{"found": true, "_source": %s}`, f.documents[id].source)
	case f.maxBytes > 0 && len(body) > f.maxBytes:
		w.WriteHeader(413)
	case path != "_bulk" || r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/x-ndjson" || !bytes.HasSuffix(body, []byte("\n")):
		f.t.Errorf("%s %s is not a bulk request: %q", r.Method, r.URL, body)
	default:
		f.bulk(w, bytes.Split(body[:len(body)-1], []byte("\n")))
	}
}

func (f *fakeSearch) bulk(w http.ResponseWriter, lines [][]byte) {
	var items []string
	for ; len(lines) > 0; lines = lines[1:] {
		var actions map[string]bulkAction
		decoder := json.NewDecoder(bytes.NewReader(lines[0]))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&actions); err != nil || len(actions) != 1 {
			f.t.Errorf("%q is not an action: %v", lines[0], err)
		}
		for name, a := range actions {
			if a.ID == "" || len(a.ID) > 512 || a.Version == nil || *a.Version < 0 || a.VersionType != "external_gte" || name != "delete" && (name != "index" || len(lines) < 2) {
				f.t.Errorf("%q would fail its whole request", lines[0])
				return
			}
			next := versioned{version: *a.Version}
			if name == "index" {
				lines = lines[1:]
				next.source = lines[0]
			}
			items = append(items, fmt.Sprintf(`{%q: %s}`, name, f.write(a.ID, next)))
		}
	}
	list := strings.Join(items, ",")
	fmt.Fprintf(w, `{"took": 1, "errors": %t, "items": [%s]}`, strings.Contains(list, `"error"`), list)
}

func (f *fakeSearch) write(id string, next versioned) string {
	if f.fault != nil {
		if status, kind := f.fault(id); status != 0 {
			return failure(status, kind)
		}
	}
	var mapped struct{ N int }
	if next.source != nil && json.Unmarshal(next.source, &mapped) != nil {
		return failure(400, "document_parsing_exception")
	}
	old := f.documents[id]
	if old.version > next.version {
		return failure(409, "version_conflict_engine_exception")
	}
	switch f.documents[id] = next; {
	case old.source != nil:
		return `{"status": 200}`
	case next.source == nil:
		return `{"status": 404, "result": "not_found"}`
	}
	return `{"status": 201, "result": "created"}`
}
