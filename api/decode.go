package api

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/internal/eventjson"
	"github.com/eventweir/weir/internal/spelling"
	"github.com/eventweir/weir/internal/units"
)

// maxControlBytes bounds a body that holds no events.
const maxControlBytes = 1 << 20

// decodeBody reads a body that holds no events; an empty one counts as {}.
func decodeBody[Request any](x *exchange) (request Request, err error) {
	if x.request.ContentLength == 0 {
		return request, nil
	}
	text, err := x.readControl()
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return request, err
	}
	return decodeJSON[Request](text)
}

func decodeJSON[Request any](text []byte) (request Request, err error) {
	err = json.Unmarshal(text, &request, json.RejectUnknownMembers(true))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return request, invalidRequest("%s", eventjson.DescribeSyntaxError(text, 0, syntax))
	}
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		return request, invalidRequest("line %d: %s", eventjson.Line(text, int(semantic.ByteOffset)), describeMismatch(semantic))
	}
	return request, err
}

// describeMismatch words an error in terms of JSON, not of Go.
func describeMismatch(err *json.SemanticError) string {
	if err.JSONPointer == "" {
		return "the body must be " + describeType(err.GoType)
	}
	field := strings.ReplaceAll(string(err.JSONPointer[1:]), "/", ".")
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Sprintf("unknown field %.64q; %s", field, spelling.Advice(err.JSONPointer.LastToken(), fieldNames(err.GoType)))
	case implements[json.Unmarshaler](err.GoType), implements[encoding.TextUnmarshaler](err.GoType) && err.JSONKind == '"':
		return fmt.Sprintf("field %q: %v", field, err.Err)
	}
	return fmt.Sprintf("field %q must be %s", field, describeType(err.GoType))
}

func implements[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}

func fieldNames(t reflect.Type) (names []string) {
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func describeType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[units.Duration]():
		return `a string with a unit, such as "30s" or "7d"`
	case kind == reflect.String, implements[encoding.TextUnmarshaler](t):
		return "a string"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice, kind == reflect.Array:
		return "an array"
	case reflect.Int <= kind && kind <= reflect.Uint64:
		return fmt.Sprintf("a whole number of at most %d bits", t.Bits())
	}
	return "an object"
}

// assign sets *to if a request gave the field.
func assign[T any](to, given *T) {
	if given != nil {
		*to = *given
	}
}
