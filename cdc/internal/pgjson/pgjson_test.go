package pgjson

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/internal/testpg"
)

var (
	number   = Type{form: formNumber}
	money    = Type{form: formMoney}
	document = Type{form: formJSON}
	binary   = Type{form: formBytes}
	instant  = Type{form: formInstant}
	texts    = arrayOf(Type{}, ',')
)

var conversions = []struct {
	of              Type
	text, json, key string
}{
	{Type{}, "a\"b\n", `"a\"b\n"`, "a\"b\n"},
	{Type{}, "a\xff", "\"a\ufffd\"", "a\xff"},
	{number, "-1.5e-07", `-1.5e-07`, "-1.5e-07"},
	{number, "-Infinity", `"-Infinity"`, "-Infinity"},
	{number, "007", `"007"`, "007"},
	{Type{form: formBool}, "t", `true`, "true"},
	{money, "-$1,234.50", `"-1234.50"`, "-1234.50"},
	{money, "1.234,50 €", `"1.234,50 €"`, "1.234,50 €"},
	{document, "{\"a\" : 1.10,\n\"a\": \"x y\"}", `{"a":1.10,"a":"x y"}`, `{"a":1.10,"a":"x y"}`},
	{document, `"a\tb"`, `"a\tb"`, "a\tb"},
	{document, `{`, `"{"`, `{`},
	{binary, `\x00fbff5c`, `"APv/XA=="`, "APv/XA=="},
	{binary, `\x0`, `"\\x0"`, `\x0`},
	{instant, "2025-06-01 12:00:00.5+00", `"2025-06-01T12:00:00.5Z"`, "2025-06-01T12:00:00.5Z"},
	{instant, "20255-01-01 00:00:00+00", `"20255-01-01 00:00:00+00"`, "20255-01-01 00:00:00+00"},
	{texts, `{NULL,"NULL","","\"\\"}`, `[null,"NULL","","\"\\"]`, `[null,"NULL","","\"\\"]`},
	{texts, `{"a\`, `"{\"a\\"`, `{"a\`},
	{arrayOf(number, ','), "[0:1][-1:-1]={{1},{NaN}}", `[[1],["NaN"]]`, `[[1],["NaN"]]`},
	{arrayOf(Type{}, ';'), "{(1,1),(0,0);NULL}", `["(1,1),(0,0)",null]`, `["(1,1),(0,0)",null]`},
	{arrayOf(arrayOf(number, ','), ','), `{"{1,2}","{}"}`, `[[1,2],[]]`, `[[1,2],[]]`},
}

func TestTextBecomesJSONAndKeys(t *testing.T) {
	for _, c := range conversions {
		if got := c.of.Append([]byte("x"), []byte(c.text)); string(got) != "x"+c.json {
			t.Errorf("%q gave %s, want %s", c.text, got[1:], c.json)
		}
		if got := c.of.AppendKey([]byte("x"), []byte(c.text)); string(got) != "x"+c.key {
			t.Errorf("%q gave the key %s, want %s", c.text, got[1:], c.key)
		}
	}
}

func TestBytesOfEveryLengthArePaddedOnlyAtTheEnd(t *testing.T) {
	var raw []byte
	for i := range 600 {
		got := binary.Append(nil, []byte(`\x`+hex.EncodeToString(raw)))
		if want := `"` + base64.StdEncoding.EncodeToString(raw) + `"`; string(got) != want {
			t.Fatalf("%d bytes gave %s, want %s", i, got, want)
		}
		raw = append(raw, byte(i*7))
	}
}

func TestScalarsAndPlainArraysDoNotAllocate(t *testing.T) {
	dst := make([]byte, 0, 256)
	for text, of := range map[string]Type{
		"text": {}, "12": number, "$1.00": money, `\x00ff`: binary, "2025-06-01 12:00:00+00": instant, `{a,"b c"}`: texts,
	} {
		text := []byte(text)
		if n := testing.AllocsPerRun(100, func() { of.Append(dst, text) }); n > 0 {
			t.Errorf("%s took %v allocations", text, n)
		}
	}
}

func TestDroppedTypesAreRecalledFromTheirAnnouncement(t *testing.T) {
	dsn := testpg.Start(t).NewDatabase(t)
	conn, err := pgx.Connect(t.Context(), dsn)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())

	var types Types
	for i, c := range []struct{ schema, name, text, want string }{
		{"", "int8", "5", `5`},
		{"", "_bool", "{t}", `[true]`},
		{"public", "mood", "{odd}", `"{odd}"`},
		{"public", "_mood", "{a,b}", `["a","b"]`},
		{"", "", "5", `"5"`},
	} {
		oid := uint32(4_000_000_000 + i)
		if c.name != "" {
			types.Announce(oid, c.schema, c.name)
		}
		of, err := types.Lookup(t.Context(), conn, oid)
		if got := of.Append(nil, []byte(c.text)); err != nil || string(got) != c.want {
			t.Errorf("type %q gave %s, %v, want %s", c.name, got, err, c.want)
		}
	}
}

func FuzzOutputIsOneLineOfValidJSON(f *testing.F) {
	for _, c := range conversions {
		f.Add([]byte(c.text))
	}
	f.Add([]byte(strings.Repeat("{", 100)))
	var types []Type
	for form := range formInstant + 1 {
		of := Type{form: form}
		types = append(types, of, arrayOf(of, ','), arrayOf(of, ';'), arrayOf(arrayOf(of, ','), ','))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		original := bytes.Clone(text)
		for _, of := range types {
			out := of.Append([]byte(" "), text)
			if out[0] != ' ' || !json.Valid(out) || !utf8.Valid(out) || bytes.ContainsAny(out, "\r\n") {
				t.Fatalf("%q as %+v gave %q", text, of, out)
			}
			if of.AppendKey(nil, text); !bytes.Equal(text, original) {
				t.Fatalf("%q as %+v was changed to %q", original, of, text)
			}
		}
	})
}
