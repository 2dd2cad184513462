package avro

import (
	"strings"
	"testing"

	"github.com/hamba/avro/v2"
)

func TestMistakesInASchemaAreNamed(t *testing.T) {
	a := fieldOf("a", `"int"`)
	for _, c := range [][2]string{
		{`5`, "a type is missing"},
		{`{"type": "array"}`, "a type is missing"},
		{`{"name": "R"}`, "a type is missing"},
		{record("R", fieldOf("a", `"Other"`)), `field "a": unknown type "Other"`},
		{record("R", a, a), "appears twice"},
		{record("R", `5`), "not a valid name"},
		{record("1R"), "not a valid name"},
		{record(`a b.R`), "not a valid namespace"},
		{record("int"), "already defined"},
		{record("R", fieldOf("a", record("R"))), "already defined"},
		{`{"type": "record", "name": "R"}`, `"fields"`},
		{`{"type": "record", "name": "R", "aliases": "S", "fields": []}`, "aliases"},
		{`{"type": "enum", "name": "E", "symbols": []}`, `"symbols"`},
		{`{"type": "enum", "name": "E", "symbols": ["a\"b"]}`, "not a valid name"},
		{`{"type": "enum", "name": "E", "symbols": ["A", "A"]}`, "repeats"},
		{`{"type": "enum", "name": "E", "symbols": ["A"], "default": "B"}`, "none of its symbols"},
		{`{"type": "fixed", "name": "F", "size": -1}`, `"size"`},
		{`["int", {"type": "int", "logicalType": "date"}]`, "another int"},
		{`["null", ["int"]]`, "another union"},
	} {
		if _, err := Parse([]byte(c[0]), nil); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s: got %v; want %q", c[0], err, c[1])
		}
	}
}

func TestNamesAndDecimalsAreReadAsHambaReadsThem(t *testing.T) {
	fixed := func(rest string) string { return `{"type": "fixed", "logicalType": "decimal", ` + rest + `}` }
	for _, inner := range []string{
		fixed(`"name": "F", "size": 4, "precision": 9, "scale": 2`),
		fixed(`"name": "F", "namespace": "b", "size": 4, "precision": 10`),
		fixed(`"name": "c.F", "namespace": "b", "size": 16, "precision": 38`),
		fixed(`"name": "F", "size": 8, "precision": 2, "scale": 3`),
	} {
		text := record("a.R", fieldOf("f", inner))
		ours := parse(t, text).fields[0].schema
		theirs := avro.MustParse(text).(*avro.RecordSchema).Fields()[0].Type().(*avro.FixedSchema)
		var want logical
		if d, ok := theirs.Logical().(*avro.DecimalLogicalSchema); ok {
			want = logical{precision: d.Precision(), scale: d.Scale()}
		}
		if ours.name != theirs.FullName() || ours.logical != want {
			t.Errorf("%s: got %s, %+v; want %s, %+v", inner, ours.name, ours.logical, theirs.FullName(), want)
		}
	}
	if name := parse(t, record("my-bank.R", fieldOf("next", `["null", "R"]`))).Name(); name != "my-bank.R" {
		t.Errorf("got the name %q", name)
	}
}
