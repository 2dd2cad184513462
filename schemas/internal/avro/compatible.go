package avro

import (
	"slices"
	"strconv"

	"github.com/eventweir/weir/schemas/internal/compat"
)

// Reads says why s cannot read all data of a writer's schema, by the
// specification's rules of schema resolution. It returns nothing if it can.
func (s *Schema) Reads(writer *Schema) compat.Problems { return new(resolution).reads(s, writer) }

type resolution struct{ compat.Walk[*Schema] }

// promotions lists the types that each can also read.
var promotions = map[kind][]kind{
	kindLong:   {kindInt},
	kindFloat:  {kindInt, kindLong},
	kindDouble: {kindInt, kindLong, kindFloat},
	kindBytes:  {kindString},
	kindString: {kindBytes},
}

func (r *resolution) reads(reader, writer *Schema) compat.Problems {
	return r.Visit(reader, writer, func() (p compat.Problems) {
		switch {
		case writer.kind == kindUnion:
			for _, branch := range writer.branches {
				p.Nest("", r.reads(reader, branch))
			}
		case reader.kind == kindUnion:
			return r.unionReads(reader, writer)
		case reader.kind == writer.kind:
			return r.sameKind(reader, writer)
		case !slices.Contains(promotions[reader.kind], writer.kind):
			p.Addf("TYPE_MISMATCH", "", "the reader's %.100s cannot read the writer's %.100s", reader.describe(), writer.describe())
		}
		return p
	})
}

func (r *resolution) unionReads(reader, writer *Schema) (p compat.Problems) {
	p.Addf("MISSING_UNION_BRANCH", "", "no branch of the reader's union can read the writer's %.100s", writer.describe())
	for i, branch := range reader.branches {
		if !r.Spend(1+len(branch.aliases)) || !branch.answersTo(writer) && branch.kind == writer.kind {
			continue
		}
		problems := r.reads(branch, writer)
		if len(problems) == 0 {
			return nil
		} else if branch.kind == writer.kind {
			p.Nest("/"+strconv.Itoa(i), problems)
		}
	}
	return p
}

// answersTo ignores namespaces, except in aliases.
func (s *Schema) answersTo(writer *Schema) bool {
	_, ours := splitName(s.name, "")
	_, theirs := splitName(writer.name, "")
	return ours == theirs || slices.Contains(s.aliases, writer.name)
}

func (r *resolution) sameKind(reader, writer *Schema) (p compat.Problems) {
	if !r.Spend(len(reader.aliases) + len(writer.symbols)) {
		return nil
	}
	if !reader.answersTo(writer) {
		p.Addf("NAME_MISMATCH", "/name", "the reader's %.100s is %.100s to the writer; add that as an alias", reader.name, writer.name)
	}
	if reader.size != writer.size {
		p.Addf("FIXED_SIZE_MISMATCH", "/size", "the reader's size is %d, and the writer's %d", reader.size, writer.size)
	}
	if a, b := reader.logical, writer.logical; a.precision > 0 && b.precision > 0 && a.scale != b.scale {
		p.Addf("TYPE_MISMATCH", "/scale", "the reader's scale is %d, and the writer's %d, so every amount would be misread", a.scale, b.scale)
	}
	for _, symbol := range writer.symbols {
		if _, known := reader.index[symbol]; !known && !reader.hasDefault {
			p.Addf("MISSING_ENUM_SYMBOLS", "/symbols", "the reader's enum lacks the symbol %.100s, and has no default", symbol)
		}
	}
	switch reader.kind {
	case kindArray:
		p.Nest("/items", r.reads(reader.items, writer.items))
	case kindMap:
		p.Nest("/values", r.reads(reader.items, writer.items))
	}
	for i := 0; i < len(reader.fields) && r.Spend(1+len(reader.fields[i].aliases)); i++ {
		f, path := &reader.fields[i], "/fields/"+strconv.Itoa(i)
		if written := writer.fieldFor(f); written != nil {
			p.Nest(path+"/type", r.reads(f.schema, written.schema))
		} else if !f.hasDefault {
			p.Addf("READER_FIELD_MISSING_DEFAULT_VALUE", path, "the reader's field %.100s is unknown to the writer, and %s", f.name, f.lackOfDefault())
		}
	}
	return p
}

func (s *Schema) fieldFor(wanted *field) *field {
	for _, name := range append([]string{wanted.name}, wanted.aliases...) {
		if i, has := s.index[name]; has {
			return &s.fields[i]
		}
	}
	return nil
}
