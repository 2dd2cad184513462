package api

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// nullable is a setting that a request can leave out, give, or clear with null.
type nullable[T any] struct {
	given bool
	value *T // nil for null
}

// nullIfZero is the form in a reply of a setting whose zero value means none.
func nullIfZero[T comparable](value T) nullable[T] {
	var zero T
	if value == zero {
		return nullable[T]{given: true}
	}
	return nullable[T]{given: true, value: &value}
}

// applyTo changes *to if the request gave the field; null sets the zero value.
func (n nullable[T]) applyTo(to *T) {
	if n.given {
		var cleared T
		*to = cleared
		assign(to, n.value)
	}
}

func (n *nullable[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	n.given = true
	return json.UnmarshalDecode(decoder, &n.value)
}

func (n nullable[T]) MarshalJSONTo(encoder *jsontext.Encoder) error {
	return json.MarshalEncode(encoder, n.value)
}
