package pgsink

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/connect/internal/envelope"
)

// maxDimensions is Postgres's own limit.
const maxDimensions = 6

// form is what matters of a column's type in turning JSON back into Postgres's text.
type form struct {
	// For an array, json and bytes describe its elements.
	json, bytes, array bool
	delimiter          byte
}

// text converts a valid JSON value. NULL is nil. The result may share value's memory.
func (f form) text(value jsontext.Value) ([]byte, error) {
	switch kind := value.Kind(); {
	case kind == 'n':
		return nil, nil
	case f.array && kind == '[':
		return f.appendArray(nil, value, 1)
	case kind != '"' || f.json && !f.array:
		return value, nil
	case f.bytes && !f.array:
		raw, err := base64.StdEncoding.AppendDecode(nil, unquote(value))
		if err != nil {
			return nil, errors.New("a bytea value must be base64")
		}
		return f.raw(raw), nil
	}
	return unquote(value), nil
}

// raw converts bytes that are not JSON, such as an event's key.
func (f form) raw(value []byte) []byte {
	if value != nil && f.bytes && !f.array {
		return hex.AppendEncode([]byte(`\x`), value)
	}
	return value
}

func (f form) appendArray(dst []byte, value jsontext.Value, depth int) ([]byte, error) {
	if depth > maxDimensions {
		return nil, fmt.Errorf("an array can have up to %d dimensions", maxDimensions)
	}
	var items []jsontext.Value
	if err := json.Unmarshal(value, &items, envelope.Lenient); err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for i, item := range items {
		if i > 0 {
			dst = append(dst, f.delimiter)
		}
		var err error
		if item.Kind() == '[' && !f.json {
			dst, err = f.appendArray(dst, item, depth+1)
		} else {
			dst, err = f.appendElement(dst, item)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

func (f form) appendElement(dst []byte, item jsontext.Value) ([]byte, error) {
	f.array = false
	text, err := f.text(item)
	if text == nil {
		return append(dst, "NULL"...), err
	}
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"'), nil
}

// unquote returns the content of a valid JSON string, which is never nil.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	content, _ := jsontext.AppendUnquote([]byte{}, quoted) // a lone surrogate becomes U+FFFD
	return content
}
