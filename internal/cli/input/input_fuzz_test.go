package input

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzAnyFileGivesJSONInLineOrderOrAnError(f *testing.F) {
	f.Add([]byte("sep=;\r\n\r\nid;\"a\nb\";\r\n1;\"x\"\"y\";\r\n"), true)
	f.Add([]byte("\xff\xfea\x00\n\x001\x00"), true)
	f.Add([]byte("[{\"a\": 1},\n 2]\n{\"b\": \"\xe9\"}"), false)
	f.Fuzz(func(t *testing.T, file []byte, isCSV bool) {
		opts := Options{Format: "json"}
		if isCSV {
			opts.Format = "csv"
		}
		r, err := NewReader(bytes.NewReader(file), opts)
		for events, last := 0, 1; err == nil; events++ {
			event, line, err := r.Read()
			if err != nil {
				return
			}
			if !json.Valid(event.Value) || !utf8.Valid(event.Value) || line < last || events > len(file) {
				t.Fatalf("%q gave %q on line %d, after line %d", file, event.Value, line, last)
			}
			last = line
		}
	})
}

func FuzzCellsThatGoWritesReadBack(f *testing.F) {
	f.Add(" a, \"b\"\nc", "é;|\t")
	f.Fuzz(func(t *testing.T, a, b string) {
		if !utf8.ValidString(a) || !utf8.ValidString(b) || strings.ContainsFunc(a+b, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' || r == '\ufeff' }) {
			return
		}
		var file bytes.Buffer
		_ = csv.NewWriter(&file).WriteAll([][]string{{"id", "a", "b"}, {"1", a, b}})
		r, err := NewReader(&file, Options{Format: "csv"})
		if err != nil {
			t.Fatal(err)
		}
		var got struct{ A, B string }
		if event, _, err := r.Read(); err != nil || json.Unmarshal(event.Value, &got) != nil || got.A != a || got.B != b {
			t.Fatalf("%q and %q became %s, %v", a, b, event.Value, err)
		}
		if _, _, err := r.Read(); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last row: %v", err)
		}
	})
}
