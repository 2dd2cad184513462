package avro

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/hamba/avro/v2"
)

func parse(t testing.TB, text string) *Schema {
	t.Helper()
	s, err := Parse([]byte(text), nil)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return s
}

func record(name string, fields ...string) string {
	return fmt.Sprintf(`{"type": "record", "name": %q, "fields": [%s]}`, name, strings.Join(fields, ","))
}

func fieldOf(name, schema string) string {
	return fmt.Sprintf(`{"name": %q, "type": %s}`, name, schema)
}

func logicalType(kind, name string) string {
	return fmt.Sprintf(`{"type": %q, "logicalType": %q}`, kind, name)
}

const (
	money    = `{"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}`
	maxBytes = 1 << 20
)

func roundTrip(s *Schema, text string, dialect Dialect) (string, error) {
	data, err := s.Encode(nil, []byte(text), dialect, maxBytes)
	if err == nil {
		data, err = s.Decode(data, maxBytes)
	}
	return string(data), err
}

func TestValuesReadBackExactlyOrAreRefusedByField(t *testing.T) {
	const refused = `field "v`
	pair := `[` + record("A", fieldOf("a", `"int"`)) + `,` + record("B", fieldOf("b", `"int"`)) + `]`
	alike := `[` + record("Captured", fieldOf("id", `"long"`)) + `,` + record("Refunded", fieldOf("id", `"long"`)) + `,` + record("Noted", fieldOf("id", `"string"`)) + `]`
	for _, c := range []struct{ schema, in, want string }{
		{`"long"`, `9007199254740993`, ``},
		{`"long"`, `-9223372036854775808`, ``},
		{`"long"`, `1e3`, `1000`},
		{`"long"`, `9223372036854775808`, refused},
		{`"long"`, `1.5`, refused},
		{`"long"`, `"1"`, refused},
		{`"int"`, `2147483648`, refused},
		{`"float"`, `0.1`, ``},
		{`"float"`, `1e39`, refused},
		{`"double"`, `"-Infinity"`, ``},
		{`"bytes"`, `"AP8="`, ``},
		{`"string"`, `"a\u00e9\n"`, `"aé\n"`},
		{money, `1234567890123456789012345678.90`, ``},
		{money, `-0.05`, ``},
		{money, `-1.28`, ``},
		{money, `1.28`, ``},
		{money, `"10.5"`, `10.50`},
		{money, `0e400`, `0.00`},
		{money, `1.005`, refused},
		{money, `1e28`, refused},
		{money, `"1e999999999"`, refused},
		{money, `""`, refused},
		{`{"type": "fixed", "name": "F", "size": 4, "logicalType": "decimal", "precision": 9, "scale": 3}`, `-0.001`, ``},
		{`{"type": "fixed", "name": "F", "size": 16, "logicalType": "uuid"}`, `"0190b6a2-7c1e-7d3a-9f10-5b2c8e4a6d01"`, ``},
		{`{"type": "fixed", "name": "F", "size": 2}`, `"AA=="`, refused},
		{logicalType("string", "uuid"), `"nope"`, refused},
		{logicalType("int", "date"), `"1969-12-31"`, ``},
		{logicalType("int", "time-millis"), `"09:30:00.25"`, `"09:30:00.250"`},
		{logicalType("long", "timestamp-millis"), `"2026-03-01T10:30:00.25+01:00"`, `"2026-03-01T09:30:00.250Z"`},
		{logicalType("long", "timestamp-millis"), `-1`, `"1969-12-31T23:59:59.999Z"`},
		{logicalType("long", "timestamp-millis"), `9223372036854775807`, ``},
		{logicalType("long", "timestamp-millis"), `"2026-03-01T09:30:00.0001Z"`, refused},
		{logicalType("long", "timestamp-nanos"), `"2026-03-01T09:30:00.000000001Z"`, ``},
		{logicalType("long", "timestamp-nanos"), `"2300-01-01T00:00:00Z"`, refused},
		{logicalType("long", "local-timestamp-micros"), `"2026-03-01T09:30:00.000001"`, ``},
		{`{"type": "enum", "name": "E", "symbols": ["A"]}`, `"B"`, refused},
		{`["null", "string"]`, `null`, ``},
		{`["null", "string"]`, `{"string": "a"}`, `"a"`},
		{`["null", "string"]`, `1`, refused},
		{`["float", "long"]`, `9007199254740993`, ``},
		{`[` + money + `, "string"]`, `"1"`, ``},
		{`["string", {"type": "map", "values": "string"}]`, `{"string":"a"}`, ``},
		{pair, `{"b":1}`, ``},
		{alike, `{"Refunded":{"id":1}}`, ``},
		{alike, `{"id":1}`, `{"Captured":{"id":1}}`},
		{alike, `{"id":"1"}`, ``},
		{`[` + logicalType("int", "date") + `, "long"]`, `5`, ``},
		{`[` + logicalType("int", "date") + `, "null"]`, `5`, `"1970-01-06"`},
		{logicalType("string", "uuid"), `"urn:uuid:0190b6a2-7c1e-7d3a-9f10-5b2c8e4a6d01"`, refused},
		{`{"type": "array", "items": {"type": "map", "values": "int"}}`, `[{},{"b":1,"a":2}]`, ``},
		{`{"type": "array", "items": ` + record("I", fieldOf("n", `"int"`)) + `}`, `[{"n": 1}, {"n": "x"}]`, `field "v[1].n": want int, got a string`},
		{record("I", fieldOf("total", `"int"`)), `{"totl": 1}`, `field "v.totl": I has no such field; did you mean "total"?`},
		{record("I", fieldOf("n", `"int"`)), `{}`, `field "v.n": it is missing`},
		{record("I", `{"name": "n", "type": "long", "default": 9007199254740993}`), `{}`, `{"n":9007199254740993}`},
		{record("I", `{"name": "n", "type": ["null", "string"], "default": "x"}`), `{}`, `{"n":"x"}`},
		{record("I", `{"name": "n", "type": "string", "default": null}`), `{}`, `field "v.n": it is missing, and its default is not`},
	} {
		got, err := roundTrip(parse(t, record("R", fieldOf("v", c.schema))), `{"v":`+c.in+`}`, Natural)
		if c.want == "" {
			c.want = c.in
		}
		if refusal := strings.HasPrefix(c.want, refused); refusal && (err == nil || !strings.HasPrefix(err.Error(), c.want)) || !refusal && got != `{"v":`+c.want+`}` {
			t.Errorf("%s as %s: got %s, %v; want %s", c.in, c.schema, got, err, c.want)
		}
	}
}

var payment = record("bank.Payment", fieldOf("id", `"long"`), fieldOf("amount", money), fieldOf("at", logicalType("long", "timestamp-micros")),
	fieldOf("note", `["null", "string"]`), fieldOf("tags", `{"type": "array", "items": "string"}`), fieldOf("rate", `"double"`),
	fieldOf("kind", `{"type": "enum", "name": "Kind", "symbols": ["CARD", "WIRE"]}`), fieldOf("next", `["null", "Payment"]`))

const aPayment = `{"id":-9007199254740993,"amount":-123456789012345678.90,"at":"2026-03-01T09:30:00.000001Z","note":"hé","tags":["a","b"],"rate":0.1,"kind":"WIRE","next":null}`

func TestAnotherImplementationAgreesInBothDirections(t *testing.T) {
	type Payment struct {
		ID     int64     `avro:"id"`
		Amount *big.Rat  `avro:"amount"`
		At     time.Time `avro:"at"`
		Note   *string   `avro:"note"`
		Tags   []string  `avro:"tags"`
		Rate   float64   `avro:"rate"`
		Kind   string    `avro:"kind"`
		Next   *Payment  `avro:"next"`
	}
	ours, theirs := parse(t, payment), avro.MustParse(payment)
	data, err := ours.Encode(nil, []byte(aPayment), Natural, maxBytes)
	var p Payment
	if err == nil {
		err = avro.Unmarshal(theirs, data, &p)
	}
	if err != nil || p.ID != -9007199254740993 || p.Amount.FloatString(2) != "-123456789012345678.90" || p.At.UnixMicro() != 1772357400000001 || *p.Note != "hé" {
		t.Fatalf("they read %+v, %v", p, err)
	}
	if data, err = avro.Marshal(theirs, p); err == nil { // in blocks that state their sizes
		data, err = ours.Decode(data, maxBytes)
	}
	if string(data) != aPayment {
		t.Fatalf("we read %s, %v", data, err)
	}
}

func TestTheStandardDialectNamesBranchesAndSpellsBytes(t *testing.T) {
	s := parse(t, record("R", fieldOf("u", `["null", "long"]`), fieldOf("m", money), fieldOf("d", logicalType("int", "date"))))
	if got, err := roundTrip(s, `{"u": {"long": 1}, "m": "\u0000\u00ff", "d": 1}`, Standard); got != `{"u":1,"m":2.55,"d":"1970-01-02"}` {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := roundTrip(s, `{"u": 1, "m": "", "d": 1}`, Standard); err == nil || !strings.Contains(err.Error(), "must name its branch") {
		t.Errorf("a bare union: %v", err)
	}
	if data, _ := parse(t, `"bytes"`).Encode([]byte("x"), []byte(`"ab"`), Standard, maxBytes); string(data) != "xab" {
		t.Errorf("bare bytes are stored as %q", data)
	}
}

func TestHostileDataIsRefusedWithinBounds(t *testing.T) {
	huge := binary.AppendVarint(nil, 1<<62)
	for name, c := range map[string]struct {
		schema string
		data   []byte
	}{
		"endless nulls":       {`{"type": "array", "items": "null"}`, huge},
		"the lowest count":    {`{"type": "array", "items": "null"}`, append(binary.AppendVarint(nil, -1<<63), 0)},
		"a huge string":       {`"string"`, huge},
		"a huge fixed":        {`{"type": "fixed", "name": "F", "size": 1000000000000}`, []byte{1}},
		"a record of itself":  {record("R", fieldOf("r", `"R"`)), nil},
		"a long list":         {record("R", fieldOf("r", `["null", "R"]`)), bytes.Repeat([]byte{2}, 1<<20)},
		"a huge decimal":      {money, make([]byte, 1<<20)},
		"an unknown branch":   {`["null"]`, []byte{2}},
		"bytes after the end": {`"int"`, []byte{0, 0}},
	} {
		if text, err := parse(t, c.schema).Decode(c.data, maxBytes); err == nil || len(text) > 2*maxBytes {
			t.Errorf("%s: %d bytes, %v", name, len(text), err)
		}
	}

	twins := parse(t, record("A", fieldOf("x", `["null", "A", `+record("B", fieldOf("x", `["null", "A", "B"]`))+`]`)))
	for text, want := range map[string]string{
		strings.Repeat(`{"x":`, 100) + `1` + strings.Repeat(`}`, 100): "too costly",
		strings.Repeat(`{"x":`, 1<<16):                                "levels deep",
		`{"x": 1e999999999}`:                                          "out of range",
		`{"x": null, "x": null}`:                                      "not JSON",
		`{"x": null} 1`:                                               "not JSON",
		``:                                                            "empty",
	} {
		if _, err := twins.Encode(nil, []byte(text), Natural, maxBytes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v; want %s", text, err, want)
		}
	}
}

func TestHostileSchemasAreBoundedAndLeaveNothingBehind(t *testing.T) {
	doubling := record("R0", `{"name": "a", "type": "string", "default": "x"}`)
	for i := 1; i < 40; i++ {
		doubling = record(fmt.Sprint("R", i), `{"name": "a", "default": {}, "type": `+doubling+`}`, fmt.Sprintf(`{"name": "b", "default": {}, "type": "R%d"}`, i-1))
	}
	if _, err := Parse([]byte(doubling), nil); err == nil || !strings.Contains(err.Error(), "defaults") {
		t.Errorf("defaults that double: %v", err)
	}
	parse(t, record("Self", `{"name": "r", "type": "Self", "default": {}}`))
	parse(t, record("Big", `{"name": "f", "type": {"type": "fixed", "name": "F", "size": 1000000000000}, "Default": "", "default": ""}`))
	if _, err := Parse([]byte(`"Self"`), nil); err == nil {
		t.Error("a type of one schema is known to the next")
	}
}

func TestResolutionFollowsTheSpecification(t *testing.T) {
	a, withDefault := fieldOf("a", `"int"`), `{"name": "b", "type": "int", "default": 0}`
	enum := func(rest string) string { return `{"type": "enum", "name": "E", "symbols": ` + rest + `}` }
	list := func(item string) string { return record("L", fieldOf("next", `["null", "L"]`), fieldOf("v", item)) }
	for _, c := range []struct{ reader, writer, want string }{
		{`"long"`, `"int"`, ""},
		{`"int"`, `"long"`, "TYPE_MISMATCH "},
		{`"bytes"`, `"string"`, ""},
		{`["null", "double"]`, `["int", "float"]`, ""},
		{`"string"`, `["null", "string"]`, "TYPE_MISMATCH "},
		{`["null", "int"]`, `"string"`, "MISSING_UNION_BRANCH "},
		{record("R", a, withDefault), record("R", a), ""},
		{record("R"), record("R", a), ""},
		{record("R", a), record("R"), "READER_FIELD_MISSING_DEFAULT_VALUE /fields/0"},
		{record("R", `{"name": "c", "aliases": ["a"], "type": "long"}`), record("R", a), ""},
		{record("x.R"), record("y.R"), ""},
		{record("S"), record("R"), "NAME_MISMATCH /name"},
		{`{"type": "record", "name": "x.S", "aliases": ["R"], "fields": []}`, record("x.R"), ""},
		{enum(`["A"]`), enum(`["A", "B"]`), "MISSING_ENUM_SYMBOLS /symbols"},
		{enum(`["A"], "default": "A"`), enum(`["A", "B"]`), ""},
		{`{"type": "fixed", "name": "F", "size": 1}`, `{"type": "fixed", "name": "F", "size": 2}`, "FIXED_SIZE_MISMATCH /size"},
		{`{"type": "map", "values": "int"}`, `{"type": "map", "values": "long"}`, "TYPE_MISMATCH /values"},
		{money, strings.Replace(money, `"scale": 2`, `"scale": 3`, 1), "TYPE_MISMATCH /scale"},
		{list(`"long"`), list(`"int"`), ""},
		{list(`"int"`), list(`"long"`), "TYPE_MISMATCH /fields/1/type"},
	} {
		var got string
		if problems := parse(t, c.reader).Reads(parse(t, c.writer)); len(problems) > 0 {
			got = problems[0].Type + " " + problems[0].Path
		}
		if got != c.want {
			t.Errorf("%s reading %s: got %q; want %q", c.reader, c.writer, got, c.want)
		}
	}
}

// FuzzCodec holds that what is encoded decodes, and that what decodes is JSON.
func FuzzCodec(f *testing.F) {
	f.Add(payment, []byte(aPayment))
	f.Add(`{"type": "map", "values": ["float", `+money+`]}`, []byte("\x02\x02k\x02\x02\xff\x00"))
	f.Add(record("R", `{"name": "a", "type": {"type": "array", "items": "R"}, "default": []}`), []byte(`{"a": [{}]}`))
	f.Fuzz(func(t *testing.T, schema string, input []byte) {
		s, err := Parse([]byte(schema), nil)
		if err != nil {
			return
		}
		if problems := s.Reads(s); len(problems) > 0 {
			t.Fatalf("it cannot read itself: %v", problems)
		}
		if text, err := s.Decode(input, maxBytes); err == nil && !jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)) {
			t.Fatalf("decoded %q", text)
		}
		if data, err := s.Encode(nil, input, Natural, maxBytes); err == nil {
			if _, err := s.Decode(data, maxBytes); err == errMalformed { //nolint:errorlint // it is never wrapped
				t.Fatalf("encoded %q, which does not decode", data)
			}
		}
	})
}
