// Package jsondoc parses JSON that a schema is about to judge, or that is a
// schema. Numbers keep their text. Nesting and numbers are bounded, so that
// whoever walks a document or does arithmetic on it need not check again.
package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// The limits of a document.
const (
	MaxBytes = 16 << 20
	MaxDepth = 128

	maxNumberBytes = 1100
	maxExponent    = 400
	maxPooledNodes = 1 << 14
)

// Doc is a parsed document. It points into the text.
type Doc struct {
	// Depth is how deep arrays and objects are nested.
	Depth int

	text []byte
	// nodes holds the values and member names in the order of the text.
	nodes   []node
	source  bytes.Buffer
	decoder jsontext.Decoder
}

type node struct {
	start, end int32
	// next is the index of the node after this one and all that it contains.
	next     int32
	children int32
}

var docs = sync.Pool{New: func() any { return new(Doc) }}

// Parse reads one JSON value, whose objects repeat no name.
func Parse(text []byte) (*Doc, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("it is %d bytes long; the limit under a schema is %d", len(text), MaxBytes)
	}
	d := docs.Get().(*Doc)
	d.text, d.nodes, d.Depth, d.source = text, d.nodes[:0], 0, *bytes.NewBuffer(text)
	d.decoder.Reset(&d.source)
	err := d.parse(0)
	if err == nil && len(bytes.Trim(text[d.nodes[0].end:], " \t\r\n")) > 0 {
		err = fmt.Errorf("it is not JSON: more follows the value that ends at byte %d", d.nodes[0].end)
	}
	if err == nil {
		return d, nil
	}
	d.Release()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, fmt.Errorf("it is not JSON: %w, at byte %d", syntax.Err, syntax.ByteOffset)
	} else if errors.Is(err, io.EOF) {
		return nil, errors.New("it is empty, which is not JSON")
	}
	return nil, err
}

func (d *Doc) parse(depth int) error {
	at, kind := int32(len(d.nodes)), d.decoder.PeekKind()
	if kind != '{' && kind != '[' {
		raw, err := d.decoder.ReadValue()
		if err != nil {
			return err
		}
		if kind == '0' && !IsModest(raw) {
			return fmt.Errorf("the number at %.200q is out of range; it may have %d characters and an exponent within ±%d",
				d.decoder.StackPointer(), maxNumberBytes, maxExponent)
		}
		end := int32(d.decoder.InputOffset())
		d.nodes = append(d.nodes, node{start: end - int32(len(raw)), end: end, next: at + 1})
		return nil
	}
	if depth == MaxDepth {
		return fmt.Errorf("it is nested more than %d levels deep", MaxDepth)
	}
	d.Depth = max(d.Depth, depth+1)
	if _, err := d.decoder.ReadToken(); err != nil {
		return err
	}
	n := node{start: int32(d.decoder.InputOffset()) - 1}
	d.nodes = append(d.nodes, n)
	for kind := d.decoder.PeekKind(); kind != '}' && kind != ']'; kind = d.decoder.PeekKind() {
		if err := d.parse(depth + 1); err != nil {
			return err
		}
		n.children++
	}
	_, err := d.decoder.ReadToken()
	n.end, n.next = int32(d.decoder.InputOffset()), int32(len(d.nodes))
	d.nodes[at] = n
	return err
}

// IsModest reports whether exact arithmetic on a JSON number is cheap.
func IsModest(number []byte) bool {
	e := bytes.IndexAny(number, "eE")
	if e < 0 || len(number) > maxNumberBytes {
		return len(number) <= maxNumberBytes
	}
	exponent, err := strconv.Atoi(string(number[e+1:]))
	return err == nil && -maxExponent <= exponent && exponent <= maxExponent
}

// Release ends the use of d and of its Values.
func (d *Doc) Release() {
	if cap(d.nodes) <= maxPooledNodes {
		d.text, d.source = nil, bytes.Buffer{}
		d.decoder.Reset(&d.source)
		docs.Put(d)
	}
}

// Root returns the document's value.
func (d *Doc) Root() Value { return Value{doc: d} }

// Value is a place in a Doc. The zero Value stands for an absent one.
type Value struct {
	doc *Doc
	at  int32
}

// Exists reports whether v is not the zero Value.
func (v Value) Exists() bool { return v.doc != nil }

// Raw returns v as it was written.
func (v Value) Raw() []byte {
	n := &v.doc.nodes[v.at]
	return v.doc.text[n.start:n.end]
}

// Kind is one of n, t, f, ", 0, [ and {.
func (v Value) Kind() jsontext.Kind { return jsontext.Value(v.Raw()).Kind() }

// Text returns the content of a string.
func (v Value) Text() []byte {
	raw := v.Raw()
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // Parse has checked it
	return text
}

// Len counts the elements of an array or the members of an object.
func (v Value) Len() int {
	if v.Kind() == '{' {
		return int(v.doc.nodes[v.at].children / 2)
	}
	return int(v.doc.nodes[v.at].children)
}

// Elements yields those of an array.
func (v Value) Elements() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		nodes := v.doc.nodes
		for i, at := 0, v.at+1; at < nodes[v.at].next && yield(i, Value{v.doc, at}); {
			i, at = i+1, nodes[at].next
		}
	}
}

// Members yields those of an object, by name.
func (v Value) Members() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		nodes := v.doc.nodes
		for at := v.at + 1; at < nodes[v.at].next && yield(Value{v.doc, at}.Text(), Value{v.doc, at + 1}); {
			at = nodes[at+1].next
		}
	}
}

// Any returns a copy of v in the types of encoding/json, with json.Number.
func (v Value) Any() any {
	switch v.Kind() {
	case '{':
		object := make(map[string]any, v.Len())
		for name, member := range v.Members() {
			object[string(name)] = member.Any()
		}
		return object
	case '[':
		array := make([]any, v.Len())
		for i, element := range v.Elements() {
			array[i] = element.Any()
		}
		return array
	case '"':
		return string(v.Text())
	case '0':
		return json.Number(v.Raw())
	case 'n':
		return nil
	}
	return v.Kind() == 't'
}

// ParseAny is Parse followed by Any.
func ParseAny(text []byte) (any, error) {
	d, err := Parse(text)
	if err != nil {
		return nil, err
	}
	defer d.Release()
	return d.Root().Any(), nil
}

// Sorted writes what Any returned, with each object's members in order of name.
func Sorted(tree any) []byte {
	text, _ := json.Marshal(tree) // these types always encode
	return text
}

// Mismatch is where and why a value does not fit a schema.
type Mismatch struct {
	Reason string
	// outward holds the steps of the path, innermost first.
	outward []string
}

// Mismatchf returns a Mismatch of the value at hand.
func Mismatchf(format string, args ...any) *Mismatch {
	return &Mismatch{Reason: fmt.Sprintf(format, args...)}
}

// InMember notes that the value was the named member of an object.
func (m *Mismatch) InMember(name string) *Mismatch {
	m.outward = append(m.outward, fmt.Sprintf(".%.64s", name))
	return m
}

// InElement notes that the value was element i of an array.
func (m *Mismatch) InElement(i int) *Mismatch {
	m.outward = append(m.outward, "["+strconv.Itoa(i)+"]")
	return m
}

// Depth is the length of the path.
func (m *Mismatch) Depth() int { return len(m.outward) }

func (m *Mismatch) Error() string {
	var path []byte
	for _, step := range slices.Backward(m.outward) {
		path = append(path, step...)
	}
	if len(path) == 0 {
		return m.Reason
	}
	return fmt.Sprintf("field %.300q: %s", bytes.TrimPrefix(path, []byte(".")), m.Reason)
}
