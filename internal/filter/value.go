package filter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// Value is a compiled expression of any type. It is safe for concurrent use.
type Value struct{ program cel.Program }

// CompileValue checks an expression's syntax, types and likely cost.
func CompileValue(expression string) (*Value, error) {
	program, err := compile(expression, false)
	if err != nil {
		return nil, err
	}
	return &Value{program}, nil
}

// Eval returns the result as compact JSON, or nil if it is null or needs a field
// that the event lacks. A number taken straight from the event keeps its digits;
// arithmetic on fractions is in doubles.
func (v *Value) Eval(e *Event) ([]byte, error) {
	a := &e.activation
	a.rounded = a.rounded[:0]
	result, _, err := v.program.Eval(a)
	if err != nil {
		if isMissingField(err) {
			return nil, nil
		}
		return nil, err
	}
	tree, err := a.tree(result)
	if err != nil || tree == nil {
		return nil, err
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(tree); err != nil {
		return nil, fmt.Errorf("the result cannot be written as JSON: %w", err)
	}
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), nil
}

// tree turns a result into what package json encodes.
func (a *activation) tree(result ref.Val) (any, error) {
	switch v := result.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.String, types.Bytes, types.Timestamp:
		return v.Value(), nil
	case types.Duration:
		return v.String(), nil
	case types.Double:
		return a.digitsOf(v), nil
	case *types.Optional:
		if !v.HasValue() {
			return nil, nil
		}
		return a.tree(v.GetValue())
	case traits.Lister:
		return a.list(v)
	case traits.Mapper:
		return a.object(v)
	default:
		return nil, fmt.Errorf("the expression gave a %s, which JSON cannot hold", result.Type().TypeName())
	}
}

// digitsOf undoes the rounding of a number that was read from the event. Several
// may round to one double: the result is then the one read last, and a list is
// resolved from its end.
func (a *activation) digitsOf(n types.Double) any {
	for i, number := range slices.Backward(a.rounded) {
		if asDouble(number) == n {
			a.rounded = slices.Delete(a.rounded, i, i+1)
			return number
		}
	}
	return float64(n)
}

func (a *activation) list(list traits.Lister) (any, error) {
	size, _ := list.Size().(types.Int)
	items := make([]any, size)
	for i := size - 1; i >= 0; i-- {
		var err error
		if items[i], err = a.tree(list.Get(i)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (a *activation) object(object traits.Mapper) (any, error) {
	members := map[string]any{}
	for names := object.Iterator(); names.HasNext() == types.True; {
		name, isString := names.Next().(types.String)
		if !isString {
			return nil, errors.New("the expression gave a map whose keys are not strings")
		}
		var err error
		if members[string(name)], err = a.tree(object.Get(name)); err != nil {
			return nil, err
		}
	}
	return members, nil
}
