package jsonschema

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func compile(t testing.TB, text string, imports ...Import) *Schema {
	t.Helper()
	s, err := Compile([]byte(text), imports)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return s
}

func hasError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%.100s: got %v; want %q", what, err, want)
	}
}

func TestARefusalNamesTheField(t *testing.T) {
	s := compile(t, `{"$id": "https://example.com/schemas/order.json", "type": "object", "required": ["id"], "additionalProperties": false, "properties": {
		"id": {"type": "integer", "maximum": 9007199254740992}, "day": {"format": "date"}, "code": {"pattern": "^\\u0041+$"},
		"lines": {"type": "array", "items": {"oneOf": [{"type": "null"}, {"$ref": "line.json"}]}}}}`,
		Import{"line.json", []byte(`{"type": "object", "properties": {"price": {"multipleOf": 0.01}}}`)})
	for text, want := range map[string]string{
		`{"id": 9007199254740992, "code": "AA", "lines": [null, {"price": 19.99}]}`: "",
		`{"id": 9007199254740993}`: `field "id": maximum`,
		`{}`:                       `field "id": it is missing`,
		`{"id": 1, "other": 1}`:    `field "other": the schema has no such`,
		`{"id": 1, "day": "soon"}`: `field "day"`,
		`{"id": 1, "code": "B"}`:   `field "code"`,
		`{"id": 1, "lines": [null, {"price": 19.999}]}`: `field "lines[1].price": multipleOf`,
		`{"id": 1e999999999}`:                           `"/id" is out of range`,
	} {
		hasError(t, text, s.Validate([]byte(text)), want)
	}
}

func TestNothingIsFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema caused a request") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "a.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, location := range []string{server.URL, "file://" + file, file} {
		_, err := Compile(fmt.Appendf(nil, `{"$ref": %q}`, location), nil)
		hasError(t, location, err, "nothing is ever fetched")
		_, err = Compile(fmt.Appendf(nil, `{"$schema": %q}`, location), nil)
		hasError(t, location, err, "nothing is ever fetched")
	}
}

func TestHostileSchemasAndValuesAreBounded(t *testing.T) {
	var levels []string
	for i := range 60 {
		levels = append(levels, fmt.Sprintf(`"d%d": {"allOf": [{"$ref": "#/definitions/d%d"}, {"$ref": "#/definitions/d%[2]d"}]}`, i, i+1))
	}
	nested := strings.Repeat("[", 100) + "1" + strings.Repeat("]", 100)
	for _, c := range []struct{ schema, value, want string }{
		{`{"allOf": [{"$ref": "#/definitions/d0"}], "definitions": {` + strings.Join(levels, ",") + `, "d60": {}}}`, `1`, "too costly"},
		{`{"type": "array", "items": {"anyOf": [{"$ref": "#"}, {"$ref": "#"}]}}`, nested, "too costly"},
		{`{"pattern": "(a?){1000}b"}`, `"` + strings.Repeat("a", 1<<20) + `"`, "too costly"},
		{`{"pattern": "^(a+)+$"}`, `"` + strings.Repeat("a", 100) + `b"`, "does not match"},
		{`{"pattern": "^(?!a)"}`, `"b"`, "not RE2"},
		{`{"$ref": "#"}`, `1`, "cycle"},
		{`{"$schema": "https://json-schema.org/draft/2020-12/schema", "$dynamicAnchor": "a", "items": {"$dynamicRef": "#a"}}`, `[1]`, "$dynamicRef"},
		{`{"items": {"type": "number", "minimum": 0}}`, "[" + strings.Repeat("1,", 100_000) + "1]", ""},
	} {
		s := compile(t, c.schema)
		hasError(t, c.schema, s.Validate([]byte(c.value)), c.want)
		if problems := s.Reads(compile(t, c.schema)); len(problems) > 0 {
			t.Errorf("%.100s cannot read itself: %v", c.schema, problems)
		}
	}
	for schema, want := range map[string]string{
		`{"minimum": 1e999999999}`:                                "out of range",
		`{"pattern": "` + strings.Repeat("a{1000}", 200) + `"}`:   "terms",
		`{"allOf": [` + strings.Repeat("{},", 20_000) + `{}]}`:    "more than 10000",
		strings.Repeat(`{"not":`, 200) + strings.Repeat("}", 200): "levels deep",
		`{"type": "text"}`: `field "type"`,
		`{"pattern": "("}`: `field "pattern"`,
	} {
		_, err := Compile([]byte(schema), nil)
		hasError(t, schema, err, want)
	}
}

func TestCompatibilityFollowsConfluentsRules(t *testing.T) {
	object := func(properties, rest string) string {
		return `{"type": "object", "properties": {` + properties + `}` + rest + `}`
	}
	const a, ab, closed = `"a": {"type": "string"}`, `"a": {"type": "string"}, "b": {"type": "string"}`, `, "additionalProperties": false`
	tree := func(leaf string) string { return object(`"next": {"$ref": "#"}, "v": {"type": "`+leaf+`"}`, "") }
	for _, c := range []struct{ reader, writer, want string }{
		{`{"type": "number"}`, `{"type": "integer"}`, ""},
		{`{"type": "integer"}`, `{"type": "number"}`, "TYPE_NARROWED"},
		{`{"type": ["string", "null"]}`, `{"type": "string"}`, ""},
		{`{"type": "string"}`, `{"type": ["string", "null"]}`, "TYPE_CHANGED"},
		{`{"oneOf": [{"type": "null"}, {"type": "string"}]}`, `{"type": ["string", "null"]}`, ""},
		{`{"type": "string"}`, `{"oneOf": [{"type": "null"}, {"type": "string"}]}`, "SUM_TYPE_NARROWED"},
		{`{"type": "string", "maxLength": 5}`, `{"type": "string", "maxLength": 6}`, "MAX_LENGTH_DECREASED"},
		{`{"type": "number", "minimum": 0}`, `{"type": "number"}`, "MINIMUM_ADDED"},
		{`{"multipleOf": 0.01}`, `{"multipleOf": 0.1}`, ""},
		{`{"enum": [1, 2]}`, `{"const": 1}`, ""},
		{`{"enum": [1]}`, `{"enum": [1, 2]}`, "ENUM_ARRAY_NARROWED"},
		{object(ab, ""), object(a, ""), "PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL"},
		{object(a, ""), object(ab, ""), ""},
		{object(ab, closed), object(a, closed), ""},
		{object(a, closed), object(ab, closed), "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL"},
		{object(ab, closed+`, "required": ["b"]`), object(a, closed), "REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL"},
		{object(a, `, "required": ["a"]`), object(a, ""), "REQUIRED_ATTRIBUTE_ADDED"},
		{object(`"a": {"type": "string", "default": ""}`, `, "required": ["a"]`), object(a, ""), ""},
		{object(a, closed), object(a, ""), "ADDITIONAL_PROPERTIES_REMOVED"},
		{object(ab, ""), object(a, `, "additionalProperties": {"type": "string"}`), ""},
		{object(ab, ""), object(a, `, "patternProperties": {"^b": {"type": "number"}}`), "PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL"},
		{`{"items": [{}, {"type": "string"}]}`, `{"items": [{}]}`, "ITEM_ADDED_TO_OPEN_CONTENT_MODEL"},
		{`{"not": {"type": "number"}}`, `{"not": {"type": "integer"}}`, "NOT_TYPE_EXTENDED"},
		{tree("number"), tree("integer"), ""},
		{tree("integer"), tree("number"), "TYPE_NARROWED"},
	} {
		var got string
		if problems := compile(t, c.reader).Reads(compile(t, c.writer)); len(problems) > 0 {
			got = problems[0].Type
		}
		if got != c.want {
			t.Errorf("%s reading %s: got %q; want %q", c.reader, c.writer, got, c.want)
		}
	}
}

// FuzzSchema holds that nothing panics, and that every schema reads its own data.
func FuzzSchema(f *testing.F) {
	f.Add(`{"properties": {"a": {"oneOf": [{"$ref": "#"}, {"enum": [1, "b"]}]}}, "dependencies": {"a": ["b"]}}`, `{"a": {"a": 1}}`)
	f.Add(`{"items": [{"pattern": "a+"}], "if": {"minItems": 2}, "then": {"uniqueItems": true}, "not": {"const": 1}}`, `["a", "a"]`)
	f.Fuzz(func(t *testing.T, schema, value string) {
		s, err := Compile([]byte(schema), nil)
		if err != nil {
			return
		}
		_ = s.Validate([]byte(value))
		if problems := s.Reads(compile(t, schema)); len(problems) > 0 {
			t.Fatalf("it cannot read itself: %v", problems)
		}
	})
}
