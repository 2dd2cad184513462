package avro

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hamba/avro/v2"

	"github.com/eventweir/weir/schemas/internal/jsondoc"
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
		{record("R", `{"name": "a", "type": "int", "order": "up"}`), `"order"`},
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

func TestALeadingDotNamesATypeWithoutANamespace(t *testing.T) {
	bare := `{"type": "fixed", "name": ".F", "size": 1}`
	s := parse(t, record("a.R", fieldOf("x", bare), fieldOf("y", `{"type": "fixed", "name": "F", "size": 2}`), fieldOf("z", `".F"`)))
	if x, z := s.fields[0].schema, s.fields[2].schema; x.name != "F" || z != x {
		t.Errorf("%s was defined, and %s found", x.name, z.name)
	}
	if problems := parse(t, `{"type": "fixed", "name": "a.G", "aliases": [".F"], "size": 1}`).Reads(parse(t, bare)); problems != nil {
		t.Errorf("its alias is not heeded: %v", problems)
	}
}

func TestDefaultsAreJudgedAsJavaJudgesThem(t *testing.T) {
	if parse(t, `{"type": "enum", "name": "E", "symbols": ["A"], "default": null}`).hasDefault {
		t.Error("null is an enum's default")
	}
	if parse(t, record("R", `{"name": "total", "type": `+money+`, "default": 0}`)).fields[0].hasDefault {
		t.Error("a number is the default of a decimal's bytes")
	}
}

func normalized(t *testing.T, text string) string {
	t.Helper()
	tree, err := jsondoc.ParseAny([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return string(jsondoc.Sorted(Normalize(tree)))
}

func TestSchemasAreAlikeOnceNormalOnlyIfTheirNamesAre(t *testing.T) {
	spell := func(outer, inner, reference string) string {
		return normalized(t, `{"type": "record", `+outer+`, "fields": [`+
			fieldOf("e", `{"type": "enum", "symbols": ["A"], `+inner+`}`)+`, `+fieldOf("f", reference)+`]}`)
	}
	want := spell(`"name": "a.R"`, `"name": "a.E", "aliases": ["a.D"]`, `"a.E"`)
	if got := spell(`"name": "R", "namespace": "a"`, `"name": "E", "aliases": ["D"]`, `{"type": "E"}`); got != want {
		t.Errorf("got %s; want %s", got, want)
	}
	for _, inner := range []string{`"name": "b.E", "aliases": ["a.D"]`, `"name": "E", "namespace": "", "aliases": ["a.D"]`, `"name": "E", "aliases": [".D"]`} {
		if spell(`"name": "a.R"`, inner, `"a.E"`) == want {
			t.Errorf("%s makes no difference", inner)
		}
	}
}

func TestALongNamespaceIsNotMultiplied(t *testing.T) {
	namespace := strings.Repeat("n", 1000)
	references := record(namespace+".R", fieldOf("f", `[`+strings.Repeat(`"R",`, 1000)+`"R"]`))
	if size := len(normalized(t, references)); size > 2*len(references) {
		t.Errorf("%d bytes are %d once normal", len(references), size)
	}
	fields := make([]string, 50)
	for i := range fields {
		fields[i] = fieldOf(fmt.Sprint("f", i), fmt.Sprintf(`{"type": "fixed", "name": "F%d", "size": 1, "aliases": [%s"a"]}`, i, strings.Repeat(`"a",`, 99)))
	}
	if _, err := Parse([]byte(record(namespace+".R", fields...)), nil); err == nil || !strings.Contains(err.Error(), "names and aliases") {
		t.Errorf("5 MB of aliases: %v", err)
	}
}

// outline is what a schema says of names and of the binary encoding.
func outline(s *Schema, seen map[*Schema]bool) string {
	if seen[s] {
		return s.name
	}
	seen[s] = true
	parts := append([]string{string(s.kind), s.name}, s.symbols...)
	if s.kind == kindFixed {
		parts = append(parts, fmt.Sprint(s.size))
	}
	for _, f := range s.fields {
		parts = append(parts, f.name, outline(f.schema, seen))
	}
	for _, branch := range s.branches {
		parts = append(parts, outline(branch, seen))
	}
	if s.items != nil {
		parts = append(parts, outline(s.items, seen))
	}
	return fmt.Sprint(parts)
}

// hambaOutline is outline for the other implementation.
func hambaOutline(s avro.Schema, seen map[string]bool) string {
	if reference, ok := s.(*avro.RefSchema); ok {
		s = reference.Schema()
	}
	parts := []string{string(s.Type()), string(s.Type())}
	if named, ok := s.(avro.NamedSchema); ok {
		if parts[1] = named.FullName(); seen[parts[1]] {
			return parts[1]
		}
		seen[parts[1]] = true
	}
	switch s := s.(type) {
	case *avro.EnumSchema:
		parts = append(parts, s.Symbols()...)
	case *avro.FixedSchema:
		parts = append(parts, fmt.Sprint(s.Size()))
	case *avro.RecordSchema:
		for _, f := range s.Fields() {
			parts = append(parts, f.Name(), hambaOutline(f.Type(), seen))
		}
	case *avro.UnionSchema:
		for _, branch := range s.Types() {
			parts = append(parts, hambaOutline(branch, seen))
		}
	case *avro.ArraySchema:
		parts = append(parts, hambaOutline(s.Items(), seen))
	case *avro.MapSchema:
		parts = append(parts, hambaOutline(s.Values(), seen))
	}
	return fmt.Sprint(parts)
}

// FuzzParse holds that a schema means the same once it is normal, that its defaults
// decode, and that hamba reads it as we do if it reads it at all.
func FuzzParse(f *testing.F) {
	f.Add(payment)
	f.Add(`["null", {"type": "map", "values": {"type": "fixed", "name": "F", "namespace": "a.b", "aliases": ["G"], "size": 4}}, "a.b.F"]`)
	f.Add(record("a.R", `{"name": "e", "default": "B", "order": "ignore", "type": {"type": "enum", "name": "b.E", "symbols": ["A", "B"], "default": "A"}}`,
		`{"name": "r", "default": [{"n": 1}], "type": {"type": "array", "items": `+record("S", fieldOf("n", `["long", "b.E", "R"]`))+`}}`))
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse([]byte(text), nil)
		if err != nil {
			return
		}
		ours := outline(s, map[*Schema]bool{})
		if again := outline(parse(t, normalized(t, text)), map[*Schema]bool{}); again != ours {
			t.Fatalf("it is %s, and once normal %s", ours, again)
		}
		for _, f := range s.fields {
			if _, err := f.schema.Decode(f.encodedDefault, maxBytes); f.hasDefault && errors.Is(err, errMalformed) {
				t.Fatalf("the default of %s is encoded as %q", f.name, f.encodedDefault)
			}
		}
		if other, err := avro.ParseWithCache(text, "", &avro.SchemaCache{}); err == nil {
			if theirs := hambaOutline(other, map[string]bool{}); theirs != ours {
				t.Fatalf("we read %s, and they %s", ours, theirs)
			}
		}
	})
}
