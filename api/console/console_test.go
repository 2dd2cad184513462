package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func get(target, etag string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, target, nil)
	request.Header.Set("If-None-Match", etag)
	reply := httptest.NewRecorder()
	Handler().ServeHTTP(reply, request)
	return reply
}

func TestEveryFileIsServedWithItsTypeAndThePolicy(t *testing.T) {
	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		target := "/console" + strings.TrimPrefix(name, "static")
		if entry.Name() == "index.html" {
			target = "/"
		}
		reply := get(target, `"of another version"`)
		header := reply.Header()
		if reply.Code != http.StatusOK || header.Get("Content-Type") == "" || header.Get("Content-Security-Policy") != policy {
			t.Errorf("%s: status %d, headers %v", target, reply.Code, header)
		}
		if again := get(target, header.Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s with its ETag: status %d, want 304", target, again.Code)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOtherPathsServeNoFile(t *testing.T) {
	for target, want := range map[string]int{
		"/console/":              http.StatusFound,
		"/console/lib":           http.StatusNotFound,
		"/console/missing.js":    http.StatusNotFound,
		"/console/../console.go": http.StatusNotFound,
		"/main.js":               http.StatusNotFound,
	} {
		if got := get(target, "").Code; got != want {
			t.Errorf("%s: status %d, want %d", target, got, want)
		}
	}
}
