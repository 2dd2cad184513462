package jsonschema

import (
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/eventweir/weir/schemas/internal/compat"
)

// Reads says why s might refuse a value that a writer's schema accepts, by the
// rules of Confluent's strict policy. It returns nothing if it would not.
func (s *Schema) Reads(writer *Schema) compat.Problems {
	return new(comparison).reads(whole(s.root), whole(writer.root))
}

type comparison struct{ compat.Walk[term] }

// term is a schema, or one of the conditions that it joins.
type term struct {
	*jsonschema.Schema
	part part
}

type part uint8

const (
	everything  part = iota
	ownKeywords      // those that apply no other schema to the value itself
	anyOf
	oneOf
	not
	conditional
)

var (
	anything = &jsonschema.Schema{Bool: new(true)}
	nothing  = &jsonschema.Schema{Bool: new(false)}
)

func whole(s *jsonschema.Schema) term {
	if s == nil {
		s = anything
	}
	return term{s, everything}
}

// conditions lists the terms that a value must all satisfy. None is whole.
func (c *comparison) conditions(t term) (terms []term) {
	if t.part != everything {
		return []term{t}
	}
	seen := map[*jsonschema.Schema]bool{nil: true}
	for queue := []*jsonschema.Schema{t.Schema}; len(queue) > 0 && c.Spend(1); queue = queue[1:] {
		s := queue[0]
		if seen[s] {
			continue
		}
		seen[s] = true
		if queue = append(queue, s.Ref, s.RecursiveRef); s.Ref != nil && s.DraftVersion < 2019 {
			continue
		}
		if queue = append(queue, s.AllOf...); s.DynamicRef != nil {
			queue = append(queue, s.DynamicRef.Ref)
		}
		for _, union := range []term{{s, anyOf}, {s, oneOf}} {
			if branches := union.branches(); len(branches) == 1 {
				queue = append(queue, branches[0])
			} else if len(branches) > 1 {
				terms = append(terms, union)
			}
		}
		if constrains(s) {
			terms = append(terms, term{s, ownKeywords})
		}
		if s.Not != nil {
			terms = append(terms, term{s, not})
		}
		if s.If != nil {
			terms = append(terms, term{s, conditional})
		}
	}
	return terms
}

func (t term) branches() []*jsonschema.Schema {
	switch t.part {
	case anyOf:
		return t.AnyOf
	case oneOf:
		return t.OneOf
	}
	return nil
}

func isFalse(s *jsonschema.Schema) bool { return s.Bool != nil && !*s.Bool }

// reads needs each of the reader's conditions to follow from one of the writer's.
func (c *comparison) reads(reader, writer term) compat.Problems {
	return c.Visit(reader, writer, func() (p compat.Problems) {
		wanted, given := c.conditions(reader), c.conditions(writer)
		if len(given) == 0 {
			given = []term{{anything, ownKeywords}}
		}
		for _, want := range wanted {
			var nearest compat.Problems
			for i, give := range given {
				problems := c.follows(want, give)
				if i == 0 || len(problems) == 0 || give.part == want.part && len(problems) <= len(nearest) {
					nearest = problems
				}
				if len(problems) == 0 || !c.Spend(1) {
					break
				}
			}
			if len(nearest) > 0 && len(wanted) > len(given) && len(p) == 0 {
				p.Addf("PRODUCT_TYPE_EXTENDED", "", "the reader sets more conditions than the writer")
			}
			p.Nest("", nearest)
		}
		return p
	})
}

func (c *comparison) follows(want, give term) (p compat.Problems) {
	switch {
	case isFalse(give.Schema) || !c.Spend(1):
	case want.part == oneOf && give.part == anyOf:
		p.Addf("COMBINED_TYPE_CHANGED", "", "the reader's oneOf refuses a value that fits two branches of the writer's anyOf")
	case give.branches() != nil:
		for i, branch := range give.branches() {
			if problems := c.reads(want, whole(branch)); len(problems) > 0 {
				kind := "COMBINED_TYPE_SUBSCHEMAS_CHANGED"
				if len(want.branches()) < len(give.branches()) {
					kind = "SUM_TYPE_NARROWED"
				}
				p.Addf(kind, "", "the reader does not accept all of the writer's branch %d", i)
				p.Nest("", problems)
				break
			}
		}
	case want.branches() != nil:
		return c.someBranchReads(want, give)
	case want.part == ownKeywords && give.part == ownKeywords:
		return c.keywords(want.Schema, give.Schema, typesOf(give.Schema))
	case want.part != give.part:
		p.Addf("TYPE_CHANGED", "", "the reader and the writer have different kinds of condition")
	case want.part == not:
		if len(c.reads(whole(give.Not), whole(want.Not))) > 0 {
			p.Addf("NOT_TYPE_EXTENDED", "/not", "the reader excludes more than the writer")
		}
	default:
		if len(c.reads(whole(want.If), whole(give.If)))+len(c.reads(whole(give.If), whole(want.If))) > 0 {
			p.Addf("TYPE_CHANGED", "/if", "the reader and the writer test different things")
		}
		p.Nest("/then", c.reads(whole(want.Then), whole(give.Then)))
		p.Nest("/else", c.reads(whole(want.Else), whole(give.Else)))
	}
	return p
}

// someBranchReads lets each type of a writer that has several find its own branch.
func (c *comparison) someBranchReads(union, give term) (p compat.Problems) {
	var remaining []string
	if give.part == ownKeywords {
		remaining = typesOf(give.Schema)
	}
	several := len(remaining) > 1
	for i, branch := range union.branches() {
		problems := c.reads(whole(branch), give)
		if len(problems) == 0 || !c.Spend(1) {
			return nil
		}
		if len(p) == 0 || p[0].Type == "TYPE_CHANGED" {
			p = nil
			p.Nest("/"+strconv.Itoa(i), problems)
		}
		if terms := c.conditions(whole(branch)); several && len(terms) == 1 && terms[0].part == ownKeywords {
			remaining = slices.DeleteFunc(remaining, func(name string) bool {
				return len(c.keywords(terms[0].Schema, give.Schema, []string{name})) == 0
			})
			if len(remaining) == 0 {
				return nil
			}
		}
	}
	return p
}
