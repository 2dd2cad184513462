// Package avro parses Avro schemas, compares them, and translates between JSON
// and Avro's binary encoding.
//
// The tests hold it to hamba/avro, which is not used here: its codecs go through
// Go values, which round decimals, and its use of reflection keeps the linker from
// dropping unused methods, which adds 27 MB to the binary.
package avro

import (
	"errors"
	"slices"

	"github.com/eventweir/weir/schemas/internal/jsondoc"
)

// kind is a type's, as a schema spells it.
type kind string

const (
	kindNull    kind = "null"
	kindBoolean kind = "boolean"
	kindInt     kind = "int"
	kindLong    kind = "long"
	kindFloat   kind = "float"
	kindDouble  kind = "double"
	kindBytes   kind = "bytes"
	kindString  kind = "string"
	kindRecord  kind = "record"
	kindEnum    kind = "enum"
	kindFixed   kind = "fixed"
	kindArray   kind = "array"
	kindMap     kind = "map"
	kindUnion   kind = "union"
)

func (k kind) isPrimitive() bool {
	return slices.Contains([]kind{kindNull, kindBoolean, kindInt, kindLong, kindFloat, kindDouble, kindBytes, kindString}, k)
}

// Schema is a parsed type. It is immutable, and may refer to itself.
type Schema struct {
	kind kind
	// name is the full name of a record, enum or fixed, or else the kind.
	name    string
	aliases []string

	fields  []field
	symbols []string
	// shape is a hash of the names and types of a record's fields, in any order.
	shape uint64
	// index finds a field, a symbol or a branch by name.
	index map[string]int
	// hasDefault reports that an enum has a symbol for those it does not know.
	hasDefault bool
	// items is the type of an array's elements or a map's values.
	items *Schema
	// branches are those of a union, and preferred the order in which to try them.
	branches  []*Schema
	preferred []int
	// forNumbers takes the place of preferred for a number.
	forNumbers []int
	// twins marks the branches that their values cannot tell apart.
	twins   []bool
	size    int
	logical logical
	// expandedBytes, in the schema that Parse returns, is the size of all full names and encoded defaults.
	expandedBytes int
}

type field struct {
	name    string
	aliases []string
	schema  *Schema
	// defaultText is the default as it was written, if there is one. It is usable
	// only if hasDefault: Confluent's registry admits defaults of the wrong type.
	defaultText    string
	hasDefault     bool
	encodedDefault []byte
}

// rankBranches sets the orders in which to try those of a union.
func (s *Schema) rankBranches() {
	for i := range s.branches {
		s.preferred = append(s.preferred, i)
	}
	// Last come the types that would reinterpret a string or round a number.
	reluctance := map[kind]int{kindBytes: 1, kindFixed: 1, kindDouble: 2, kindFloat: 3}
	slices.SortStableFunc(s.preferred, func(i, j int) int { return reluctance[s.branches[i].kind] - reluctance[s.branches[j].kind] })
	// A number is a time only if it can be no number.
	var times []int
	for _, i := range s.preferred {
		if s.branches[i].logical.clock != nil {
			times = append(times, i)
		} else {
			s.forNumbers = append(s.forNumbers, i)
		}
	}
	s.forNumbers = append(s.forNumbers, times...)
}

// findTwins marks the records of a union that have the same fields, as the
// events Captured and Refunded may. Only their names say what they mean.
func (s *Schema) findTwins() {
	s.twins = make([]bool, len(s.branches))
	first := map[uint64]int{}
	for i, branch := range s.branches {
		if branch.kind != kindRecord {
			continue
		}
		if j, seen := first[branch.shape]; seen {
			s.twins[i], s.twins[j] = true, true
		}
		first[branch.shape] = i
	}
}

// encodeDefaults encodes each default once. They share one encoder's limits,
// since a default that leaves fields to theirs can double in size at each level.
func (b *builder) encodeDefaults() error {
	const maxBytes = 1 << 20
	e := encoder{dialect: defaultValue, maxBytes: maxBytes, steps: maxBytes}
	for _, record := range b.records {
		for i := range record.fields {
			f := &record.fields[i]
			if f.defaultText == "" {
				continue
			}
			doc, err := jsondoc.Parse([]byte(f.defaultText))
			if err != nil {
				return err
			}
			start := len(e.out)
			if f.hasDefault = e.encode(f.schema, doc.Root()) == nil; f.hasDefault {
				f.encodedDefault = slices.Clone(e.out[start:])
				b.defaultBytes += len(f.encodedDefault)
			}
			if doc.Release(); e.exhausted() {
				return errors.New("its defaults take more than 1 MiB once they are written out")
			}
		}
	}
	return nil
}

// Name returns the full name of a record, enum or fixed, or else its type's.
func (s *Schema) Name() string { return s.name }

// Weight stands for the memory that a schema holds beyond what its text suggests.
func (s *Schema) Weight() int { return 256 + s.expandedBytes/8 }
