// Package avro parses Avro schemas, compares them, and translates between JSON
// and Avro's binary encoding.
//
// hamba/avro parses a schema, always with a cache of its own. Its codecs are not
// used: they go through Go values, which round decimals, and keep every schema
// in a global cache.
package avro

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/hamba/avro/v2"

	"github.com/eventweir/weir/schemas/internal/jsondoc"
)

// Schema is a parsed type. It is immutable, and may refer to itself.
type Schema struct {
	kind avro.Type
	// name is the full name of a record, enum or fixed, or else the kind.
	name    string
	aliases []string

	fields  []field
	symbols []string
	// shape is a hash of the names and types of a record's fields, in any order.
	shape uint64
	// index finds a field or a symbol by name.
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
	// defaultBytes, in the schema that Parse returns, is the size of all encoded defaults.
	defaultBytes int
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

// Parse reads a schema that may use the types that imports define, each of
// which may use those before it.
func Parse(text []byte, imports [][]byte) (*Schema, error) {
	var parsed avro.Schema
	cache := &avro.SchemaCache{}
	for _, text := range append(slices.Clip(imports), text) {
		tree, err := jsondoc.ParseAny(text)
		if err != nil {
			return nil, err
		}
		hideDefaults(tree)
		if parsed, err = avro.ParseBytesWithCache(jsondoc.Sorted(tree), "", cache); err != nil {
			return nil, fmt.Errorf("%.300s", strings.TrimPrefix(err.Error(), "avro: "))
		}
	}
	b := builder{named: map[avro.NamedSchema]*Schema{}}
	s := b.build(parsed)
	for _, union := range b.unions {
		union.findTwins()
	}
	err := cmp.Or(b.err, b.encodeDefaults())
	s.defaultBytes = b.defaultBytes
	return s, err
}

// hiddenDefault is the property that carries a default past the library, which
// would round a long, and allocate any size that a fixed names.
const hiddenDefault = "weir.default"

func hideDefaults(tree any) {
	switch tree := tree.(type) {
	case []any:
		for _, element := range tree {
			hideDefaults(element)
		}
	case map[string]any:
		value, has := tree["default"]
		for name, member := range tree {
			if strings.EqualFold(name, "default") || name == hiddenDefault { // the library ignores case
				delete(tree, name)
			} else {
				hideDefaults(member)
			}
		}
		if has {
			tree[hiddenDefault] = string(jsondoc.Sorted(value))
		}
	}
}

var shapeSeed = maphash.MakeSeed()

type builder struct {
	named map[avro.NamedSchema]*Schema
	// records lists each after those that it contains, unless they contain it.
	records      []*Schema
	unions       []*Schema
	defaultBytes int
	err          error
}

func (b *builder) build(from avro.Schema) *Schema {
	if ref, ok := from.(*avro.RefSchema); ok {
		from = ref.Schema()
	}
	s := &Schema{kind: from.Type(), name: string(from.Type()), index: map[string]int{}}
	if named, ok := from.(avro.NamedSchema); ok {
		if known := b.named[named]; known != nil {
			return known
		}
		b.named[named], s.name, s.aliases = s, named.FullName(), named.Aliases()
	}
	switch from := from.(type) {
	case *avro.RecordSchema:
		for i, f := range from.Fields() {
			defaultText, _ := f.Prop(hiddenDefault).(string)
			s.fields = append(s.fields, field{name: f.Name(), aliases: f.Aliases(), schema: b.build(f.Type()), defaultText: defaultText})
			s.index[f.Name()] = i
			s.shape += maphash.Comparable(shapeSeed, [2]string{f.Name(), s.fields[i].schema.name})
		}
		b.records = append(b.records, s)
	case *avro.EnumSchema:
		b.buildEnum(s, from)
	case *avro.ArraySchema:
		s.items = b.build(from.Items())
	case *avro.MapSchema:
		s.items = b.build(from.Values())
	case *avro.UnionSchema:
		b.buildUnion(s, from)
	case *avro.FixedSchema:
		if s.size = from.Size(); s.size < 0 {
			b.err = fmt.Errorf("fixed %.100q has a negative size", s.name)
		}
		s.logical = logicalOf(s, from.Logical(), from.Prop("logicalType"))
	case *avro.PrimitiveSchema:
		s.logical = logicalOf(s, from.Logical(), from.Prop("logicalType"))
	}
	return s
}

func (b *builder) buildEnum(s *Schema, from *avro.EnumSchema) {
	s.symbols = from.Symbols()
	for i, symbol := range s.symbols {
		s.index[symbol] = i
	}
	if len(s.index) < len(s.symbols) {
		b.err = fmt.Errorf("enum %.100q repeats a symbol", s.name)
	}
	if text, has := from.Prop(hiddenDefault).(string); has {
		if _, s.hasDefault = s.index[strings.Trim(text, `"`)]; !s.hasDefault {
			b.err = fmt.Errorf("the default of enum %.100q is none of its symbols", s.name)
		}
	}
}

func (b *builder) buildUnion(s *Schema, from *avro.UnionSchema) {
	for i, branch := range from.Types() {
		s.branches, s.preferred = append(s.branches, b.build(branch)), append(s.preferred, i)
		s.index[s.branches[i].name] = i
	}
	// Last come the types that would reinterpret a string or round a number.
	reluctance := map[avro.Type]int{avro.Bytes: 1, avro.Fixed: 1, avro.Double: 2, avro.Float: 3}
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
	s.forNumbers, b.unions = append(s.forNumbers, times...), append(b.unions, s)
}

// findTwins marks the records of a union that have the same fields, as the
// events Captured and Refunded may. Only their names say what they mean.
func (s *Schema) findTwins() {
	s.twins = make([]bool, len(s.branches))
	first := map[uint64]int{}
	for i, branch := range s.branches {
		if branch.kind != avro.Record {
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
func (s *Schema) Weight() int { return 256 + s.defaultBytes/8 }
