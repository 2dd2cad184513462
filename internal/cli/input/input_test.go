package input

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestFilesReadAsTheyWereMeantOrSayWhereTheyAreWrong(t *testing.T) {
	const row = `{"id":"007","name":"Zoë"}`
	csv := Options{Format: "csv"}
	for _, c := range []struct {
		text string
		opts Options
		want string
	}{
		{"\ufeffid,name\r\n007,Zoë\r\n", csv, row + "$"},
		{"id;name;;\r007;Zo\xeb;;\r;;;\r", csv, row + "$"},
		{"\xff\xfea\x00\t\x00b\x00\n\x001\x00\t\x00\xeb\x00", csv, `{"a":"1","b":"ë"}$`},
		{"sep=|\nid|name\n007|Zoë", csv, row + "$"},
		{"Report\nid, name\n007, Zoë", Options{Format: "csv", HeaderLine: 2}, row + "$"},
		{"a,b\n\"x\r\ny\",12345678901234567890.10", Options{Format: "csv", Numbers: []string{"b"}}, `{"a":"x\ny","b":12345678901234567890.10}$`},
		{"Report,\nid,name\n", csv, `line 2, column 2: "name" has no name`},
		{"a,b\nTotal,3\n", csv, `line 2, column 1: "Total" looks like a sum`},
		{`[{"a":1}]`, Options{Format: "ndjson"}, "line 1, column 1: this is an array"},
		{"a,b\n1\n", csv, "line 2, column 2: the row ends"},
		{"id,name\n007,Zoë\n1,\xeb", csv, row + "line 3, column 3: not UTF-8"},
		{"[{\"a\": 1.10},\n 2]", Options{}, `{"a":1.10}2$`},
		{"[1]\n {\"é\":}", Options{Format: "ndjson"}, "[1]line 2, column 7: malformed"},
		{"[1,", Options{}, "1line 1, column"},
		{`{"key":7,"value":"<"}`, Options{}, "line 1, column 1: this looks like a whole event"},
		{`{"key":7,"value":"<"}`, Options{Envelope: new(true)}, `7"<"$`},
		{`{"value":1,"time":1767225600000}`, Options{Envelope: new(true)}, "1$"},
		{"[2026-03-01] started\n", Options{}, "the first line begins with [ but is not JSON"},
		{"\n[\n1]", Options{}, "1$"},
		{"Report\nid;name\n007;Zoë", csv, "line 2, column 1: the row holds ';'"},
		{"007,Zoë\n008,Al", csv, `line 1, column 1: "007" looks like data`},
		{"2025,2026\n1,2", Options{Format: "csv", HeaderLine: 1}, `{"2025":"1","2026":"2"}$`},
		{"a\r\n\nb", Options{}, "ab$"},
	} {
		r, err := NewReader(iotest.OneByteReader(strings.NewReader(c.text)), c.opts)
		got := ""
		for err == nil {
			event, _, readErr := r.Read()
			if err = readErr; err == nil {
				got += string(event.Key) + string(event.Value)
			}
		}
		if errors.Is(err, io.EOF) {
			got += "$"
		} else {
			got += err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
	}
}
