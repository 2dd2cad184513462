package jsonschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPatternBytes = 4 << 10
	// maxInstructions bounds all the patterns of a schema once compiled.
	maxInstructions = 100_000
	// bytesPerStep is about how much text is scanned in the time of one subschema.
	bytesPerStep = 64
)

// meter stops a validation that takes too long, as one can that branches at
// every level. The library cannot be interrupted, but it calls the format of
// each subschema and each pattern, so those count, and panic with a halt.
type meter struct {
	steps        int
	patterns     map[string]*pattern
	instructions int
}

type halt struct{ err error }

var errTooCostly = errors.New("it is too costly to validate; simplify the schema's oneOf, anyOf, allOf and patterns, or send less")

func (m *meter) run(s *jsonschema.Schema, value any, steps int) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case halt:
			err = cause.err
		default:
			panic(cause)
		}
	}()
	m.steps = steps
	return s.Validate(value)
}

func (m *meter) spend(steps int) {
	if m.steps -= steps; m.steps < 0 {
		panic(halt{errTooCostly})
	}
}

// attach makes a schema and all that it leads to count. A subschema that fails
// by type, const or enum never reaches its format, so its parent pays for that.
func (m *meter) attach(s *jsonschema.Schema, seen map[*jsonschema.Schema]bool) {
	if seen[s] {
		return
	}
	seen[s] = true
	inPlace, perMember := subschemasOf(s)
	always, each := entryCost(inPlace...)+(len(s.Required)+dependencyCount(s))/8, 1+entryCost(perMember...)
	byName := make(map[string]int, len(s.Properties))
	for name, property := range s.Properties {
		byName[name] = entryCost(property)
	}
	format := jsonschema.Format{Validate: func(any) error { return nil }}
	if s.Format != nil && s.Format.Name != "regex" { // which would compile the value
		format = *s.Format
	}
	s.Format = &jsonschema.Format{Name: format.Name, Validate: func(value any) error {
		if s.DynamicRef != nil { // its targets are hidden from attach
			panic(halt{errors.New("the schema uses $dynamicRef, which Weir cannot validate")})
		}
		steps := 1 + always
		switch value := value.(type) {
		case map[string]any:
			for name := range value {
				steps += each + byName[name] + len(name)/bytesPerStep
			}
		case []any:
			if steps += each * len(value); s.UniqueItems {
				steps += weigh(value) * min(len(value), 20) / 4
			}
		default:
			steps += weigh(value)
		}
		m.spend(steps)
		return format.Validate(value)
	}}
	for _, next := range slices.Concat(inPlace, perMember, slices.Collect(maps.Values(s.Properties))) {
		m.attach(next, seen)
	}
}

// subschemasOf lists those that apply to a value itself, and those other than
// "properties" that may apply to each of its members or elements.
func subschemasOf(s *jsonschema.Schema) (inPlace, perMember []*jsonschema.Schema) {
	inPlace = slices.Concat(s.AllOf, s.AnyOf, s.OneOf, tupleOf(s), []*jsonschema.Schema{s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else})
	inPlace = slices.AppendSeq(inPlace, maps.Values(dependentSchemas(s)))
	perMember = slices.AppendSeq([]*jsonschema.Schema{
		asSchema(s.AdditionalProperties), s.PropertyNames, s.UnevaluatedProperties,
		asSchema(s.Items), asSchema(s.AdditionalItems), s.Items2020, s.Contains, s.UnevaluatedItems,
	}, maps.Values(s.PatternProperties))
	for name, dependency := range s.Dependencies { // dependentSchemas may hide one of the same name
		if sub, ok := dependency.(*jsonschema.Schema); ok && s.DependentSchemas[name] != nil {
			inPlace = append(inPlace, sub)
		}
	}
	absent := func(s *jsonschema.Schema) bool { return s == nil }
	return slices.DeleteFunc(inPlace, absent), slices.DeleteFunc(perMember, absent)
}

func asSchema(keyword any) *jsonschema.Schema {
	s, _ := keyword.(*jsonschema.Schema)
	return s
}

func dependencyCount(s *jsonschema.Schema) (n int) {
	for _, names := range dependentNames(s) {
		n += 1 + len(names)
	}
	return n
}

// entryCost is what subschemas cost before their formats are reached.
func entryCost(subschemas ...*jsonschema.Schema) (steps int) {
	for _, s := range subschemas {
		if steps++; s.Enum != nil {
			steps += weigh(s.Enum.Values) + len(s.Enum.Values)/32
		}
		if s.Const != nil {
			steps += weigh(*s.Const)
		}
	}
	return steps
}

// weigh is the cost of comparing or hashing a value.
func weigh(value any) (steps int) {
	switch value := value.(type) {
	case string:
		return len(value) / bytesPerStep
	case json.Number:
		return 1 + len(value)/8
	case []any:
		steps = 1 + len(value)/8
		for _, element := range value {
			steps += weigh(element)
		}
	case map[string]any:
		steps = 1 + len(value)
		for name, member := range value {
			steps += len(name)/bytesPerStep + weigh(member)
		}
	}
	return steps
}

// pattern matches in time that is linear in the text and in its own size.
type pattern struct {
	source string
	// compiled is nil if the pattern needs backtracking. Its schema can still be
	// registered, for clients that validate by themselves.
	compiled     *regexp.Regexp
	instructions int
	meter        *meter
}

var unicodeEscape = regexp.MustCompile(`\\\\|\\u[0-9a-fA-F]{4}`)

func (m *meter) compilePattern(source string) (jsonschema.Regexp, error) {
	if p := m.patterns[source]; p != nil {
		return p, nil
	}
	if len(source) > maxPatternBytes || m.instructions > maxInstructions {
		return nil, errPatternsTooLarge
	}
	p := &pattern{source: source, meter: m}
	translated := unicodeEscape.ReplaceAllStringFunc(source, func(escape string) string {
		if escape == `\\` {
			return escape
		}
		return `\x{` + escape[2:] + `}`
	})
	parsed, err := syntax.Parse(translated, syntax.Perl)
	if err == nil {
		p.instructions = programSize(parsed)
		if m.instructions += p.instructions; m.instructions > maxInstructions {
			return nil, errPatternsTooLarge
		}
		p.compiled, err = regexp.Compile(translated)
	}
	if e, ok := errors.AsType[*syntax.Error](err); ok && !slices.Contains(beyondRE2, e.Code) {
		return nil, err
	}
	if m.patterns == nil {
		m.patterns = map[string]*pattern{}
	}
	m.patterns[source] = p
	return p, nil
}

var (
	errPatternsTooLarge = fmt.Errorf("a pattern may have %d bytes, and all of them %d terms once repeats are written out", maxPatternBytes, maxInstructions)
	beyondRE2           = []syntax.ErrorCode{syntax.ErrInvalidPerlOp, syntax.ErrInvalidEscape, syntax.ErrInvalidNamedCapture, syntax.ErrInvalidRepeatSize}
)

func programSize(re *syntax.Regexp) int {
	size := 1 + len(re.Rune)/8
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += programSize(sub)
	}
	return size * max(1, re.Min, re.Max)
}

func (p *pattern) String() string { return p.source }

func (p *pattern) MatchString(text string) bool {
	if p.compiled == nil {
		panic(halt{fmt.Errorf("the schema's pattern %.100q is not RE2 syntax, so Weir cannot validate it; rewrite it without lookaround or back-references", p.source)})
	}
	p.meter.spend(1 + len(text)*p.instructions/bytesPerStep)
	return p.compiled.MatchString(text)
}
