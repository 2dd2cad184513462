// Package jsonschema compiles JSON Schemas, compares them, and validates values
// with a bounded amount of work.
package jsonschema

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/eventweir/weir/schemas/internal/jsondoc"
)

const (
	// maxSubschemas bounds compiling, whose time is quadratic.
	maxSubschemas = 10_000
	// maxValidators is how many values one schema validates at a time.
	maxValidators = 4

	rootURL  = "registry:///"
	quietURL = "registry://quiet/"
)

// Import is a schema that $ref can name.
type Import struct {
	Name string
	Text []byte
}

// Schema is a compiled schema. It is safe for concurrent use.
type Schema struct {
	text    []byte
	imports []Import
	root    *jsonschema.Schema
	weight  int
	// validators holds those not in use, and nil for each not yet compiled.
	validators chan *validator
}

// validator is a copy of a schema that counts its own work.
type validator struct {
	root *jsonschema.Schema
	// quiet accepts what root does, but stops early and builds no explanation.
	quiet      *jsonschema.Schema
	subschemas int
	meter
}

// Compile reads a schema, of draft 7 unless it names another. Its references
// resolve to imports and to the drafts' own schemas, and to nothing else.
func Compile(text []byte, imports []Import) (*Schema, error) {
	s := &Schema{text: text, imports: imports, validators: make(chan *validator, maxValidators)}
	first, err := s.compile()
	if err != nil {
		return nil, err
	}
	s.root, s.weight = first.root, 64*first.subschemas+8*first.instructions
	s.validators <- first
	for range maxValidators - 1 {
		s.validators <- nil
	}
	return s, nil
}

func (s *Schema) compile() (*validator, error) {
	v, c := new(validator), jsonschema.NewCompiler()
	imports := &loader{imports: s.imports}
	c.DefaultDraft(jsonschema.Draft7)
	c.UseLoader(imports)
	c.UseRegexpEngine(v.compilePattern)
	tree, err := imports.parse(s.text)
	if err != nil {
		return nil, err
	}
	quiet := map[string]any{"not": map[string]any{"not": map[string]any{"$ref": rootURL}}}
	if err := errors.Join(c.AddResource(rootURL, tree), c.AddResource(quietURL, quiet)); err != nil {
		return nil, err
	}
	if v.root, err = c.Compile(rootURL); err != nil {
		return nil, describeCompileError(err)
	}
	if v.quiet, err = c.Compile(quietURL); err != nil {
		return nil, err
	}
	seen := map[*jsonschema.Schema]bool{}
	v.attach(v.root, seen)
	v.subschemas = len(seen)
	return v, nil
}

func describeCompileError(err error) error {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if cause, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			return explain(cause)
		}
	}
	if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return fmt.Errorf("it refers to %.200q: %w", strings.TrimPrefix(load.URL, rootURL), load.Err)
	}
	return fmt.Errorf("%.300s", strings.ReplaceAll(err.Error(), rootURL, ""))
}

// loader takes the place of the library's, which reads files.
type loader struct {
	imports    []Import
	subschemas int
}

// Load finds an import by its whole URL or, since a relative name is resolved
// against whatever $id is in force, by the longest name that ends the URL.
func (l *loader) Load(location string) (any, error) {
	if unescaped, err := url.PathUnescape(location); err == nil {
		location = unescaped
	}
	var best Import
	var bestLength int
	for _, i := range l.imports {
		name := strings.TrimSuffix(strings.TrimLeft(i.Name, "./"), "#")
		if (location == name || strings.HasSuffix(location, "/"+name)) && len(name) > bestLength {
			best, bestLength = i, len(name)
		}
	}
	if best.Text == nil {
		return nil, errors.New(`nothing is ever fetched; register that schema, and list it under this name in "references"`)
	}
	return l.parse(best.Text)
}

func (l *loader) parse(text []byte) (any, error) {
	tree, err := jsondoc.ParseAny(text)
	if l.subschemas += countSubschemas(tree); l.subschemas > maxSubschemas {
		return nil, fmt.Errorf("it has more than %d objects and booleans, with its references", maxSubschemas)
	}
	return tree, err
}

func countSubschemas(tree any) (n int) {
	switch tree := tree.(type) {
	case bool:
		return 1
	case []any:
		for _, element := range tree {
			n += countSubschemas(element)
		}
	case map[string]any:
		n = 1
		for _, member := range tree {
			n += countSubschemas(member)
		}
	}
	return n
}

// Weight stands for the memory that a schema holds beyond what its text suggests.
func (s *Schema) Weight() int { return s.weight }

// Title returns the schema's title, if it has one.
func (s *Schema) Title() string { return s.root.Title }

// Validate says why a JSON text does not fit the schema.
func (s *Schema) Validate(text []byte) error {
	const baseSteps, stepsPerByte, maxSteps = 50_000, 4, 4_000_000
	v := <-s.validators
	defer func() { s.validators <- v }()
	if v == nil {
		var err error
		if v, err = s.compile(); err != nil {
			return err
		}
	}
	doc, err := jsondoc.Parse(text)
	if err != nil {
		return err
	}
	defer doc.Release()
	value := doc.Root().Any()
	steps := min(baseSteps+stepsPerByte*len(text), maxSteps)
	err = v.run(v.quiet, value, steps)
	if _, invalid := errors.AsType[*jsonschema.ValidationError](err); !invalid {
		return err
	}
	// Each finding holds its whole path, so a deep value may have fewer.
	if cause, ok := errors.AsType[*jsonschema.ValidationError](v.run(v.root, value, maxSteps/(8+doc.Depth))); ok {
		return explain(cause)
	}
	return errors.New("it does not fit the schema, and is too large to say where")
}

var english = message.NewPrinter(language.English)

// explain words the finding that lies deepest in the value.
func explain(err *jsonschema.ValidationError) *jsondoc.Mismatch {
	leaf := deepest(err)
	var m *jsondoc.Mismatch
	switch k := leaf.ErrorKind.(type) {
	case *kind.Required:
		m = jsondoc.Mismatchf("it is missing, and is required").InMember(k.Missing[0])
	case *kind.AdditionalProperties:
		m = jsondoc.Mismatchf("the schema has no such property").InMember(slices.Min(k.Properties))
	case *kind.Format:
		m = jsondoc.Mismatchf("it is not a valid %s: %.200s", k.Want, k.Err)
	case *kind.Pattern:
		m = jsondoc.Mismatchf("%.64q does not match the pattern %.200q", k.Got, k.Want)
	default:
		m = jsondoc.Mismatchf("%.300s", strings.ReplaceAll(k.LocalizedString(english), rootURL, ""))
	}
	for _, step := range slices.Backward(leaf.InstanceLocation) {
		if i, err := strconv.Atoi(step); err == nil && strconv.Itoa(i) == step {
			m = m.InElement(i)
		} else {
			m = m.InMember(step)
		}
	}
	return m
}

func deepest(err *jsonschema.ValidationError) (leaf *jsonschema.ValidationError) {
	if _, ofName := err.ErrorKind.(*kind.PropertyNames); ofName || len(err.Causes) == 0 {
		return err
	}
	// A value of the wrong type says least, as of the null in a nullable object.
	rank := func(e *jsonschema.ValidationError) int {
		if _, wrongType := e.ErrorKind.(*kind.Type); wrongType {
			return 2 * len(e.InstanceLocation)
		}
		return 2*len(e.InstanceLocation) + 1
	}
	for _, cause := range err.Causes {
		if c := deepest(cause); leaf == nil || rank(c) > rank(leaf) {
			leaf = c
		}
	}
	return leaf
}
