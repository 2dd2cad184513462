package config

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzAFileReadsAlikeWithCRLFOrNamesItself(f *testing.F) {
	f.Add([]byte("listen: 127.0.0.1:1\nretention: &r 7d\nread_timeout: *r\npush_allow: [10.0.0.0/8]\ndata: ${HOME}/$${x}\n"))
	f.Add([]byte("sources:\n  a: {postgres: x, tables: [t], columns: {t: {mask: [c]}}}\nenrichers:\n  e: {input: a, joins: [{name: n, retries: 1}]}\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		read := func(content []byte) (*Config, error) {
			c := Defaults()
			c.given = map[string]bool{}
			return c, c.applyYAML("weir.yaml", content, map[string]string{"HOME": "/home"})
		}
		c, err := read(content)
		if err != nil && !strings.HasPrefix(err.Error(), "weir.yaml: ") {
			t.Fatalf("%q: %v", content, err)
		}
		if err != nil || !utf8.Valid(content) || bytes.Contains(content, []byte("\r")) {
			return
		}
		if again, err := read(bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))); err != nil || !reflect.DeepEqual(again, c) {
			t.Fatalf("%q with CRLF gives %+v, %v", content, again, err)
		}
	})
}
