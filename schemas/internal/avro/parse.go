package avro

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/eventweir/weir/schemas/internal/jsondoc"
)

const (
	maxNameBytes = 1024
	// maxFullNameBytes bounds all of a schema's, since each has a copy of its namespace.
	maxFullNameBytes = 4 << 20
)

// Parse reads a schema that may use the types that imports define, each of
// which may use those before it.
func Parse(text []byte, imports [][]byte) (s *Schema, err error) {
	b := builder{named: map[string]*Schema{}}
	for _, text := range append(slices.Clip(imports), text) {
		if s, err = b.document(text); err != nil {
			return nil, err
		}
	}
	for _, union := range b.unions {
		union.findTwins()
	}
	err = b.encodeDefaults()
	s.expandedBytes = b.fullNameBytes + b.defaultBytes
	return s, err
}

var shapeSeed = maphash.MakeSeed()

type builder struct {
	named map[string]*Schema
	// defined holds the names of the present document, which may replace an import's.
	defined map[string]bool
	// records lists each after those that it contains, unless they contain it.
	records []*Schema
	unions  []*Schema

	fullNameBytes, defaultBytes int
}

func (b *builder) document(text []byte) (*Schema, error) {
	doc, err := jsondoc.Parse(text)
	if err != nil {
		return nil, err
	}
	defer doc.Release()
	b.defined = map[string]bool{}
	return b.build(doc.Root(), "")
}

func (b *builder) build(v jsondoc.Value, namespace string) (*Schema, error) {
	switch {
	case is(v, '"'):
		return b.find(textOf(v), namespace)
	case is(v, '['):
		return b.buildUnion(v, namespace)
	case !is(v, '{'):
		return nil, errors.New("a type is missing; give a name, a list for a union, or an object with a \"type\"")
	}
	var err error
	name := textOf(memberOf(v, "type"))
	s := &Schema{kind: kind(name), name: name}
	switch s.kind {
	case kindRecord, "error":
		s.kind = kindRecord
		err = b.buildRecord(s, v, namespace)
	case kindEnum:
		err = b.buildEnum(s, v, namespace)
	case kindFixed:
		err = b.buildFixed(s, v, namespace)
	case kindArray:
		s.items, err = b.build(memberOf(v, "items"), namespace)
	case kindMap:
		s.items, err = b.build(memberOf(v, "values"), namespace)
	default:
		if !s.kind.isPrimitive() {
			return b.build(memberOf(v, "type"), namespace)
		}
		s.logical = logicalOf(s, v)
	}
	return s, err
}

func (b *builder) find(name, namespace string) (*Schema, error) {
	if kind(name).isPrimitive() {
		return &Schema{kind: kind(name), name: name}, nil
	}
	for _, full := range []string{qualify(name, namespace), name} {
		if s := b.named[full]; s != nil {
			return s, nil
		}
	}
	return nil, fmt.Errorf("unknown type %.100q; define it before it is used, or add a reference to it", name)
}

// define names a record, enum or fixed, and returns its namespace.
func (b *builder) define(s *Schema, v jsondoc.Value, namespace string) (string, error) {
	if own := memberOf(v, "namespace"); is(own, '"') {
		namespace = textOf(own)
	}
	namespace, short := splitName(textOf(memberOf(v, "name")), namespace)
	s.name = qualify(short, namespace)
	switch err := checkName(short); {
	case err != nil:
		return "", fmt.Errorf("%s: %w", s.kind, err)
	// The specification has no hyphens, but Confluent's registry holds such namespaces.
	case checkName("_"+strings.NewReplacer(".", "_", "-", "_").Replace(namespace)) != nil:
		return "", fmt.Errorf("%.100q is not a valid namespace", namespace)
	case b.defined[s.name] || kind(s.name).isPrimitive():
		return "", fmt.Errorf("type %.100q is already defined; refer to it by name", s.name)
	}
	b.named[s.name], b.defined[s.name] = s, true
	aliases, err := textsOf(memberOf(v, "aliases"))
	if err != nil {
		return "", fmt.Errorf("the aliases of %.100q: %w", s.name, err)
	}
	if b.fullNameBytes += (1 + len(aliases)) * len(s.name); b.fullNameBytes > maxFullNameBytes {
		return "", fmt.Errorf("its names and aliases take more than %d MiB with their namespaces", maxFullNameBytes>>20)
	}
	for _, alias := range aliases {
		s.aliases = append(s.aliases, qualify(alias, namespace))
	}
	return namespace, nil
}

func (b *builder) buildRecord(s *Schema, v jsondoc.Value, namespace string) (err error) {
	if namespace, err = b.define(s, v, namespace); err != nil {
		return err
	}
	fields := memberOf(v, "fields")
	if !is(fields, '[') {
		return fmt.Errorf("record %.100q needs a list of \"fields\"", s.name)
	}
	s.index = map[string]int{}
	for i, v := range fields.Elements() {
		f, err := b.buildField(v, namespace)
		if _, repeated := s.index[f.name]; repeated && err == nil {
			err = errors.New("it appears twice")
		}
		if err != nil {
			return fmt.Errorf("field %.64q: %w", f.name, err)
		}
		s.fields, s.index[f.name] = append(s.fields, f), i
		s.shape += maphash.Comparable(shapeSeed, [2]string{f.name, f.schema.name})
	}
	b.records = append(b.records, s)
	return nil
}

func (b *builder) buildField(v jsondoc.Value, namespace string) (f field, err error) {
	f.name = textOf(memberOf(v, "name"))
	if err := checkName(f.name); err != nil {
		return f, err
	}
	if f.aliases, err = textsOf(memberOf(v, "aliases")); err != nil {
		return f, fmt.Errorf("its aliases: %w", err)
	}
	if order := memberOf(v, "order"); isGiven(order) && !slices.Contains([]string{"ascending", "descending", "ignore"}, strings.ToLower(textOf(order))) {
		return f, errors.New(`its "order" must be ascending, descending or ignore`)
	}
	if value := memberOf(v, "default"); value.Exists() {
		f.defaultText = string(value.Raw())
	}
	f.schema, err = b.build(memberOf(v, "type"), namespace)
	return f, err
}

func (b *builder) buildEnum(s *Schema, v jsondoc.Value, namespace string) (err error) {
	if _, err = b.define(s, v, namespace); err != nil {
		return err
	}
	if s.symbols, err = textsOf(memberOf(v, "symbols")); err != nil || len(s.symbols) == 0 {
		return fmt.Errorf("enum %.100q needs a list of \"symbols\"", s.name)
	}
	s.index = map[string]int{}
	for i, symbol := range s.symbols {
		if err := checkName(symbol); err != nil {
			return fmt.Errorf("enum %.100q: %w", s.name, err)
		}
		s.index[symbol] = i
	}
	if len(s.index) < len(s.symbols) {
		return fmt.Errorf("enum %.100q repeats a symbol", s.name)
	}
	if value := memberOf(v, "default"); isGiven(value) {
		if _, s.hasDefault = s.index[textOf(value)]; !s.hasDefault {
			return fmt.Errorf("the default of enum %.100q is none of its symbols", s.name)
		}
	}
	return nil
}

func (b *builder) buildFixed(s *Schema, v jsondoc.Value, namespace string) error {
	if _, err := b.define(s, v, namespace); err != nil {
		return err
	}
	if s.size = countOf(memberOf(v, "size")); s.size < 0 {
		return fmt.Errorf("fixed %.100q needs a \"size\" of 0 or more", s.name)
	}
	s.logical = logicalOf(s, v)
	return nil
}

func (b *builder) buildUnion(v jsondoc.Value, namespace string) (*Schema, error) {
	s := &Schema{kind: kindUnion, name: string(kindUnion), index: map[string]int{}}
	for i, v := range v.Elements() {
		branch, err := b.build(v, namespace)
		if err != nil {
			return nil, err
		}
		if _, repeated := s.index[branch.name]; repeated || branch.kind == kindUnion {
			return nil, fmt.Errorf("a union cannot hold another %.100s", branch.name)
		}
		s.branches, s.index[branch.name] = append(s.branches, branch), i
	}
	s.rankBranches()
	b.unions = append(b.unions, s)
	return s, nil
}

// checkName admits only what needs no escaping in JSON.
func checkName(name string) error {
	valid := name != "" && len(name) <= maxNameBytes
	for i, r := range name {
		valid = valid && (r == '_' || unicode.IsLetter(r) || i > 0 && unicode.IsDigit(r))
	}
	if !valid {
		return fmt.Errorf("%.64q is not a valid name; use up to %d bytes of letters, '_' and, after the first, digits", name, maxNameBytes)
	}
	return nil
}

func is(v jsondoc.Value, first byte) bool { return v.Exists() && byte(v.Kind()) == first }

// isGiven takes null for absent.
func isGiven(v jsondoc.Value) bool { return v.Exists() && !is(v, 'n') }

func memberOf(object jsondoc.Value, name string) jsondoc.Value {
	if is(object, '{') {
		for key, value := range object.Members() {
			if string(key) == name {
				return value
			}
		}
	}
	return jsondoc.Value{}
}

// textOf returns "" for anything but a string.
func textOf(v jsondoc.Value) string {
	if !is(v, '"') {
		return ""
	}
	return string(v.Text())
}

// textsOf reads a list of strings that may be absent or null.
func textsOf(list jsondoc.Value) (texts []string, _ error) {
	if is(list, '[') {
		for _, v := range list.Elements() {
			texts = append(texts, textOf(v))
		}
	} else if isGiven(list) {
		texts = []string{""}
	}
	if slices.Contains(texts, "") {
		return nil, errors.New("they must be a list of names")
	}
	return texts, nil
}

// countOf is negative for anything but a whole number of 0 or more.
func countOf(v jsondoc.Value) int {
	if is(v, '0') {
		if n, err := strconv.Atoi(string(v.Raw())); err == nil {
			return n
		}
	}
	return -1
}
