package filter

import (
	"bytes"
	"encoding/json"
	"strconv"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/eventweir/weir/broker"
)

type field struct {
	kind *cel.Type
	get  func(*activation) ref.Val
}

// fields are what an expression can name, bare or as members of "event".
var fields = map[string]field{
	"topic":     {cel.StringType, func(a *activation) ref.Val { return types.String(a.topic) }},
	"partition": {cel.IntType, func(a *activation) ref.Val { return types.Int(a.partition) }},
	"offset":    {cel.IntType, func(a *activation) ref.Val { return types.Int(a.record.Offset) }},
	"id":        {cel.StringType, func(a *activation) ref.Val { return types.String(a.record.ID) }},
	"key":       {cel.StringType, func(a *activation) ref.Val { return types.String(a.record.Key) }},
	"type":      {cel.StringType, func(a *activation) ref.Val { return types.String(a.record.Type) }},
	"time":      {cel.TimestampType, func(a *activation) ref.Val { return types.Timestamp{Time: a.record.Time} }},
	"text":      {cel.StringType, func(a *activation) ref.Val { return types.String(a.record.Value) }},
	"headers":   {cel.MapType(cel.StringType, cel.StringType), (*activation).headers},
	"value":     {cel.DynType, (*activation).value},
}

// activation shows one event to CEL. It parses the value only if that is used.
type activation struct {
	topic     string
	partition int32
	record    *broker.Record
	parsed    ref.Val
	// rounded lists the numbers that the current evaluation has read as doubles.
	rounded []json.Number
}

func (a *activation) Parent() cel.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	if f, ok := fields[name]; ok {
		return f.get(a), true
	}
	if name != "event" {
		return nil, false
	}
	event := make(map[ref.Val]ref.Val, len(fields))
	for name, f := range fields {
		event[types.String(name)] = f.get(a)
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, event), true
}

func (a *activation) headers() ref.Val {
	headers := make(map[string]string, len(a.record.Headers))
	for _, h := range a.record.Headers {
		headers[h.Name] = string(h.Value)
	}
	return types.NewStringStringMap(types.DefaultTypeAdapter, headers)
}

// value is null for a tombstone and for bytes that are not JSON.
func (a *activation) value() ref.Val {
	if a.parsed == nil {
		a.parsed = jsonAdapter{a}.NativeToValue(parse(a.record.Value))
	}
	return a.parsed
}

func parse(text []byte) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&tree) != nil || len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		return nil
	}
	return tree
}

// jsonAdapter keeps integers exact, where CEL's own would make them doubles.
type jsonAdapter struct{ of *activation }

func (j jsonAdapter) NativeToValue(value any) ref.Val {
	switch v := value.(type) {
	case json.Number:
		if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
			return types.Int(n)
		}
		if n, err := strconv.ParseUint(string(v), 10, 64); err == nil {
			return types.Uint(n)
		}
		j.of.rounded = append(j.of.rounded, v)
		return asDouble(v)
	case map[string]any:
		return types.NewStringInterfaceMap(j, v)
	case []any:
		return types.NewDynamicList(j, v)
	default:
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

func asDouble(number json.Number) types.Double {
	n, _ := strconv.ParseFloat(string(number), 64) // out of range is an infinity
	return types.Double(n)
}
