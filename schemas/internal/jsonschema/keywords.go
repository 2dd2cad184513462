package jsonschema

import (
	"cmp"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/eventweir/weir/schemas/internal/compat"
	"github.com/eventweir/weir/schemas/internal/jsondoc"
)

// In this file r is the reader's schema and w the writer's.

var allTypes = []string{"null", "boolean", "number", "string", "array", "object"}

func constrains(s *jsonschema.Schema) bool {
	return isFalse(s) || s.Types != nil || valuesOf(s) != nil || len(impliedTypes(s)) > 0
}

// typesOf lists the types that a schema is meant for. As in Confluent's
// registry, one that names none is taken to be for those that it has keywords of.
func typesOf(s *jsonschema.Schema) (types []string) {
	if s.Types != nil {
		return s.Types.ToStrings()
	}
	for _, value := range valuesOf(s) {
		if name := typeOfValue(value); !slices.Contains(types, name) {
			types = append(types, name)
		}
	}
	if types == nil {
		types = impliedTypes(s)
	}
	if types == nil {
		types = slices.Clone(allTypes)
	}
	return types
}

func typeOfValue(value any) string {
	switch value := value.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case string:
		return "string"
	case []any:
		return "array"
	case json.Number:
		if _, err := value.Int64(); err == nil {
			return "integer"
		}
		return "number"
	}
	return "object"
}

func impliedTypes(s *jsonschema.Schema) (types []string) {
	if cmp.Or(s.MinLength, s.MaxLength) != nil || s.Pattern != nil {
		types = append(types, "string")
	}
	if cmp.Or(s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf) != nil {
		types = append(types, "number")
	}
	if cmp.Or(s.MinItems, s.MaxItems) != nil || s.UniqueItems || s.Contains != nil || tupleOf(s) != nil || otherItems(s) != nil {
		types = append(types, "array")
	}
	if cmp.Or(s.MinProperties, s.MaxProperties) != nil || s.Properties != nil || s.PropertyNames != nil || otherProperties(s) != nil ||
		len(s.Required)+len(s.PatternProperties)+len(s.Dependencies)+len(s.DependentRequired)+len(s.DependentSchemas) > 0 {
		types = append(types, "object")
	}
	return types
}

func valuesOf(s *jsonschema.Schema) []any {
	if s.Const != nil {
		return []any{*s.Const}
	} else if s.Enum != nil {
		return s.Enum.Values
	}
	return nil
}

// keywords compares two schemas' own keywords, for the writer's values of some types.
func (c *comparison) keywords(r, w *jsonschema.Schema, types []string) (p compat.Problems) {
	if isFalse(r) {
		p.Addf("TYPE_CHANGED", "", "the reader accepts nothing here")
		return p
	}
	accepted := typesOf(r)
	for _, name := range types {
		switch {
		case slices.Contains(accepted, name), name == "integer" && slices.Contains(accepted, "number"):
		case r.Types == nil && valuesOf(r) != nil: // values says more
		case name == "number" && slices.Contains(accepted, "integer"):
			p.Addf("TYPE_NARROWED", "", "the reader takes an integer, and the writer any number")
		default:
			p.Addf("TYPE_CHANGED", "", "the reader takes %s, and the writer %s", strings.Join(accepted, " or "), name)
			return p
		}
		switch name {
		case "string":
			compareStrings(&p, r, w)
		case "number", "integer":
			compareNumbers(&p, r, w)
		case "array":
			c.arrays(&p, r, w)
		case "object":
			c.objects(&p, r, w)
		}
	}
	c.values(&p, valuesOf(r), valuesOf(w))
	return p
}

func (c *comparison) values(p *compat.Problems, accepted, written []any) {
	if accepted == nil || !c.Spend(len(accepted)+len(written)+weigh(accepted)+weigh(written)) {
		return
	} else if written == nil {
		p.Addf("TYPE_CHANGED", "/enum", "the reader lists its values, and the writer does not")
	}
	known := map[string]bool{}
	for _, value := range accepted {
		known[string(jsondoc.Sorted(value))] = true
	}
	for _, value := range written {
		if text := jsondoc.Sorted(value); !known[string(text)] {
			kind := "ENUM_ARRAY_CHANGED"
			if len(accepted) < len(written) {
				kind = "ENUM_ARRAY_NARROWED"
			}
			p.Addf(kind, "/enum", "the reader lacks the value %.100s", text)
		}
	}
}

// bound checks a keyword whose name says whether it is a minimum or a maximum.
func bound[N any](p *compat.Problems, keyword, kind string, r, w *N, compare func(a, b *N) int) {
	isMax := strings.Contains(kind, "MAX")
	switch {
	case r == nil:
	case w == nil:
		p.Addf(kind+"_ADDED", "/"+keyword, "the reader has %s, and the writer does not", keyword)
	case isMax && compare(r, w) < 0:
		p.Addf(kind+"_DECREASED", "/"+keyword, "the reader's %s is lower than the writer's", keyword)
	case !isMax && compare(r, w) > 0:
		p.Addf(kind+"_INCREASED", "/"+keyword, "the reader's %s is higher than the writer's", keyword)
	}
}

func byCount(a, b *int) int { return cmp.Compare(*a, *b) }

func compareStrings(p *compat.Problems, r, w *jsonschema.Schema) {
	bound(p, "maxLength", "MAX_LENGTH", r.MaxLength, w.MaxLength, byCount)
	bound(p, "minLength", "MIN_LENGTH", r.MinLength, w.MinLength, byCount)
	switch {
	case r.Pattern == nil:
	case w.Pattern == nil:
		p.Addf("PATTERN_ADDED", "/pattern", "the reader has a pattern, and the writer does not")
	case r.Pattern.String() != w.Pattern.String():
		p.Addf("PATTERN_CHANGED", "/pattern", "the reader's pattern is not the writer's")
	}
}

func compareNumbers(p *compat.Problems, r, w *jsonschema.Schema) {
	bound(p, "maximum", "MAXIMUM", r.Maximum, w.Maximum, (*big.Rat).Cmp)
	bound(p, "minimum", "MINIMUM", r.Minimum, w.Minimum, (*big.Rat).Cmp)
	bound(p, "exclusiveMaximum", "EXCLUSIVE_MAXIMUM", r.ExclusiveMaximum, w.ExclusiveMaximum, (*big.Rat).Cmp)
	bound(p, "exclusiveMinimum", "EXCLUSIVE_MINIMUM", r.ExclusiveMinimum, w.ExclusiveMinimum, (*big.Rat).Cmp)
	divides := func(a, b *big.Rat) bool { return a.Sign() != 0 && new(big.Rat).Quo(b, a).IsInt() }
	switch {
	case r.MultipleOf == nil:
	case w.MultipleOf == nil:
		p.Addf("MULTIPLE_OF_ADDED", "/multipleOf", "the reader has multipleOf, and the writer does not")
	case divides(r.MultipleOf, w.MultipleOf):
	case divides(w.MultipleOf, r.MultipleOf):
		p.Addf("MULTIPLE_OF_EXPANDED", "/multipleOf", "the reader's multipleOf is a multiple of the writer's")
	default:
		p.Addf("MULTIPLE_OF_CHANGED", "/multipleOf", "the reader's multipleOf does not divide the writer's")
	}
}

// tupleOf returns the schemas of an array's first elements.
func tupleOf(s *jsonschema.Schema) []*jsonschema.Schema {
	if tuple, ok := s.Items.([]*jsonschema.Schema); ok {
		return tuple
	}
	return s.PrefixItems
}

// otherItems returns the schema of the elements after the tuple, or nil.
func otherItems(s *jsonschema.Schema) *jsonschema.Schema {
	return cmp.Or(asSchema(s.Items), s.Items2020, orBoolean(s.AdditionalItems), s.UnevaluatedItems)
}

// otherProperties returns the schema of those that no name or pattern selects, or nil.
func otherProperties(s *jsonschema.Schema) *jsonschema.Schema {
	return cmp.Or(orBoolean(s.AdditionalProperties), s.UnevaluatedProperties)
}

func orBoolean(keyword any) *jsonschema.Schema {
	switch keyword {
	case true:
		return anything
	case false:
		return nothing
	}
	return asSchema(keyword)
}

// model names a content model by what it says of the members that it does not list.
func (c *comparison) model(others *jsonschema.Schema) string {
	switch {
	case len(c.conditions(whole(others))) == 0:
		return "OPEN"
	case isFalse(others):
		return "CLOSED"
	}
	return "PARTIALLY_OPEN"
}

// unlisted checks a PROPERTY or ITEM that only one side lists. The other side
// has a schema for all that it does not list.
func (c *comparison) unlisted(p *compat.Problems, noun, path string, r, w *jsonschema.Schema, added bool) {
	problems := c.reads(whole(r), whole(w))
	switch {
	case len(problems) == 0:
	case added && c.model(w) == "OPEN":
		p.Addf(noun+"_ADDED_TO_OPEN_CONTENT_MODEL", path, "the reader constrains what the writer leaves open, and so may have filled with anything")
	case !added && c.model(r) == "CLOSED":
		p.Addf(noun+"_REMOVED_FROM_CLOSED_CONTENT_MODEL", path, "the writer has it, and the reader allows nothing that it does not list")
	case added:
		p.Addf(noun+"_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", path, "the reader takes less than the writer allows in what it does not list")
	default:
		p.Addf(noun+"_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", path, "the writer allows more than the reader takes in what it does not list")
	}
}

// others compares what two schemas say of the members that they do not list.
func (c *comparison) others(p *compat.Problems, kind, path string, r, w *jsonschema.Schema) {
	problems := c.reads(whole(r), whole(w))
	switch {
	case len(problems) == 0:
	case c.model(r) == "CLOSED":
		p.Addf(kind+"_REMOVED", path, "the writer allows what it does not list, and the reader does not")
	case c.model(w) == "OPEN":
		p.Addf(kind+"_NARROWED", path, "the reader constrains what the writer leaves open")
	default:
		p.Nest(path, problems)
	}
}

func (c *comparison) arrays(p *compat.Problems, r, w *jsonschema.Schema) {
	bound(p, "maxItems", "MAX_ITEMS", r.MaxItems, w.MaxItems, byCount)
	bound(p, "minItems", "MIN_ITEMS", r.MinItems, w.MinItems, byCount)
	bound(p, "maxContains", "MAX_CONTAINS", r.MaxContains, w.MaxContains, byCount)
	bound(p, "minContains", "MIN_CONTAINS", r.MinContains, w.MinContains, byCount)
	if r.UniqueItems && !w.UniqueItems {
		p.Addf("UNIQUE_ITEMS_ADDED", "/uniqueItems", "the reader needs unique items, and the writer does not")
	}
	p.Nest("/contains", c.reads(whole(r.Contains), whole(w.Contains)))
	read, written := tupleOf(r), tupleOf(w)
	for i := 0; i < max(len(read), len(written)) && c.Spend(1); i++ {
		switch path := "/items/" + strconv.Itoa(i); {
		case i >= len(written):
			c.unlisted(p, "ITEM", path, read[i], otherItems(w), true)
		case i >= len(read):
			c.unlisted(p, "ITEM", path, otherItems(r), written[i], false)
		default:
			p.Nest(path, c.reads(whole(read[i]), whole(written[i])))
		}
	}
	c.others(p, "ADDITIONAL_ITEMS", "/items", otherItems(r), otherItems(w))
}

func (c *comparison) objects(p *compat.Problems, r, w *jsonschema.Schema) {
	if !c.Spend(len(r.Properties) + len(w.Properties) + len(r.Required) + len(w.Required) + dependencyCount(r) + dependencyCount(w)) {
		return
	}
	bound(p, "maxProperties", "MAX_PROPERTIES", r.MaxProperties, w.MaxProperties, byCount)
	bound(p, "minProperties", "MIN_PROPERTIES", r.MinProperties, w.MinProperties, byCount)
	for _, name := range missingFrom(w.Required, r.Required) {
		switch property := r.Properties[name]; {
		case property != nil && property.Default != nil:
		case property != nil && w.Properties[name] == nil && c.model(otherProperties(w)) != "OPEN":
			p.Addf("REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL", "/properties/"+name, "the reader requires it with no default, and the writer lacks it")
		default:
			p.Addf("REQUIRED_ATTRIBUTE_ADDED", "/required/"+name, "the reader requires it with no default, and the writer does not")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Properties)) {
		if written := w.Properties[name]; written != nil {
			p.Nest("/properties/"+name, c.reads(whole(r.Properties[name]), whole(written)))
		} else {
			c.unlisted(p, "PROPERTY", "/properties/"+name, r.Properties[name], c.schemaOfUnlisted(w, name), true)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.Properties)) {
		if r.Properties[name] == nil {
			c.unlisted(p, "PROPERTY", "/properties/"+name, c.schemaOfUnlisted(r, name), w.Properties[name], false)
		}
	}
	c.others(p, "ADDITIONAL_PROPERTIES", "/additionalProperties", otherProperties(r), otherProperties(w))
	c.dependencies(p, r, w)
}

// schemaOfUnlisted takes the first pattern, in order of text, that selects a name.
func (c *comparison) schemaOfUnlisted(s *jsonschema.Schema, name string) *jsonschema.Schema {
	var first *pattern
	for key := range s.PatternProperties {
		p := key.(*pattern)
		if c.Spend(1+len(name)*p.instructions/bytesPerStep) && p.compiled != nil && p.compiled.MatchString(name) && (first == nil || p.source < first.source) {
			first = p
		}
	}
	if first != nil {
		return s.PatternProperties[first]
	}
	return otherProperties(s)
}

func (c *comparison) dependencies(p *compat.Problems, r, w *jsonschema.Schema) {
	needed, given := dependentNames(r), dependentNames(w)
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if missing := missingFrom(given[name], needed[name]); len(missing) > 0 {
			kind := "DEPENDENCY_ARRAY_EXTENDED"
			if given[name] == nil {
				kind = "DEPENDENCY_ARRAY_ADDED"
			}
			p.Addf(kind, "/dependencies/"+name, "with it the reader requires %.100q, and the writer does not", missing[0])
		}
	}
	read, written := dependentSchemas(r), dependentSchemas(w)
	for _, name := range slices.Sorted(maps.Keys(read)) {
		if written[name] == nil {
			p.Addf("DEPENDENCY_SCHEMA_ADDED", "/dependencies/"+name, "with it the reader applies a schema, and the writer does not")
		} else {
			p.Nest("/dependencies/"+name, c.reads(whole(read[name]), whole(written[name])))
		}
	}
}

func missingFrom(have, want []string) []string {
	have = slices.Sorted(slices.Values(have))
	return slices.DeleteFunc(slices.Clone(want), func(name string) bool {
		_, found := slices.BinarySearch(have, name)
		return found
	})
}

func dependentNames(s *jsonschema.Schema) map[string][]string {
	return withDependencies(s, s.DependentRequired)
}

func dependentSchemas(s *jsonschema.Schema) map[string]*jsonschema.Schema {
	return withDependencies(s, s.DependentSchemas)
}

// withDependencies joins a keyword to its share of "dependencies", which it replaced.
func withDependencies[T any](s *jsonschema.Schema, newer map[string]T) map[string]T {
	all := map[string]T{}
	for name, dependency := range s.Dependencies {
		if dependency, ok := dependency.(T); ok {
			all[name] = dependency
		}
	}
	maps.Copy(all, newer)
	return all
}
