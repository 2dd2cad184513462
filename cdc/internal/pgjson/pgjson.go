// Package pgjson turns Postgres's text for a value straight into JSON. No
// value passes through a float or a time.Time, so every digit survives.
//
// It expects the text of a session with the settings that package catalog pins.
// Text that does not fit its type becomes a JSON string: the output is always
// one line of valid JSON, and no value can stall a stream.
package pgjson

import "bytes"

// form is how a value that is not an array appears in JSON.
type form uint8

const (
	formText form = iota
	formNumber
	formBool
	formMoney
	formJSON
	formBytes
	formInstant
)

// Type converts the values of one Postgres type. The zero Type gives Postgres's
// text as a string.
type Type struct {
	form form
	// An array has an element type, and a delimiter between its elements.
	element   *Type
	delimiter byte
}

func arrayOf(element Type, delimiter byte) Type {
	return Type{element: &element, delimiter: delimiter}
}

// Append appends the JSON for text, a value that is not NULL. It neither keeps
// nor changes text.
func (t Type) Append(dst, text []byte) []byte {
	if out, ok := t.convert(dst, text); ok {
		return out
	}
	return AppendString(dst, text)
}

// AppendKey appends the value as an event's key: what Append gives, except that
// a string is bare. So whoever holds a row's JSON can derive its key.
func (t Type) AppendKey(dst, text []byte) []byte {
	out, ok := t.convert(dst, text)
	if !ok {
		return append(dst, text...)
	}
	value := out[len(dst):]
	if value[0] != '"' {
		return out
	}
	return append(out[:len(dst)], unquote(value)...)
}

// IsAmbiguous reports whether value, which Append made of text, could stand for
// another value too: a JSON null, a document that became a string, or an array that
// has its own bounds, or whose elements may look like dimensions.
func (t Type) IsAmbiguous(text, value []byte) bool {
	if e := t.element; e != nil {
		return bytes.HasPrefix(text, []byte("[")) || e.form == formJSON || e.element != nil
	}
	return t.form == formJSON && (value[0] == 'n' || value[0] == '"' && !bytes.HasPrefix(bytes.TrimSpace(text), []byte(`"`)))
}

// convert reports false for a value whose JSON is its text as a string.
func (t Type) convert(dst, text []byte) ([]byte, bool) {
	if t.element != nil {
		return t.appendArray(dst, text)
	}
	switch t.form {
	case formNumber:
		if isNumber(text) {
			return append(dst, text...), true
		}
	case formBool:
		switch {
		case bytes.Equal(text, []byte("t")):
			return append(dst, "true"...), true
		case bytes.Equal(text, []byte("f")):
			return append(dst, "false"...), true
		}
	case formMoney:
		return appendMoney(dst, text)
	case formJSON:
		return appendCompact(dst, text)
	case formBytes:
		return appendBase64(dst, text)
	case formInstant:
		return appendInstant(dst, text)
	}
	return nil, false
}
