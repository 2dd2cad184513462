// Package rawjson takes JSON apart one level at a time, and puts objects together
// again. What it does not open keeps its text, and so its digits.
package rawjson

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Object is a JSON object whose members keep their order and their text.
type Object []member

type member struct {
	name  string
	value []byte
}

// lenient admits all that a json column or a producer can hold.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// Parser takes JSON apart, reusing one decoder. Its results point into the text.
type Parser struct{ decoder jsontext.Decoder }

// values splits a whole array, or an object into names and values by turns.
func (p *Parser) values(text []byte, opening jsontext.Kind, each func(value []byte)) bool {
	d := &p.decoder
	d.Reset(bytes.NewBuffer(text), lenient...)
	if token, err := d.ReadToken(); err != nil || token.Kind() != opening {
		return false
	}
	for d.PeekKind() != '}' && d.PeekKind() != ']' {
		value, err := d.ReadValue()
		if err != nil {
			return false
		}
		end := int(d.InputOffset())
		each(text[end-len(value) : end : end])
	}
	_, err := d.ReadToken()
	return err == nil && len(bytes.TrimSpace(text[d.InputOffset():])) == 0
}

// Object returns nil unless text is an object.
func (p *Parser) Object(text []byte) Object {
	o, named := make(Object, 0, 8), false
	whole := p.values(text, '{', func(value []byte) {
		if named = !named; named {
			o = append(o, member{name: Plain(value)})
		} else {
			o[len(o)-1].value = value
		}
	})
	if !whole {
		return nil
	}
	return o
}

// Array returns nil unless text is an array with elements.
func (p *Parser) Array(text []byte) (elements [][]byte) {
	if !p.values(text, '[', func(value []byte) { elements = append(elements, value) }) {
		return nil
	}
	return elements
}

// Get returns the last member with a name, which is the one that CEL sees.
func (o Object) Get(name string) []byte {
	for _, m := range slices.Backward(o) {
		if m.name == name {
			return m.value
		}
	}
	return nil
}

// With puts a member last, in place of any with its name. A nil value is null.
func (o Object) With(name string, value []byte) Object {
	if value == nil {
		value = []byte("null")
	}
	return append(slices.DeleteFunc(o, func(m member) bool { return m.name == name }), member{name, value})
}

// Encode returns the object's text.
func (o Object) Encode() []byte {
	size := len("{}")
	for _, m := range o {
		size += len(m.name) + len(m.value) + len(`"":,`)
	}
	text := append(make([]byte, 0, size), '{')
	for i, m := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text, _ = jsontext.AppendQuote(text, m.name) // invalid UTF-8 is replaced
		text = append(append(text, ':'), m.value...)
	}
	return append(text, '}')
}

// Plain returns a JSON string's content, and any other value's text.
func Plain(value []byte) string {
	if !bytes.HasPrefix(value, []byte(`"`)) {
		return string(value)
	}
	content, _ := jsontext.AppendUnquote(make([]byte, 0, 64), value) // invalid UTF-8 is replaced
	return string(content)
}

// IsValid reports whether text is one JSON value.
func IsValid(text []byte) bool { return jsontext.Value(text).IsValid(lenient...) }

// IsNull reports whether a value is null or absent.
func IsNull(value []byte) bool { return value == nil || string(value) == "null" }
